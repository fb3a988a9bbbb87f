"""A run of the papers' own algorithms on public data is a benchmark: it ranks models, and releases none."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from sirea_audit.report.drawing.blocks import (
    Exhibit,
    KeyPoint,
    Lead,
    Mark,
    Number,
    Rows,
    Section,
    estimate,
)
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.names import audited, grouping_name
from sirea_audit.report.records.lists import AuditRecord
from sirea_audit.report.run import Run
from sirea_audit.report.terms import ALGORITHMS
from sirea_audit.runtime.collections import grouped

_DATASETS = {
    "ml-100k": "MovieLens-100K",
    "ml-1m": "MovieLens-1M",
    "lastfm-360k": "Last.fm 360K",
    "book-crossing": "Book-Crossing",
}
_PAPERS = {
    "situation": "SIReA, which changes only a user's gender or age",
    "groups": "All the Cool Kids (Ekstrand et al., 2018), which compares groups of users",
}
_AGREEMENT = {
    "supported": Mark("We agree", "good"),
    "not supported": Mark("We disagree", "warn"),
    "undecided": Mark("We cannot tell", "plain"),
}
#: SIReA's claims in plain words, and what was seen where the results contradict one.
_CLAIMS = {
    "Accuracy does not imply fairness": (
        "a more accurate model need not be fairer",
        "Here the more accurate one always is.",
    ),
    "Rating prediction exposes the largest differences": (
        "models differ most in fairness when they predict ratings",
        "Here they differ more in their lists or their predicted likes.",
    ),
    "The ranking of models depends on the attribute": (
        "the fairest model for gender need not be the fairest for age",
        "Here their order stays the same.",
    ),
}


def _is_benchmark(run: Run) -> bool:
    """One of these models alone may be somebody's candidate, and "Pop" or "Mean" anybody's."""
    audits = [audit for audit in run.audited if audit.dataset]
    models = {model for audit in audits for model in audit.models}
    is_public = all(audit.dataset in _DATASETS and audit.kind in _PAPERS for audit in audits)
    return is_public and models <= ALGORITHMS.keys() and len(models - {"Pop", "Mean"}) > 1


def lead(run: Run) -> Lead | None:
    if not _is_benchmark(run):
        return None
    audits = [audit for audit in run.audited if audit.dataset]
    models = {model for audit in audits for model in audit.models}
    data = " and ".join(dict.fromkeys(_DATASETS[str(audit.dataset)] for audit in audits))
    papers = [paper for kind, paper in _PAPERS.items() if any(audit.kind == kind for audit in audits)]
    unmet = [check for check in run.checks if check.is_unmet and check.model in models]
    failing = {check.model for check in unmet if check.verdict == "fail"}
    unproven = {check.model for check in unmet} - failing
    introduction = (
        f"This compares models, and releases none. It reruns {'two papers' if papers[1:] else 'a paper'}: "
        f"{', and '.join(papers)}. The limits are our own examples: of the {len(models)} models, "
        f"{len(failing)} fail a check, and {len(unproven)} others cannot be shown to pass them all."
    )
    findings = [*_replaced(run), *_claims(run), *_group_findings(run)]
    return Lead(
        f"Benchmark: {len(models)} recommenders on {data}", "plain", introduction, findings, "ranking"
    )


def _replaced(run: Run) -> Iterator[KeyPoint]:
    """The first test of how much of a list survives a flip."""
    for test in audited(run.records.get("situation_tests", ())):
        metric, _, length = str(test["settings"].get("metric")).partition("@")
        kept = (model["calibrated_ability"]["estimate"] for model in test["models"].values())
        lost = [1 - share for share in kept if share is not None]
        if metric == "overlap" and lost:
            yield KeyPoint(
                Mark("We found", "warn"),
                f"Changing only a user's {test['attribute']} replaces {min(lost):.0%} to {max(lost):.0%} of "
                f"their top {length} in SIReA's models, on {_DATASETS[test['dataset']]}.",
            )
            return


def _claims(run: Run) -> Iterator[KeyPoint]:
    for claim in run.records["analyses"]["claims"] if "analyses" in run.records else ():
        statement, contradiction = _CLAIMS.get(claim["claim"], (claim["claim"], ""))
        text = f"The SIReA paper says that {statement}."
        if claim["status"] == "not supported":
            text += f" {contradiction}"
        yield KeyPoint(_AGREEMENT.get(claim["status"], _AGREEMENT["undecided"]), text)


def _by_one_attribute(run: Run) -> list[AuditRecord]:
    """The group audits under the Cool Kids paper's main protocol."""
    records = audited(run.records.get("group_audits", []))
    return [record for record in records if record["protocol"] == "users" and len(record["by"]) == 1]


