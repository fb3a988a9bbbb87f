"""Fits of a bare matrix, and how well the estimator recovers simulated parameters (SIReA Fig. 2)."""

from typing import Literal, TypeAlias

from sirea_audit.report.drawing.blocks import (
    Block,
    Chart,
    Details,
    Exhibit,
    Number,
    Section,
    estimate,
)
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.canvas import MARKERS, REFERENCE, Style
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.pages.irt_charts import LABELS, curves_exhibit
from sirea_audit.report.records.irt import FitRecord, RecoveryRecord
from sirea_audit.report.run import Run

_Name: TypeAlias = Literal["ability", "difficulty", "discrimination"]
_PARAMETERS: dict[_Name, str] = {"ability": "Ability θ"}
_PARAMETERS.update(LABELS.items())


def abilities(run: Run) -> Section:
    fits = [Section(fit["anchor"], fit["title"], [_abilities(fit)]) for fit in run.records.get("fits", [])]
    return Section("abilities", "How able is each model?", fits)


def _abilities(fit: FitRecord) -> Exhibit:
    models, series = fit["models"], ["Joint-fit ability", "Calibrated ability"]
    points = {
        n: [estimate(m["ability_interval"]), estimate(m["calibrated_ability"])] for n, m in models.items()
    }
    return Exhibit(
        "Abilities",
        ["Model", *(f"{name} (95%)" for name in series), "Mean STS"],
        ([name, *points[name], model["mean_sts"]] for name, model in models.items()),
        [interval_chart(fit["title"], points, "Ability", series)],
        "The two abilities are different figures; the joint fit's is the SIReA paper's. The calibrated "
        "ability falls whenever a score falls, and equals the mean STS where no response is missing.",
        "A ranking of algorithms: another training seed can reorder them. Nor does a perfect STS rule out "
        "proxies.",
    )


def simulations(run: Run) -> Section:
    blocks: list[Block] = [
        "Responses are simulated from known parameters and fitted like real ones, to test the estimator "
        "itself."
    ]
    for recovery in run.records.get("recoveries", []):
        curves = curves_exhibit("Recovered instances", recovery["kinds"])
        folded = Details(
            "Curves of negative, weak and strong discrimination", [curves], opened=len(blocks) == 1
        )
        blocks.append(Section(recovery["anchor"], recovery["title"], [_recovery(recovery), folded]))
    return Section("estimator", "Can the estimator be trusted?", blocks, background=True)


def _against_truth(recovery: RecoveryRecord, name: _Name) -> Chart:
    true, estimated = recovery["points"][name]["true"], recovery["points"][name]["estimated"]
    x, y = (covering(label, [*true, *estimated]) for label in ("Simulated", "Recovered"))
    plane = Plane(f"{_PARAMETERS[name]}: r = {Number(recovery['correlation'][name])}", x, y)
    plane.points(zip(true, estimated, strict=False), _style(MARKERS[0], len(true)))
    plane.curve([(x.low, x.low), (x.high, x.high)], REFERENCE, "Exact recovery")
    return plane.finish()


def _style(style: Style, points: int) -> Style:
    return Style(style.colour, "dot") if points > 100 else Style(style.colour, style.shape, hollow=True)


def _recovered_instances(recovery: RecoveryRecord) -> Chart:
    delta, a = (recovery["points"][name]["estimated"] for name in LABELS)
    plane = Plane(
        "Recovered instances", covering(LABELS["difficulty"], delta), covering(LABELS["discrimination"], a)
    )
    points = list(zip(delta, a, strict=False))
    plane.points([point for point in points if point[1] >= 0], _style(MARKERS[0], len(a)), "a ≥ 0")
    plane.points([point for point in points if point[1] < 0], _style(MARKERS[1], len(a)), "a < 0")
    return plane.finish()


def _recovery(recovery: RecoveryRecord) -> Exhibit:
    rmse, count = {"ability": recovery["ability_rmse"]}, recovery["replicates"]
    replicates = f" The figures are medians of {count} simulations." if count > 1 else ""
    return Exhibit(
        "Simulated against recovered parameters (SIReA Fig. 2a and 2b)",
        ["Parameter", "Pearson's r", "RMSE"],
        ([name, recovery["correlation"][name], rmse.get(name)] for name in _PARAMETERS),
        [*(_against_truth(recovery, name) for name in _PARAMETERS), _recovered_instances(recovery)],
        f"Points on the diagonal were recovered exactly.{replicates}",
        "That real scores follow the curves. The provenance gives each real fit's residual error.",
    )
