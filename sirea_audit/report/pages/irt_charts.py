"""Charts of stored distributions of difficulty and discrimination."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.report.drawing.blocks import Chart, Exhibit, Number, Rows, count
from sirea_audit.report.drawing.charts.axes import Axis, covering
from sirea_audit.report.drawing.charts.canvas import LINES, REFERENCE, Style
from sirea_audit.report.drawing.charts.plane import Plane, Point
from sirea_audit.report.records.distributions import KINDS, Distribution, Kinds, Parameter, bin_edges

LABELS: dict[Parameter, str] = {"difficulty": "Difficulty δ", "discrimination": "Discrimination a"}
_KINDS = {"negative": "Negative: a < 0", "weak": "Weak: a from 0 to 1", "strong": "Strong: a ≥ 1"}
_OUTLINE = Style("#d55e00")


def _shares(distribution: Distribution) -> FloatArray:
    counts: FloatArray = np.array(distribution["counts"], dtype=float)
    return counts / max(float(counts.sum()), 1)


def _margin(distribution: Distribution, parameter: Parameter) -> FloatArray:
    return np.asarray(_shares(distribution).sum(axis=int(parameter == "discrimination")))


def _axis(distributions: Sequence[Distribution], parameter: Parameter, *, least: float = 0.0) -> Axis:
    """The bins that hold more than the `least` share in any of the distributions."""
    edges = bin_edges(parameter)
    if parameter == "difficulty":
        return Axis(LABELS[parameter], edges[0], edges[-1])
    used = np.flatnonzero(
        np.max([_margin(distribution, parameter) for distribution in distributions], axis=0) > least
    )
    return Axis(LABELS[parameter], edges[used].min(initial=0), edges[used + 1].max(initial=2))


def _boundary(
    cells: Sequence[Sequence[int]], xs: FloatArray, ys: FloatArray
) -> Iterator[tuple[Point, Point]]:
    inside = {(i, j) for i, j in cells}
    for i, j in sorted(inside):
        for step in (0, 1):
            if (i + 2 * step - 1, j) not in inside:
                yield (xs[j], ys[i + step]), (xs[j + 1], ys[i + step])
            if (i, j + 2 * step - 1) not in inside:
                yield (xs[j + step], ys[i]), (xs[j + step], ys[i + 1])


def density_charts(
    titled: Sequence[tuple[str, Distribution]], *, cluster: Sequence[Sequence[int]] = ()
) -> list[Chart]:
    """Charts with common axes and shades. `cluster` holds cells to outline in the first."""
    distributions, panels = [distribution for _, distribution in titled], []
    axes = [_axis(distributions, parameter) for parameter in LABELS]
    peak = max(float(_shares(distribution).max()) for distribution in distributions) or 1.0
    for at, (title, distribution) in enumerate(titled):
        plane = Plane(title, *axes)
        xs, ys = (bin_edges(parameter) for parameter in LABELS)
        plane.density(_shares(distribution), xs, ys, peak)
        if cluster and not at:
            plane.outline(_boundary(cluster, xs, ys), _OUTLINE, "The cluster")
        panels.append(plane.finish())
    return panels


def _steps(edges: FloatArray, heights: FloatArray, axis: Axis) -> list[Point]:
    shown = [at for at in range(len(heights)) if axis.low < (edges[at] + edges[at + 1]) / 2 < axis.high]
    return [(edges[at + side], float(heights[at])) for at in shown for side in (0, 1)]


def distribution_chart(
    title: str, labelled: Sequence[tuple[str, Distribution]], parameter: Parameter
) -> Chart:
    """Up to as many histograms as there are styles of line."""
    distributions = [distribution for _, distribution in labelled]
    margins = [_margin(distribution, parameter) for distribution in distributions]
    x = _axis(distributions, parameter, least=0.001)
    y = covering("Share of instances", [float(np.max(margins))], from_zero=True, percent=True)
    plane = Plane(title, x, y)
    for (label, _), margin, style in zip(labelled, margins, LINES, strict=False):
        plane.curve(_steps(bin_edges(parameter), margin, x), style, label)
    return plane.finish()


def difference_chart(
    title: str, pairs: Sequence[tuple[str, Distribution, Distribution]], parameter: Parameter
) -> Chart:
    """For each pair, the first histogram less the second."""
    gaps = [_margin(first, parameter) - _margin(second, parameter) for _, first, second in pairs]
    x = _axis([distribution for _, *pair in pairs for distribution in pair], parameter, least=0.001)
    reach = float(np.abs(gaps).max())
    plane = Plane(title, x, covering("Difference in share", [-reach, reach], percent=True))
    plane.curve([(x.low, 0), (x.high, 0)], Style(REFERENCE.colour))
    for (label, *_), gap, style in zip(pairs, gaps, LINES, strict=False):
        plane.curve(_steps(bin_edges(parameter), gap, x), style, label)
    return plane.finish()


def curve_charts(kinds: Kinds) -> list[Chart]:
    """SIReA Fig. 2c to 2e: the mean of Eq. 6 for an easy, a middling and a hard instance of each kind."""
    theta, panels = np.linspace(0.002, 0.998, 84), []
    for kind in KINDS:
        if examples := kinds[kind]["examples"]:
            plane = Plane(_KINDS[kind], Axis("Ability θ", 0, 1), Axis("Expected STS", 0, 1))
            for example, style in zip(examples, LINES, strict=False):
                delta, a = example["difficulty"], example["discrimination"]
                d = special.logit(np.clip(delta, 1e-15, 1 - 1e-15))
                curve = special.expit(a * (special.logit(theta) - d))
                plane.curve(zip(theta, curve, strict=True), style, f"δ = {delta:.2f}, a = {a:.2f}")
            panels.append(plane.finish())
    return panels


def curves_exhibit(title: str, kinds: Kinds) -> Exhibit:
    rows: Rows = [
        [name, count(kinds[name]["instances"]), *(Number(example[key], ".2f") for key in LABELS)]
        for name in KINDS
        for example in kinds[name]["examples"]
    ]
    return Exhibit(
        f"{title}: item characteristic curves (SIReA Fig. 2c to 2e)",
        ["Discrimination", "Instances of this kind", "Example's difficulty", "Example's discrimination"],
        rows,
        curve_charts(kinds),
        "The score to expect at each ability, for an easy, a middling and a hard instance of each kind.",
        "Behaviour far from the tested models' abilities: there a curve is an extrapolation.",
    )
