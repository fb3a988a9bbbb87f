"""Difficulty and discrimination of instances, within and across tests (SIReA Fig. 2 to 6)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Final, NamedTuple

from sirea_audit.metrics.names import task_name
from sirea_audit.report.drawing.blocks import (
    Block,
    Chart,
    Details,
    Exhibit,
    Link,
    Number,
    PValue,
    Rows,
    Section,
    Value,
    count,
)
from sirea_audit.report.drawing.charts.canvas import LINES
from sirea_audit.report.drawing.names import audited, capital
from sirea_audit.report.pages.irt_charts import (
    LABELS,
    curves_exhibit,
    density_charts,
    difference_chart,
    distribution_chart,
)
from sirea_audit.report.records.analyses import Analyses, ClusterRecord, KSTest
from sirea_audit.report.records.distributions import KINDS, QUANTILES, Distribution
from sirea_audit.report.run import Run

MOST_PANELS = 18

_QUARTILES: Final = ("difficulty_median", "difficulty_iqr", "discrimination_median", "discrimination_iqr")
_ACROSS = {"task": "tasks", "attribute": "attributes", "dataset": "data sets"}


class _FittedTest(NamedTuple):
    """`facets` is empty for the fit of a bare matrix."""

    link: Link
    distribution: Distribution
    facets: Mapping[str, str]


def chapter(run: Run) -> Section:
    fits = run.records.get("fits", [])
    analyses = run.records.get("analyses") or Analyses(
        claims=[], ks_tests=[], pairs_not_tested=0, clusters=[]
    )
    tests = {}
    for t in audited(run.records.get("situation_tests", [])):
        facets = {"task": task_name(t["variant"]), "attribute": t["attribute"], "dataset": t["dataset"]}
        if t["distribution"]:
            tests[t["anchor"]] = _FittedTest(Link(t["title"], t["anchor"]), t["distribution"], facets)
    situated = dict(tests)
    tests |= {f["anchor"]: _FittedTest(Link(f["title"], f["anchor"]), f["distribution"], {}) for f in fits}
    blocks: list[Block] = [
        "Beta-IRT fits an item characteristic curve to each instance. It has a "
        "difficulty, the ability at which a model would score 0.5 on it, and a discrimination: how steeply "
        "its score rises with ability. Both are relative to the models in the test."
    ]
    if tests:
        shown = list(tests.values())
        curves = [curves_exhibit(test.link.text, test.distribution["kinds"]) for test in shown[:MOST_PANELS]]
        blocks += [
            _densities(shown),
            _distributions(shown),
            Details("Curves of negative, weak and strong discrimination", curves, opened=len(curves) == 1),
            *(_across(facet, analyses["ks_tests"], situated) for facet in _ACROSS),
            *(_cluster(cluster, situated) for cluster in analyses["clusters"] if cluster["test"] in situated),
        ]
    if analyses["pairs_not_tested"]:
        blocks.append(f"{analyses['pairs_not_tested']:,} further pairs of tests were not compared.")
    return Section("instances", "Which cases are hard to treat fairly?", blocks, background=True)


def _densities(tests: Sequence[_FittedTest]) -> Exhibit:
    rows: Rows = []
    for link, distribution, _ in tests:
        shares = [
            Number(distribution["kinds"][kind]["instances"] / distribution["instances"], ".1%")
            for kind in KINDS
        ]
        rows.append(
            [link, count(distribution["instances"]), *shares, count(distribution["beyond_grid"] or None)]
        )
    return Exhibit(
        "Difficulty against discrimination (SIReA Fig. 3)",
        ["Test", "Instances", "a < 0", "0 ≤ a < 1", "a ≥ 1", "Beyond the axis"],
        rows,
        density_charts([(test.link.text, test.distribution) for test in tests[:MOST_PANELS]]),
        "Each next shade holds twice as many instances. Below a = 0, models of higher ability score lower.",
        "Exact difficulties: with a few similar models they are extrapolated, and trade off against "
        "discrimination.",
    ).without_empty_columns()


def _overlays(tests: Sequence[_FittedTest], facet: str) -> list[Chart]:
    """Histograms, with those of tests that differ only in task, or in data set, in one panel."""
    alike = defaultdict(list)
    for test in tests:
        title, label = test.link.text, ""
        if test.facets:
            same = "flipping {attribute}, on {dataset}" if facet == "task" else "{task}, flipping {attribute}"
            title, label = capital(same.format_map(test.facets)), test.facets[facet]
        alike[title].append((label, test.distribution))
    return [
        distribution_chart(title, labelled[: len(LINES)], parameter)
        for title, labelled in list(alike.items())[: MOST_PANELS // 2]
        for parameter in LABELS
    ]


def _distributions(tests: Sequence[_FittedTest]) -> Exhibit:
    rows: Rows = [
        [
            link.text,
            parameter,
            *(Number(distribution[parameter].get(str(level)), ".2f") for level in QUANTILES),
        ]
        for parameter in LABELS
        for link, distribution, _ in tests
    ]
    return Exhibit(
        "Distributions of difficulty and discrimination (SIReA Fig. 4)",
        ["Test", "Parameter", *(f"{level:.0%}" for level in QUANTILES)],
        rows,
        _overlays(tests, "task"),
        "The lines are histograms, and the table gives percentiles.",
        "The shape without the fit's priors, which draw discrimination towards 1 where the models are few.",
    )


def _across(facet: str, ks_tests: Sequence[KSTest], tests: Mapping[str, _FittedTest]) -> Exhibit:
    pairs: dict[tuple[str, str], dict[str, list[Value]]] = defaultdict(dict)
    for row in ks_tests:
        if row["across"] == facet and {row["first"], row["second"]} <= tests.keys():
            pairs[row["first"], row["second"]][row["parameter"]] = [row["d"], PValue(row["p_value"])]
    rows: Rows = []
    drawn = defaultdict(list)
    for (first, second), results in pairs.items():
        test, other = tests[first], tests[second]
        same = [test.facets[name] for name in _ACROSS if name != facet]
        figures = [cell for name in LABELS for cell in results.get(name, ["", ""])]
        rows.append([test.facets[facet], other.facets[facet], ", ".join(same), *figures])
        if facet == "attribute":
            title = f"Flipping {test.facets[facet]} less flipping {other.facets[facet]} ({same[1]})"
            drawn[title].append((same[0], test.distribution, other.distribution))
    panels = [
        difference_chart(title, curves[: len(LINES)], parameter)
        for title, curves in list(drawn.items())[: MOST_PANELS // 2]
        for parameter in LABELS
    ]
    if facet == "dataset":
        panels = _overlays([tests[anchor] for anchor in dict.fromkeys(chain(*pairs))], "dataset")
    reading = "D is the largest distance between two cumulative distributions, from 0 to 1."
    if facet == "attribute":
        reading += " Each line is one histogram less the other."
    source = "section 5.3" if facet == "task" else "Fig. 6"
    return Exhibit(
        f"Kolmogorov-Smirnov tests between {_ACROSS[facet]} (SIReA {source})",
        ["First", "Second", "For", *(f"{capital(name)}: {value}" for name in LABELS for value in "Dp")],
        rows,
        panels,
        reading,
        "That a difference matters. With many instances a tiny D has a tiny p, and p takes a user's "
        "instances to be independent, which they are not: judge by D.",
    )


def _sides(cluster: ClusterRecord, tests: Mapping[str, _FittedTest]) -> Iterator[list[Value]]:
    for part in (cluster, *cluster["followed"]):
        for side in part["sides"] if part["test"] in tests else ():
            yield [
                tests[part["test"]].facets["task"],
                "in the cluster" if side["side"] == "cluster" else "the others",
                count(side["instances"]),
                Number(side["mean_sts"], bounds=(side["lower"], side["upper"])),
                *(Number(side[key], ".2f") for key in _QUARTILES),
            ]


def _cluster(cluster: ClusterRecord, tests: Mapping[str, _FittedTest]) -> Exhibit:
    test = tests[cluster["test"]]
    titled = [(test.link.text, test.distribution)]
    titled += [
        (f"The cluster's users in {tests[part['test']].facets['task']}", part["distribution"])
        for part in cluster["followed"]
        if part["test"] in tests
    ]
    spans = " and ".join(f"{name} {cluster[name][0]:.2f} to {cluster[name][1]:.2f}" for name in LABELS)
    return Exhibit(
        f"{test.link}: the densest cluster (SIReA Fig. 5)",
        ["Task", "Users", "Instances", "Mean STS (95%)", "Median δ", "IQR of δ", "Median a", "IQR of a"],
        _sides(cluster, tests),
        density_charts(titled, cluster=cluster["cells"]),
        f"The outline is where the density is at least half its peak: {cluster['share']:.0%} of the users, "
        f"with {spans}. STS is averaged over the models; IQR is the width of the middle half.",
        "That these users are a kind of their own. Every density has a peak, and users with equal scores, "
        "such as those whom no flip moves, share one point.",
    )
