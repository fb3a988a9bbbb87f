"""Charts with a row for each model or group: points or bars, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sirea_audit.drawing.blocks import Chart, Number
from sirea_audit.drawing.charts.axes import Axis
from sirea_audit.drawing.charts.canvas import (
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


@dataclass(frozen=True)
class Row:
    """One value for each series. `spread` marks repeats of the first, such as other training seeds."""

    label: str
    values: Sequence[Number]
    spread: Sequence[float] = ()


def _extremes(rows: Sequence[Row]) -> Sequence[Row]:
    if len(rows) <= MOST_ROWS:
        return rows
    ranked = sorted(rows, key=lambda row: row.values[0].value or 0)
    return [*ranked[: MOST_ROWS // 2], *ranked[-MOST_ROWS // 2 :]]


def _lacks_interval(number: Number) -> bool:
    return number.value is not None and number.bounds is not None and None in number.bounds


def _footnote(rows: Sequence[Row], total: int, *, bars: bool) -> str:
    numbers = [number for row in rows for number in row.values]
    notes = {
        "Whiskers: 95% intervals.": any(number.bounds and None not in number.bounds for number in numbers),
        "Hollow: too few users for an interval.": not bars and any(map(_lacks_interval, numbers)),
        f"The {MOST_ROWS // 2} lowest and the {MOST_ROWS // 2} highest of {total:,}.": len(rows) < total,
    }
    return " ".join(note for note, applies in notes.items() if applies)


def interval_chart(
    title: str,
    rows: Sequence[Row],
    axis: Axis,
    *,
    series: Sequence[tuple[str, Style]] = (("", MARKERS[0]),),
    rules: Sequence[tuple[str, Style, float]] = (),
    bars: bool = False,
    spread: str = "",
) -> Chart:
    """`rules` are labelled vertical lines. `bars` draws the one series from zero, and prints its values."""
    canvas, shown = Canvas(title), _extremes(rows)
    labels = distinct_labels([row.label for row in shown], 130)
    left = 14 + max(map(text_width, labels), default=0)
    printed = max((text_width(row.values[0].point) for row in shown), default=0) + 8 if bars else 0
    right = WIDTH - max(18, 6 + printed)
    pitch = 20 + 10 * (len(series) - 1) + 6 * bool(spread)
    top = canvas.bottom + 8
    bottom = top + pitch * len(shown) + 4

    def x(value: float) -> float:
        return axis.position(value, left, right)

    for value, label in axis.ticks(5 if right - left > 220 else 4):
        canvas.line([(x(value), top), (x(value), bottom)], Style(FAINT), width=1)
        canvas.text(x(value), bottom + 13, label, anchor="middle", size=10, colour=MUTED)
    canvas.line([(left, bottom), (right, bottom)], Style(MUTED), width=1)
    canvas.text(WIDTH / 2, bottom + 28, shortened(axis.label, WIDTH - 8), anchor="middle")
    for at, row in enumerate(shown):
        middle = top + 2 + pitch * (at + 0.5)
        first = middle - 4 * (len(series) - 1) + 3 * bool(spread)
        canvas.text(left - 8, middle + 4, labels[at], anchor="end")
        canvas.markers([(x(value), first - 8) for value in row.spread], _SPREAD)
        if bars:
            canvas.text(WIDTH - 4, middle + 4, row.values[0].point, anchor="end")
        elif at:
            canvas.line([(left, middle - pitch / 2), (right, middle - pitch / 2)], Style(FAINT), width=0.5)
        for place, (number, (_, style)) in enumerate(zip(row.values, series, strict=True)):
            if number.value is None:
                continue
            y, (lower, upper) = first + 8 * place, number.bounds or (None, None)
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
                    [(x(number.value), y)], replace(style, hollow=True) if _lacks_interval(number) else style
                )
    for _, style, value in rules:
        canvas.line([(x(value), top), (x(value), bottom)], style)
    canvas.bottom = bottom + 30
    keys = [*series, (spread, _SPREAD), *((label, style) for label, style, _ in rules)]
    canvas.legend([(label, style) for label, style in keys if label])
    if footnote := _footnote(shown, len(rows), bars=bars):
        canvas.bottom += 2
        canvas.paragraph(footnote)
    return canvas.finish()
