"""The hash table that numbers ids, against a dict."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.codes import Codes
from sirea_audit.data.reading.keys import ABSENT, KeyTable, text_keys
from sirea_audit.data.tables import read_batches
from sirea_audit.errors import InputError


@pytest.mark.parametrize("step", [1, 2**32, -7919])
def test_a_table_remembers_what_a_dict_does(step):
    rng, table, numbers = np.random.default_rng(0), KeyTable(), {}
    for size in (1, 5, 3000, 40, 20_000):
        keys = (rng.integers(-1, 9000, size) * step).astype(np.uint64)
        assert table.get(keys).tolist() == [numbers.get(key, ABSENT) for key in keys.tolist()]
        for key, number in zip(keys.tolist(), table.number(keys).tolist(), strict=True):
            assert numbers.setdefault(key, number) == number
    assert sorted(numbers.values()) == list(range(len(numbers)))
    assert table.keys().tolist() == sorted(numbers, key=numbers.get)


def test_small_large_and_negative_integers_keep_their_codes():
    rng, codes = np.random.default_rng(0), Codes("user_id", ["5", str(2**40)])
    for highest in (3, 50, 2**24 + 10, 2**62, 50):
        integers = np.append(rng.integers(-3, highest, 200), [5, 2**40, 2**24 - 1, 2**24])
        coded = codes.of(pa.array(integers), str, Notes("log"))
        assert codes.ids()[coded].tolist() == list(map(str, integers))
    assert len(set(codes.ids())) == len(codes)


def test_a_key_depends_on_the_whole_of_its_text_and_on_nothing_else():
    words = ["", "a", "a\0", "é", *("x" * length for length in range(1, 40))]
    words += [f"session{first}visitor{second}" for first in range(200) for second in range(200)]
    keys = text_keys(pa.array(words))
    assert len(set(keys.tolist())) == len(words)
    assert text_keys(pa.array(["pad", *words[::-1]], pa.large_string())[1:]).tolist() == keys[::-1].tolist()


def test_an_id_has_one_code_in_any_type_and_zeros_count():
    codes = Codes("user_id", ["007", "7", "u1"])
    columns = [[7, 8, 7], [" 8", "007", "u1 ", "9"], [7.0, 9.0], [9, 8]]
    coded = [codes.of(pa.array(column), str, Notes("log")).tolist() for column in columns]
    assert coded == [[1, 3, 1], [3, 0, 2, 4], [1, 4], [4, 3]]
    assert codes.ids().tolist() == ["007", "7", "u1", "8", "9"]


def _coded_users(path):
    codes = {"user_id": Codes("user_id")}
    [batch] = read_batches(path, what="test", required=["user_id", "item_id"], codes=codes)
    return list(codes["user_id"].ids()), list(codes["user_id"].ids()[batch.frame["user_id"]])


def test_only_the_entries_of_a_files_dictionary_that_rows_use_are_ids(tmp_path):
    users = pa.DictionaryArray.from_arrays([3, 1, 3, 4], ["", "b", "unused", "a", " a"])
    part = tmp_path / "item_id=7" / "part-0.parquet"
    part.parent.mkdir()
    pq.write_table(pa.table({"note": list("wxyz"), "user_id": users}), part)
    ids, by_row = _coded_users(tmp_path)
    assert sorted(ids) == ["a", "b"]
    assert by_row == ["a", "b", "a", "a"]


@pytest.mark.parametrize("blank", [" ", None])
def test_a_blank_id_in_a_files_dictionary_is_refused_at_its_row(tmp_path, blank):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"user_id": ["a", "a", "b", blank, blank], "item_id": list("vwxyz")}), path)
    with pytest.raises(InputError, match="row 4"):
        _coded_users(path)


def test_a_header_that_is_repeated_in_a_files_dictionary_is_refused(tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"user_id": ["a", "user_id", "b"], "item_id": ["x", "item_id", "y"]}), path)
    with pytest.raises(InputError, match="row 2"):
        _coded_users(path)
