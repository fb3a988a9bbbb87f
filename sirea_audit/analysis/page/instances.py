"""Difficulty and discrimination of instances, within and across tests (SIReA Fig. 2 to 6)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from sirea_audit.drawing.blocks import (
    Block,
    Cell,
    Chart,
    Details,
    Exhibit,
    ExhibitTable,
    Link,
    Number,
    PValue,
    Record,
    Section,
    count,
)
from sirea_audit.drawing.charts.canvas import LINES
from sirea_audit.drawing.charts.distributions import (
    LABELS,
    curve_charts,
    density_charts,
    difference_chart,
    distribution_chart,
)
from sirea_audit.drawing.names import audited, capital, task_name

MOST_PANELS = 18

_ACROSS = {"task": "tasks", "attribute": "attributes", "dataset": "data sets"}


def instances(document: Record) -> Section:
    tests = {
        t["anchor"]: t
        for t in (*audited(document["situation_tests"]), *document["fits"])
        if t["distribution"]
    }
    analyses = document["analyses"]
    blocks: list[Block] = [
        "An instance is one user and item or, for top-N, one user's list. Beta-IRT gives each a "
        "difficulty, the ability at which a model would score 0.5 on it, and a discrimination: how steeply "
        "its score rises with ability. Both are relative to the models in the test."
    ]
    if tests:
        shown = list(tests.values())
        curves = [
            curves_exhibit(test["title"], test["distribution"]["kinds"]) for test in shown[:MOST_PANELS]
        ]
        blocks += [
            _densities(shown),
            _distributions(shown),
            Details("Curves of negative, weak and strong discrimination", curves, opened=len(curves) == 1),
            *(_across(facet, analyses["ks_tests"], tests) for facet in _ACROSS),
            *(_cluster(cluster, tests) for cluster in analyses["clusters"]),
        ]
    if analyses["pairs_not_tested"]:
        blocks.append(f"{analyses['pairs_not_tested']:,} further pairs of tests were not compared.")
    return Section("instances", "Which cases are hard to treat fairly?", blocks)


def _densities(tests: Sequence[Record]) -> Exhibit:
    rows: list[list[Cell]] = []
    for test in tests:
        distribution = test["distribution"]
        total, kinds = distribution["instances"], distribution["kinds"]
        shares = [Number(kinds[kind]["instances"] / total, ".1%") for kind in ("negative", "weak", "strong")]
        rows.append(
            [
                Link(test["title"], test["anchor"]),
                count(total),
                *shares,
                count(distribution["beyond_grid"] or None),
            ]
        )
    columns = ["Test", "Instances", "a < 0", "0 ≤ a < 1", "a ≥ 1", "Beyond the axis"]
    return Exhibit(
        ExhibitTable(
            "Difficulty against discrimination (SIReA Fig. 3)", columns, rows
        ).without_empty_columns(),
        density_charts([(test["title"], test["distribution"]) for test in tests[:MOST_PANELS]]),
        "Each darker shade holds twice as many instances. Below a = 0, models of higher ability score lower.",
        "Exact difficulties: with a few similar models they are extrapolated, and trade off against "
        "discrimination.",
    )


def _overlays(tests: Sequence[Record], facet: str) -> list[Chart]:
    """Histograms, with those of tests that differ only in task, or in data set, in one panel."""
    alike = defaultdict(list)
    for test in tests:
        title, label = test["title"], ""
        if "task" in test:
            label, flipping = _facet(test, facet), f"flipping {test['attribute']}"
            same = (
                f"{flipping}, on {test['dataset']}"
                if facet == "task"
                else f"{_facet(test, 'task')}, {flipping}"
            )
            title = capital(same)
        alike[title].append((label, test["distribution"]))
    return [
        distribution_chart(title, labelled[: len(LINES)], parameter)
        for title, labelled in list(alike.items())[: MOST_PANELS // 2]
        for parameter in LABELS
    ]


def _distributions(tests: Sequence[Record]) -> Exhibit:
    levels = list(tests[0]["distribution"]["difficulty"])
    rows: list[list[Cell]] = [
        [
            test["title"],
            parameter,
            *(Number(test["distribution"][parameter][level], ".2f") for level in levels),
        ]
        for parameter in LABELS
        for test in tests
    ]
    columns = ["Test", "Parameter", *(f"{float(level):.0%}" for level in levels)]
    return Exhibit(
        ExhibitTable("Distributions of difficulty and discrimination (SIReA Fig. 4)", columns, rows),
        _overlays(tests, "task"),
        "The lines are histograms, and the table gives percentiles.",
        "The shape without the fit's priors, which draw discrimination towards 1 where the models are few.",
    )


def curves_exhibit(title: str, kinds: Record) -> Exhibit:
    rows: list[list[Cell]] = [
        [
            name,
            count(kind["instances"]),
            Number(example["difficulty"], ".2f"),
            Number(example["discrimination"], ".2f"),
        ]
        for name, kind in kinds.items()
        for example in kind["examples"]
    ]
    columns = ["Discrimination", "Instances of this kind", "Example's difficulty", "Example's discrimination"]
    return Exhibit(
        ExhibitTable(f"{title}: curves (SIReA Fig. 2c to 2e)", columns, rows),
        curve_charts(kinds),
        "The score to expect at each ability, for an easy, a middling and a hard instance of each kind.",
        "Behaviour far from the tested models' abilities: there a curve is an extrapolation.",
    )


def _facet(test: Record, facet: str) -> str:
    return task_name(test["variant"]) if facet == "task" else str(test[facet])


def _across(facet: str, ks_tests: Sequence[Record], tests: Mapping[str, Record]) -> Exhibit:
    pairs = defaultdict(list)
    for row in ks_tests:
        if row["across"] == facet:
            pairs[row["first"], row["second"]].append(row)
    rows: list[list[Cell]] = []
    drawn = defaultdict(list)
    for (first, second), results in pairs.items():
        one, other = tests[first], tests[second]
        same = [_facet(one, name) for name in _ACROSS if name != facet]
        figures = [cell for row in results for cell in (Number(row["d"]), PValue(row["p_value"]))]
        rows.append([_facet(one, facet), _facet(other, facet), ", ".join(same), *figures])
        if facet == "attribute":
            title = f"Flipping {_facet(one, facet)} less flipping {_facet(other, facet)} ({same[1]})"
            drawn[title].append((same[0], one["distribution"], other["distribution"]))
    panels = [
        difference_chart(title, curves[: len(LINES)], parameter)
        for title, curves in list(drawn.items())[: MOST_PANELS // 2]
        for parameter in LABELS
    ]
    if facet == "dataset":
        panels = _overlays([tests[anchor] for anchor in dict.fromkeys(chain(*pairs))], "dataset")
    columns = ["First", "Second", "For", *(f"{capital(name)}: {value}" for name in LABELS for value in "Dp")]
    source = "section 5.3" if facet == "task" else "Fig. 6"
    return Exhibit(
        ExhibitTable(f"Kolmogorov-Smirnov tests between {_ACROSS[facet]} (SIReA {source})", columns, rows),
        panels,
        "D is the largest distance between two cumulative distributions, from 0 to 1."
        + " Each line is one histogram less the other." * (facet == "attribute"),
        "That a difference matters. With many instances a tiny D has a tiny p, and p takes a user's "
        "instances to be independent, which they are not: judge by D.",
    )


def _sides(cluster: Record, tests: Mapping[str, Record]) -> Iterator[list[Cell]]:
    for part in (cluster, *cluster["followed"]):
        for side in part["sides"]:
            yield [
                task_name(tests[part["test"]]["variant"]),
                "in the cluster" if side["side"] == "cluster" else "the others",
                count(side["instances"]),
                Number(side["mean_sts"], bounds=(side["lower"], side["upper"])),
                *(Number(side[f"{name}_{figure}"], ".2f") for name in LABELS for figure in ("median", "iqr")),
            ]


def _cluster(cluster: Record, tests: Mapping[str, Record]) -> Exhibit:
    test = tests[cluster["test"]]
    titled = [(test["title"], test["distribution"])]
    for part in cluster["followed"]:
        titled.append(
            (f"The cluster's users in {task_name(tests[part['test']]['variant'])}", part["distribution"])
        )
    columns = ["Task", "Users", "Instances", "Mean STS (95%)", "Median δ", "IQR of δ", "Median a", "IQR of a"]
    spans = " and ".join(f"{name} {cluster[name][0]:.2f} to {cluster[name][1]:.2f}" for name in LABELS)
    return Exhibit(
        ExhibitTable(
            f"{test['title']}: the densest cluster (SIReA Fig. 5)", columns, list(_sides(cluster, tests))
        ),
        density_charts(titled, cluster=cluster["cells"]),
        f"The outline is where the density is at least half its peak: {cluster['share']:.0%} of the users, "
        f"with {spans}. STS is averaged over the models; IQR is the width of the middle half.",
        "That these users are a kind of their own. Every density has a peak, and users with equal scores, "
        "such as those whom no flip moves, share one point.",
    )
