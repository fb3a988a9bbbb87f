"""Charts with two axes: points, curves and densities."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from sirea_audit.arrays import FloatArray
from sirea_audit.report.drawing.blocks import Chart
from sirea_audit.report.drawing.charts.axes import Axis
from sirea_audit.report.drawing.charts.canvas import FAINT, MUTED, WIDTH, Canvas, Style, shortened, text_width

Point: TypeAlias = tuple[float, float]

HEIGHT = 170
#: From light to dark, so that a density also reads in grey.
_SHADES = ("#e1edf8", "#bcd7ed", "#8bbcdd", "#5599c8", "#2a72b0", "#0f4c8e", "#08285a")


class Plane:
    def __init__(self, title: str, x: Axis, y: Axis) -> None:
        self._canvas, self._x, self._y = Canvas(title), x, y
        self._keys: list[tuple[str, Style]] = []
        canvas, heights = self._canvas, y.ticks()
        self._left = 26 + max((text_width(label, 10) for _, label in heights), default=0)
        self._right, self._top = WIDTH - 16.0, canvas.bottom + 10
        self._bottom = self._top + HEIGHT
        for value, label in x.ticks():
            ends = self._at(value, y.high), self._at(value, y.low)
            canvas.line(ends, Style(FAINT), width=1)
            middle = min(ends[0][0], WIDTH - text_width(label, 10) / 2)
            canvas.text(middle, self._bottom + 13, label, anchor="middle", size=10, colour=MUTED)
        for value, label in heights:
            ends = self._at(x.low, value), self._at(x.high, value)
            canvas.line(ends, Style(FAINT), width=1)
            canvas.text(self._left - 4, ends[0][1] + 3.5, label, anchor="end", size=10, colour=MUTED)
        canvas.text(
            (self._left + self._right) / 2, self._bottom + 28, shortened(x.label, 290), anchor="middle"
        )
        canvas.text(13, self._top + HEIGHT / 2, shortened(y.label, 190), anchor="middle", upright=True)
        canvas.bottom = self._bottom + 30

    def _at(self, x: float, y: float) -> Point:
        return self._x.position(x, self._left, self._right), self._y.position(y, self._bottom, self._top)

    def points(self, points: Iterable[Point], style: Style, label: str = "") -> None:
        self._canvas.markers([self._at(*point) for point in points], style)
        self._keys.append((label, style))

    def curve(self, points: Iterable[Point], style: Style, label: str = "") -> None:
        self._canvas.line([self._at(*point) for point in points], style)
        self._keys.append((label, style))

    def outline(self, segments: Iterable[tuple[Point, Point]], style: Style, label: str) -> None:
        ends = ((self._at(*start), self._at(*end)) for start, end in segments)
        self._canvas.path("".join(f"M{a:.1f} {b:.1f}L{c:.1f} {d:.1f}" for (a, b), (c, d) in ends), style)
        self._keys.append((label, style))

    def density(self, shares: FloatArray, xs: FloatArray, ys: FloatArray, peak: float) -> None:
        """Cells between the edges `xs` and `ys`. Each shade stands for twice the share of the one before."""
        levels = np.ceil(np.log2(np.maximum(shares, 1e-300) / peak)).clip(1 - len(_SHADES), 0)
        for level, shade in enumerate(_SHADES, start=1 - len(_SHADES)):
            cells = np.argwhere((levels == level) & (shares > 0)).tolist()
            boxes = [(*self._at(xs[j], ys[i + 1]), *self._at(xs[j + 1], ys[i])) for i, j in cells]
            self._canvas.boxes(boxes, shade)
        canvas, left = self._canvas, 172
        canvas.bottom += 17
        canvas.text(6, canvas.bottom, "Instances in a cell", size=10, colour=MUTED)
        low = f"≤ {100 * peak / 2 ** (len(_SHADES) - 1):.2g}%"
        canvas.text(left - 4, canvas.bottom, low, anchor="end", size=10, colour=MUTED)
        for at, shade in enumerate(_SHADES):
            canvas.boxes(
                [(left + 16 * at, canvas.bottom - 9, left + 16 * (at + 1), canvas.bottom + 1)], shade
            )
        canvas.text(left + 16 * len(_SHADES) + 4, canvas.bottom, f"{peak:.1%}", size=10, colour=MUTED)

    def finish(self) -> Chart:
        corner = (self._left, self._bottom)
        self._canvas.line(
            [(self._left, self._top), corner, (self._right, self._bottom)], Style(MUTED), width=1
        )
        self._canvas.legend(self._keys)
        return self._canvas.finish()
