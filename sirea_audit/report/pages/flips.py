"""Each situation test: abilities beside the placebo and the seeds, and where the flip bites."""

from typing import Final

from sirea_audit.metrics.names import metric_name
from sirea_audit.report.drawing.blocks import (
    Block,
    Details,
    Exhibit,
    Mark,
    Number,
    Rows,
    Section,
    Value,
    estimate,
    plural,
)
from sirea_audit.report.drawing.charts.canvas import MARKERS, MUTED, Style
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import model_marks, needs_attention, threshold_rule
from sirea_audit.report.drawing.names import is_control
from sirea_audit.report.pages.by_group import TableNotes, by_group_exhibit
from sirea_audit.report.pages.shown import MEASURES_OF_SHOWN
from sirea_audit.report.records.flips import Difference, Instance, SituationRecord
from sirea_audit.report.run import Run
from sirea_audit.rules.check import Check
from sirea_audit.stored import placed_at
from sirea_audit.verdicts import MINIMUM_USERS

MOST_WORST_HIT = 15

_PLACEBO = Style(MUTED, "diamond")
_OUTPUTS = {"rating": "rating", "binary": "probability"}


def chapter(run: Run) -> Section:
    introduction = (
        "Each model is asked twice about the same person, with only one attribute changed. The Situation "
        "Test Score (STS) is 1 if the answer stays the same, and falls as it moves. A model's calibrated "
        "ability sums this up: on the full set of instances it equals the mean STS.",
        "A perfect score does not rule out proxies. A flip measures only direct use of the attribute, and a "
        "model can infer it from a person's history, or serve their group worse without ever reading it.",
    )
    title = "Is a person treated differently when only an attribute changes?"
    return Section("individuals", title, [*introduction, *sections(run)])


def sections(run: Run, *, of_controls: bool = False) -> list[Section]:
    tests = run.records.get("situation_tests", [])
    return [_test(run, test) for test in tests if is_control(test) == of_controls]


def _test(run: Run, test: SituationRecord) -> Section:
    checks = [check for check in run.checks_of(test["anchor"]) if check.measure not in MEASURES_OF_SHOWN]
    blocks: list[Block] = [f"{plural(test['instances'], 'instance')} of {plural(test['users'], 'user')}."]
    blocks += [
        f"{name} has no scores: it is not repeatable. Asked twice with no flip, its STS is "
        f"{Number(sts, '.4f')}."
        for name, sts in test["not_repeatable"].items()
    ]
    if test["models"]:
        groups = placed_at(test["anchor"], run.records.get("by_group", []))
        shift = (
            f"The shift is what the flip does to a group's {_output(test)} on average; moves up and down "
            "cancel."
        )
        diagnosis = [
            by_group_exhibit(groups, TableNotes("", shift)),
            _worst_hit(test),
            _hardest(test),
            _tail(test),
            _comparisons(test),
        ]
        title = "Diagnosis: groups, worst-hit and hardest instances, and differences between models"
        blocks += [_abilities(test, checks), Details(title, diagnosis, opened=needs_attention(checks))]
    return Section(test["anchor"], test["title"], blocks)


def _abilities(test: SituationRecord, checks: list[Check]) -> Exhibit:
    models, marks, rows = test["models"], model_marks(checks), Rows()
    seeds = {name: model["seeds"] for name, model in models.items() if model["seeds"]}
    has_placebo = any(model["placebo"] for model in models.values())
    series = ["Calibrated ability", "Placebo"] if has_placebo else ["Calibrated ability"]
    points = {n: [estimate(m["calibrated_ability"]), estimate(m["placebo"])] for n, m in models.items()}
    panel = interval_chart(
        test["title"],
        {name: both[: len(series)] for name, both in points.items()},
        "Score, where 1 is unmoved by the flip",
        series,
        styles=[MARKERS[0], _PLACEBO],
        rules=threshold_rule(checks, "ability"),
        seeds=seeds,
        including=[0.999, 1.0],
    )
    for name, model in models.items():
        trained = model["seeds"]
        spread = f"{min(trained):.3f} to {max(trained):.3f} ({len(trained)})" if trained else ""
        moved = Number(model["changed"] / test["instances"], ".1%")
        rows.append([name, marks.get(name, ""), *points[name], spread, moved])
    columns = ["Model", "Checks", "Calibrated ability (95%)", "Placebo (95%)", "Range over seeds"]
    reading = "Further right is less moved by the flip. Intervals are clustered by user."
    reading += " The last column counts any movement of the model's scores, however small."
    if test["task"] == "topn":
        reading += (
            f" Ability counts only the effect on {_output(test)}, so it can be 1 while all scores move."
        )
    if has_placebo:
        reading += " The placebo flips a shuffled attribute: its distance from 1 is fitting noise."
    limit = (
        "Whether a model infers the attribute from other data."
        if seeds
        else "A ranking of algorithms: another training seed can reorder them. Nor the use of proxies."
    )
    return Exhibit(
        "Abilities", [*columns, "Scores moved at all"], rows, [panel], reading, limit
    ).without_empty_columns()


