import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sirea_audit.report.drawing.blocks import Number
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import MARKERS, THRESHOLD
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.charts.plane import Plane


def labels(panel):
    texts = ElementTree.fromstring(panel.svg).findall("{*}text")
    return {text.text: (float(text.get("x")), float(text.get("y"))) for text in texts}


def outlines(panel, style):
    paths = ElementTree.fromstring(panel.svg).findall("{*}path")
    drawn = [path.get("d") for path in paths if path.get("stroke") == style.colour]
    return [[float(number) for number in re.findall(r"[\d.]+", outline)] for outline in drawn]


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        (Axis("", 0, 1), ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]),
        (Axis("", 0.9312, 0.9338), ["0.9315", "0.9320", "0.9325", "0.9330", "0.9335"]),
        (Axis("", -0.021, 0.021, percent=True), ["−2%", "−1%", "0%", "1%", "2%"]),
        (Axis("", 0, 4400), ["0", "1,000", "2,000", "3,000", "4,000"]),
        (Axis("", 0.9, 3.5, powers=True), ["10", "100", "1,000"]),
    ],
)
def test_ticks_are_round(axis, expected):
    assert [label for _, label in axis.ticks()] == expected


@given(st.lists(st.floats(-1e9, 1e9) | st.none(), max_size=4), st.booleans())
def test_an_axis_covers_its_values_with_distinct_ticks(values, from_zero):
    axis = covering("", values, from_zero=from_zero)
    assert all(axis.low <= value <= axis.high for value in values if value is not None)
    names = [label for _, label in axis.ticks()]
    assert 2 <= len(set(names)) == len(names) <= 7


def test_an_estimate_its_interval_and_the_threshold_line_up_with_their_ticks():
    rows = {"m": [Number(0.5, bounds=(0.0, 1.0))]}
    panel = interval_chart("title", rows, Axis("x", -0.4, 1.6), rules=[("limit", THRESHOLD, 1.5)])
    x = {name: place[0] for name, place in labels(panel).items()}
    interval, point = outlines(panel, MARKERS[0])
    assert (interval[0], interval[2], point[0]) == (x["0.0"], x["1.0"], x["0.5"])
    assert outlines(panel, THRESHOLD)[0][0] == x["1.5"]


def test_an_estimate_with_no_interval_does_not_look_exact():
    panel = interval_chart("title", {"m": [Number(0.5, bounds=(None, None))]}, Axis("x", 0, 1))
    assert "Hollow: too few users for an interval." in labels(panel)
    assert f'fill="{MARKERS[0].colour}"' not in panel.svg


def test_a_point_lines_up_with_both_its_ticks():
    plane = Plane("title", Axis("x", 0, 1), Axis("y", 0, 100))
    plane.points([(0.2, 80)], MARKERS[0])
    panel = plane.finish()
    (x, y, *_), ticks = outlines(panel, MARKERS[0])[0], labels(panel)
    assert x == ticks["0.2"][0]
    assert y == pytest.approx(ticks["80"][1], abs=4)
    assert ticks["80"][1] < ticks["20"][1]


def test_a_crowded_chart_keeps_both_extremes_and_says_so():
    rows = {f"m{at}": [Number((at * 37 % 100) / 100)] for at in range(100)}
    shown = labels(interval_chart("title", rows, Axis("x", 0, 1)))
    assert {"m0", "m27", "The 12 lowest and the 12 highest of 100."} <= set(shown)
    assert "m50" not in shown


@pytest.mark.parametrize(
    "middles",
    [("0.01", "0.02", "0.1"), ("a" + "x" * 60 + "1z", "a" + "x" * 30 + "y" * 9 + "x" * 21 + "1z", "b")],
)
def test_long_names_that_differ_in_the_middle_stay_apart(middles):
    names = [f"two-tower-retrieval-rate-{middle}-negatives-sampled-final" for middle in middles]
    panel = interval_chart("title", {name: [Number(0.5)] for name in names}, Axis("x", 0, 1))
    assert len([label for label in labels(panel) if "…" in label]) == 3


def test_a_figure_below_one_is_never_shown_as_one():
    assert str(Number(0.99996, bounds=(0.9999, 0.99999))) == "0.99996 (0.99990 to 0.99999)"
    assert [Number(value, ".1%").point for value in (0.9996, 0.995, 1.0)] == ["99.96%", "99.5%", "100.0%"]
