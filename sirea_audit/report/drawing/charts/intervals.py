"""Charts with a row for each model or group: points or bars, with their intervals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from sirea_audit.report.drawing.blocks import Chart, Number
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import (
    FAINT,
    INK,
    MARKERS,
    MUTED,
    WIDTH,
    Canvas,
    Style,
    distinct_labels,
    shortened,
    text_width,
)

MOST_ROWS = 24
_SPREAD = Style(MUTED, "tick")
#: The end of an interval, and the left and right ends of one that runs beyond the axis.
_CAP, _ARROWS = "m0-3v6", ("m4-3l-4 3l4 3", "m-4-3l4 3l-4 3")


def _extremes(rows: Mapping[str, Sequence[Number]]) -> Mapping[str, Sequence[Number]]:
    if len(rows) <= MOST_ROWS:
        return rows
    ranked = sorted(rows.items(), key=lambda row: row[1][0].value or 0)
    return dict([*ranked[: MOST_ROWS // 2], *ranked[-MOST_ROWS // 2 :]])


def _lacks_interval(number: Number) -> bool:
    return number.value is not None and number.bounds is not None and None in number.bounds


def _footnote(rows: Mapping[str, Sequence[Number]], total: int, *, bars: bool) -> str:
    numbers = list(chain(*rows.values()))
    notes = {
        "Whiskers: 95% intervals.": any(number.bounds and None not in number.bounds for number in numbers),
        "Hollow: too few users for an interval.": not bars and any(map(_lacks_interval, numbers)),
        f"The {MOST_ROWS // 2} lowest and the {MOST_ROWS // 2} highest of {total:,}.": len(rows) < total,
    }
    return " ".join(note for note, applies in notes.items() if applies)


def interval_chart(
    title: str,
    rows: Mapping[str, Sequence[Number]],
    axis: Axis | str,
    series: Iterable[str] = ("",),
    *,
    styles: Sequence[Style] = MARKERS,
    rules: Sequence[tuple[str, Style, float]] = (),
    bars: bool = False,
    seeds: Mapping[str, Sequence[float]] | None = None,
    including: Sequence[float] = (),
) -> Chart:
    """Each row has a value for each of the `series`, and `seeds` are its first value's other trainings.

    An `axis` given by its label covers all that is drawn and what it is `including`; a 0 there is its start.
    `rules` are labelled vertical lines. `bars` draws the one series from zero, and prints its values.
    """
    keys = list(zip(series, styles, strict=False))
    spread = {name: values for name, values in (seeds or {}).items() if values}
    room_for_seeds = 6 if spread else 0
    if isinstance(axis, str):
        values = list(chain(*rows.values()))
        percent = any(value.spec.endswith("%") for value in values)
        marks = [*chain(*spread.values()), *(rule[2] for rule in rules), *including]
        axis = covering(axis, [*values, *marks], from_zero=0 in including, percent=percent)
    canvas, shown = Canvas(title), _extremes(rows)
    labels = distinct_labels(list(shown), 130)
    left = 14 + max(map(text_width, labels), default=0)
    printed = max((text_width(row[0].point) for row in shown.values()), default=0) + 8 if bars else 0
    right = WIDTH - max(18, 6 + printed)
    pitch = 20 + 10 * (len(keys) - 1) + room_for_seeds
    top = canvas.bottom + 8
    bottom = top + pitch * len(shown) + 4

    def x(value: float) -> float:
        return axis.position(value, left, right)

    for value, label in axis.ticks(5 if right - left > 220 else 4):
        canvas.line([(x(value), top), (x(value), bottom)], Style(FAINT), width=1)
        canvas.text(x(value), bottom + 13, label, anchor="middle", size=10, colour=MUTED)
    canvas.line([(left, bottom), (right, bottom)], Style(MUTED), width=1)
    canvas.text(WIDTH / 2, bottom + 28, shortened(axis.label, WIDTH - 8), anchor="middle")
    for at, (name, row) in enumerate(shown.items()):
        middle = top + 2 + pitch * (at + 0.5)
        first = middle - 4 * (len(keys) - 1) + room_for_seeds / 2
        canvas.text(left - 8, middle + 4, labels[at], anchor="end")
        canvas.markers([(x(value), first - 8) for value in spread.get(name, ())], _SPREAD)
        if bars:
            canvas.text(WIDTH - 4, middle + 4, row[0].point, anchor="end")
        elif at:
            canvas.line([(left, middle - pitch / 2), (right, middle - pitch / 2)], Style(FAINT), width=0.5)
        for position, (number, (_, style)) in enumerate(zip(row, keys, strict=True)):
            if number.value is None:
                continue
            y, (lower, upper) = first + 8 * position, number.bounds or (None, None)
            if bars:
                canvas.boxes([(x(0), y - 7, x(number.value), y + 7)], "#9cc7e4")
            if lower is not None and upper is not None:
                caps = f"M{x(lower):.1f} {y:.1f}{_ARROWS[0] if lower < axis.low else _CAP}"
                caps += f"M{x(upper):.1f} {y:.1f}{_ARROWS[1] if upper > axis.high else _CAP}"
                canvas.path(
                    f"M{x(lower):.1f} {y:.1f}H{x(upper):.1f}{caps}", Style(INK if bars else style.colour)
                )
            if not bars:
                canvas.markers(
                    [(x(number.value), y)],
                    replace(style, hollow=True) if _lacks_interval(number) else style,
                )
    for _, style, value in rules:
        canvas.line([(x(value), top), (x(value), bottom)], style)
    canvas.bottom = bottom + 30
    if spread:
        keys.append(("Training seeds", _SPREAD))
    canvas.legend([*keys, *((label, style) for label, style, _ in rules)])
    if footnote := _footnote(shown, len(rows), bars=bars):
        canvas.bottom += 2
        canvas.paragraph(footnote)
    return canvas.finish()