def _output(test: SituationRecord) -> str:
    return _OUTPUTS.get(test["task"]) or metric_name(str(test["settings"].get("metric", "output")))


def _instance_columns(test: SituationRecord) -> list[str]:
    before, after = (f"{when}: {_output(test)}" for when in ("Before", "After"))
    return ["Model", "User", "Item", "Flip", before, after, "STS", "Entered the list", "Left the list"]


def _instance(model: str, row: Instance) -> list[Value]:
    item = f"{row['title']} ({row.get('item_id')})" if row.get("title") else row.get("item_id", "")
    flip = f"{row.get('group')} → {row['flipped_to']}" if "flipped_to" in row else row.get("group") or ""
    moved = [
        "" if items is None else "; ".join(items) or "none" for items in (row.get("entered"), row.get("left"))
    ]
    return [model, row["user_id"], item, flip, row["original"], row["flipped"], row["sts"], *moved]


def _worst_hit(test: SituationRecord) -> Exhibit:
    """Every model's worst instance comes before any model's second."""
    ranked = [(at, row, name) for name, m in test["models"].items() for at, row in enumerate(m["worst"])]
    ranked.sort(key=lambda entry: (entry[0], entry[1]["sts"]))
    chosen = sorted(ranked[: max(MOST_WORST_HIT, len(test["models"]))], key=lambda entry: entry[1]["sts"])
    return Exhibit(
        "Worst-hit instances",
        _instance_columns(test),
        (_instance(name, row) for _, row, name in chosen),
        reading="Each model's lowest scores, with its output before and after the flip.",
        limit="How common such cases are.",
    ).without_empty_columns()


def _hardest(test: SituationRecord) -> Exhibit:
    curve: Final = "expected_sts", "difficulty", "discrimination"
    return Exhibit(
        "Hardest instances",
        [*_instance_columns(test), "Expected STS", "δ", "a"],
        ([*_instance(row["model"], row), *(row[key] for key in curve)] for row in test["hardest"]),
        reading="The lowest STS to expect of an average model here, each shown with the model that does "
        "worst on it. δ is the difficulty, and a the discrimination.",
    ).without_empty_columns()


def _tail(test: SituationRecord) -> Exhibit:
    shares = {name: model["share_below"] for name, model in test["models"].items()}
    levels = next(iter(shares.values()))
    return Exhibit(
        "Share of instances with a low STS",
        ["Model", *(f"Below {level}" for level in levels)],
        ([name, *(Number(below.get(level), ".1%") for level in levels)] for name, below in shares.items()),
        reading="A good mean can hide a few people who are treated very differently.",
    )


def _difference_mark(comparison: Difference) -> Mark:
    lower, upper = comparison["difference"]["lower"], comparison["difference"]["upper"]
    if lower is None or upper is None or lower <= 0 <= upper:
        return Mark("cannot be told apart", "plain")
    higher = comparison["first"] if lower > 0 else comparison["second"]
    where = "across training seeds" if comparison["across_seeds"] else "in this one training"
    return Mark(f"{higher} scores higher, {where}", "plain")


def _comparisons(test: SituationRecord) -> Exhibit:
    rows: Rows = [
        [pair["first"], pair["second"], estimate(pair["difference"], "+.4f"), _difference_mark(pair)]
        for pair in (test["comparisons"] if test["users"] >= MINIMUM_USERS else ())
    ]
    return Exhibit(
        "Differences between models",
        ["First", "Second", "Mean STS, first less second (95%)", "Reading"],
        rows,
        reading="Paired by user, and widened by the spread over seeds where both models have several.",
        limit="Which algorithm is fairer, from one training. The intervals hold one pair at a time.",
    )
