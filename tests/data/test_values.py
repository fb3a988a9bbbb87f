"""Numbers and dates in their usual spellings."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data.tables import read_table
from sirea_audit.errors import InputError

MARCH_4, MARCH_14 = (datetime(2020, 3, day, tzinfo=UTC).timestamp() for day in (4, 14))
EVENING = 18.5 * 3600


@pytest.fixture
def read(tmp_path):
    def read(name, cells, *, separator=";", beside="1", **options):
        path = tmp_path / "file.csv"
        rows = [f"{name}{separator}other", *(f'"{cell}"{separator}"{beside}"' for cell in cells)]
        path.write_text("\n".join(rows), encoding="utf-8")
        names = [name, "other"]
        return read_table(path, what="values", required=names, numeric=names, **options).frame[name].tolist()

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4.5", "-.5", "+3", "1e-3", "2."], [4.5, -0.5, 3, 0.001, 2]),
        (["4,5", "1,234", "1,5E+02"], [4.5, 1.234, 150]),
        (["0,961", "1,000"], [0.961, 1]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1\u00a0234,5", "1'234"], [1234.5, 1234]),
        (["4.123", "3.001"], [4.123, 3.001]),
        (["−0.5", "\uff11\uff12"], [-0.5, 12]),
        (["", "NA", "nan", "#N/A", "-inf", "1"], [np.nan] * 4 + [-np.inf, 1]),
    ],
)
def test_numbers(read, cells, expected):
    np.testing.assert_array_equal(read("score", cells), expected)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2", "1,234"], {}),
        (["2", "1,234"], {"separator": ","}),
        (["2", "1,234"], {"beside": "0.5"}),
        (["950", "1.234"], {}),
        (["2", "1.234"], {"beside": "0,5", "separator": "\t"}),
    ],
)
def test_a_number_that_reads_two_ways_is_refused(read, cells, options):
    with pytest.raises(InputError, match=r"line 3: .*1234 or 1\.234.*`decimal`"):
        read("score", cells, **options)


@pytest.mark.parametrize(
    ("options", "expected"), [({"decimal": ","}, 1.234), ({"decimal": "."}, 1234), ({"beside": "0,5"}, 1.234)]
)
def test_the_decimal_mark_can_be_told_or_seen_in_another_column(read, options, expected):
    assert read("score", ["1,234"], **options) == [expected]


@pytest.mark.parametrize("cell", ["4,5", "12%", "(3)", "0x10", "1_000", "1,23,4", "four", "10²"])
def test_what_is_not_a_number_is_refused_at_its_line(read, cell):
    with pytest.raises(InputError, match=r"file\.csv, line 3: .* in score"):
        read("score", ["0.5", cell])


def test_a_sentinel_can_be_named_as_missing(read):
    np.testing.assert_array_equal(read("score", ["-1", "0.5"], missing_values=["-1"]), [np.nan, 0.5])


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-03-04T18:30:00", "2020-03-14"],
        ["2020-03-04 18:30:00Z", "2020-03-14 01:00:00+01:00"],
        ["2020-03-04 18:30:00 UTC", "2020-03-14"],
        ["2020/03/04 18:30", "2020/3/14"],
        ["04/03/2020 18:30", "14/03/2020"],
        ["3/4/20 6:30 PM", "3/14/20"],
        ["04.03.2020 18:30:00", "14.03.2020"],
        ["4 Mar 2020 18:30", "March 14, 2020"],
        ["Wed, 04 Mar 2020 18:30:00 GMT", "14-Mar-20"],
        ["Wed Mar 04 18:30:00 +0000 2020", "2020-Mar-14"],
        ["20200304T183000Z", "14th March 2020"],
        ["4-3-2020, 18:30", "14-3-20"],
        ["1583346600", "1584144000"],
        ["1583346600000", "1584144000000"],
        ["1583346600000000000", "1584144000000000000"],
        ["20200304183000", "20200314000000"],
        ["43894.7708333333", "43904"],
    ],
    ids=lambda cells: cells[0],
)
def test_times_become_seconds(read, cells):
    assert read("timestamp", cells) == [MARCH_4 + EVENING, MARCH_14]


def test_small_timestamps_are_left_alone(read):
    assert read("timestamp", ["1", "5000"]) == [1, 5000]


def test_a_date_that_reads_two_ways_is_refused_unless_told(read):
    with pytest.raises(InputError, match=r"line 3: .*'03/04/2020'.*day_first"):
        read("timestamp", ["01/01/2020", "03/04/2020"])
    assert read("timestamp", ["03/04/2020"], day_first=False) == [MARCH_4]
    assert read("timestamp", ["04/03/2020"], day_first=True) == [MARCH_4]


@pytest.mark.parametrize(
    "cell",
    [
        "03/14/2020",
        "30/02/2020",
        "now",
        "10:30",
        "2020",
        "2020-14-03",
        "2020-03-14 10:00 CST",
        "March 14",
        "March 2020",
        "14 March 10:30",
        "03/04",
        "14/03-2020x",
    ],
)
def test_what_is_not_a_date_is_refused_at_its_line(read, cell):
    with pytest.raises(InputError, match=f"line 3: '{cell}'"):
        read("timestamp", ["14/03/2020", cell])


@pytest.mark.parametrize(
    "times",
    [
        [date(2020, 3, 14)],
        np.array(["2020-03-14"], dtype="datetime64[s]"),
        [pd.Timestamp("2020-03-14 09:00", tz="Asia/Tokyo")],
    ],
)
def test_typed_times_become_seconds(times):
    table = read_table(pd.DataFrame({"timestamp": times}), what="times", required=["timestamp"])
    assert table.frame["timestamp"].tolist() == [MARCH_14]


def test_a_time_with_no_zone_is_utc_beside_one_that_has_an_offset(read):
    assert read("timestamp", ["1970-01-02T09:00:00+09:00", "1970-01-02 01:00:00"]) == [86_400, 90_000]