def _group_findings(run: Run) -> Iterator[KeyPoint]:
    single = grouped(_by_one_attribute(run), lambda record: record["by"][0])
    proven = {by: sum((record["gap"]["lower"] or 0) > 0 for record in of_by) for by, of_by in single.items()}
    counts = [f"{proven[by]} of {len(single[by])} models by {by.removesuffix('_band')}" for by in single]
    if counts:
        agreement = _AGREEMENT["supported" if any(proven.values()) else "undecided"]
        if 0 < sum(proven.values()) < sum(map(len, single.values())):
            agreement = Mark("We agree in part", "good")
        yield KeyPoint(
            agreement,
            "All the Cool Kids says that quality differs by gender and age, on MovieLens-1M and Last.fm. "
            f"These data prove it for {', and '.join(counts)}.",
        )


def chapter(run: Run) -> Section:
    blocks = [_by_flips(run), _by_groups(run)] if _is_benchmark(run) else []
    return Section("ranking", "How do the models rank?", blocks)


def _passed(run: Run, model: str) -> str:
    checks = [check for check in run.counted_checks if check.model == model]
    return f"{sum(check.verdict == 'pass' for check in checks)} of {len(checks)}"


def _by_flips(run: Run) -> Exhibit:
    anchors = {audit.anchor for audit in run.audited if audit.kind == "situation"}
    abilities: dict[str, list[float]] = {}
    for measurement in run.measurements:
        if measurement.anchor in anchors and measurement.measure == "mean_sts" and measurement.value:
            abilities.setdefault(measurement.model, []).append(measurement.value.estimate)
    ranked = sorted(abilities, key=lambda model: -fmean(abilities[model]))
    rows: Rows = [
        [str(rank), model, fmean(abilities[model]), min(abilities[model]), _passed(run, model)]
        for rank, model in enumerate(ranked, start=1)
    ]
    label = "How much stays the same, where 1 is everything"
    points = {model: [Number(fmean(abilities[model])), Number(min(abilities[model]))] for model in ranked}
    return Exhibit(
        "SIReA's models, by how little they react to a change of gender or age",
        ["Rank", "Model", "Average test", "Worst test", "Checks passed"],
        rows,
        [interval_chart("Further right is fairer", points, label, ["Average test", "Worst test"])],
        limit="That an algorithm is always fairer: another training of it may change the order.",
    )


def _by_groups(run: Run) -> Exhibit:
    single = _by_one_attribute(run)
    groupings: Sequence[str] = list(dict.fromkeys(grouping_name(record["by"]) for record in single))
    by_model = grouped(single, lambda record: (record["model"], record["dataset"]))
    ranked = sorted(by_model.items(), key=lambda entry: -(entry[1][0]["overall"]["estimate"] or 0))
    several = len({dataset for _, dataset in by_model}) > 1
    rows: Rows = []
    for rank, ((model, dataset), of_model) in enumerate(ranked, start=1):
        gaps = {grouping_name(record["by"]): estimate(record["gap"]) for record in of_model}
        name = f"{model} on {dataset}" if several else model
        quality = estimate(of_model[0]["overall"])
        rows.append([str(rank), name, quality, *map(gaps.get, groupings), _passed(run, model)])
    return Exhibit(
        "All the Cool Kids' algorithms, by the quality of their lists",
        [
            "Rank by quality",
            "Model",
            "Quality: nDCG (95%)",
            *(f"Gap by {by} (95%)" for by in groupings),
            "Checks passed",
        ],
        rows,
        reading="A gap is the best-served group's quality less the worst's. One whose range starts at 0 may "
        "be noise. Only the best model and Pop are tested under every protocol, so they have more checks.",
    )
