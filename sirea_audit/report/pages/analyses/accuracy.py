"""Accuracy against ability (SIReA Table 2), and the paper's three claims."""

from collections.abc import Sequence

from sirea_audit.metrics.names import metric_name, task_name
from sirea_audit.report.drawing.blocks import Block, Chart, Exhibit, Mark, Section, Value, estimate
from sirea_audit.report.drawing.charts.axes import covering
from sirea_audit.report.drawing.charts.canvas import MARKERS, Style
from sirea_audit.report.drawing.charts.plane import Plane
from sirea_audit.report.drawing.names import audited, capital
from sirea_audit.report.records.analyses import PaperClaim
from sirea_audit.report.records.flips import SituationRecord
from sirea_audit.report.run import Run
from sirea_audit.runtime.collections import grouped


def chapter(run: Run) -> Section:
    tests = audited(run.records.get("situation_tests", []))
    alike = grouped(
        filter(_measures, tests), lambda test: (test["dataset"], test["variant"], *test["models"])
    )
    blocks: list[Block] = [_table_2(of_task) for of_task in alike.values()]
    if sum(len(test["models"]) > 1 for test in tests) > 1 and "analyses" in run.records:
        blocks.insert(0, _claims(run.records["analyses"]["claims"]))
    return Section("accuracy", "Does accuracy bring fairness?", blocks, background=True)


def _claims(claims: Sequence[PaperClaim]) -> Exhibit:
    return Exhibit(
        "The SIReA paper's three claims, on this run",
        ["Claim", "Status", "Evidence"],
        ([claim["claim"], Mark(claim["status"], "plain"), claim["evidence"]] for claim in claims),
        reading="A difference is clear if its interval, widened for the many comparisons, excludes 0.",
        limit="Whether a claim holds for other models or data. Accuracy is compared without an interval.",
    )


def _measures(test: SituationRecord) -> list[str]:
    accuracies = (model["accuracy"] for model in test["models"].values())
    return list(
        {key: value for of_model in accuracies for key, value in of_model.items() if value is not None}
    )


def _table_2(tests: Sequence[SituationRecord]) -> Exhibit:
    """One task on one data set. Accuracy differs by attribute only where each leaves out other users."""
    names = list(tests[0]["models"])
    accuracies = [[test["models"][name]["accuracy"] for name in names] for test in tests]
    shared = all(of_test == accuracies[0] for of_test in accuracies)
    columns: list[tuple[str, Sequence[Value]]] = [("Model", names)]
    for test, values in zip(tests[:1] if shared else tests, accuracies, strict=False):
        for key in _measures(test):
            heading = capital(metric_name(key)) if key.isalpha() and key != "ndcg" else metric_name(key)
            if not shared:
                heading += f", {test['attribute']}"
            columns.append((heading, [of_model.get(key) for of_model in values]))
    for test in tests:
        models, attribute = [test["models"][name] for name in names], test["attribute"]
        columns += [
            (f"Calibrated ability, {attribute} (95%)", [m["calibrated_ability"] for m in models]),
            (f"Joint fit, {attribute}", [m["ability_interval"]["estimate"] for m in models]),
        ]
    headings, cells = zip(*columns, strict=True)
    return Exhibit(
        f"Accuracy and ability for {task_name(tests[0]['variant'])} on {tests[0]['dataset']} (SIReA Table 2)",
        headings,
        zip(*cells, strict=True),
        [_scatter(test) for test in tests] if len(names) > 1 else [],
        "Checks use the calibrated ability. The paper reports the joint fit's, a different figure.",
        "That a model with a high ability is useful: one that predicts a constant is never moved by a flip.",
    )


def _scatter(test: SituationRecord) -> Chart:
    key = _measures(test)[0]
    points = {
        name: (value, estimate(model["calibrated_ability"]))
        for name, model in test["models"].items()
        if (value := model["accuracy"].get(key)) is not None
    }
    better = "lower" if key in ("rmse", "mae") else "higher"
    plane = Plane(
        test["title"],
        covering(f"{metric_name(key)} ({better} is more accurate)", (x for x, _ in points.values())),
        covering("Calibrated ability", (y for _, y in points.values())),
    )
    labelled = len(points) <= len(MARKERS)
    for at, (name, (x, y)) in enumerate(points.items()):
        style = MARKERS[at if labelled else 0]
        if labelled:
            plane.curve([(x, end) for end in y.bounds or () if end is not None], Style(style.colour))
        if y.value is not None:
            plane.points([(x, y.value)], style, name if labelled else "")
    return plane.finish()
