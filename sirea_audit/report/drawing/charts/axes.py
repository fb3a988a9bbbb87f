"""Axes with round ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sirea_audit.report.drawing.blocks import Number
from sirea_audit.report.drawing.charts.canvas import distinct_labels, text_width


@dataclass(frozen=True)
class Axis:
    """With `powers`, the values are logarithms to base 10 and the ticks name the numbers themselves.

    With `names`, the values are positions among them.
    """

    label: str
    low: float
    high: float
    percent: bool = False
    powers: bool = False
    names: tuple[str, ...] = ()

    def position(self, value: float, start: float, end: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return start + min(1.0, max(0.0, share)) * (end - start)

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        if self.names:
            names = distinct_labels(self.names, 100)
            stride = math.ceil(len(names) * (1.5 * max(map(text_width, names))) / 270) or 1
            return [(at, names[at]) for at in range(len(names) - 1, -1, -stride)]
        if self.powers:
            span = self.high - self.low
            leads = (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8) if span < 0.7 else (1, 2, 5) if span < 2.2 else (1,)
            decades = range(math.floor(self.low), math.floor(self.high) + 1)
            rounds = [(math.log10(lead) + power, lead * 10**power) for power in decades for lead in leads]
            return [(at, f"{number:,g}") for at, number in rounds if self.low <= at <= self.high]
        least = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * lead for lead in (1, 2, 5, 10) if unit * lead >= least * (1 - 1e-9))
        decimals = -math.floor(math.log10(step) + 1e-9) - 2 * self.percent
        spec = f",.{max(0, decimals)}{'%' if self.percent else 'f'}"
        multiples = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(n * step, format(n * step, spec).replace("-", "−")) for n in multiples]


def covering(
    label: str, values: Iterable[float | Number | None], *, from_zero: bool = False, percent: bool = False
) -> Axis:
    """An axis with room for the values and their intervals."""
    ends = [
        end
        for value in values
        for end in ((value.value, *(value.bounds or ())) if isinstance(value, Number) else (value,))
        if end is not None
    ]
    if from_zero:
        ends.append(0.0)
    low, high = min(ends, default=0.0), max(ends, default=1.0)
    margin = 0.06 * (high - low) if high - low > 1e-6 * max(1, abs(high)) else 0.01 * max(1, abs(high))
    return Axis(label, 0.0 if from_zero and low == 0 else low - margin, high + margin, percent)
