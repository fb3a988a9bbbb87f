"""The SIReA paper's three claims, judged on a run's own numbers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import pandas as pd
from scipy import special

from sirea_audit.papers.analysis.inputs import require_results
from sirea_audit.report.records.analyses import PaperClaim
from sirea_audit.report.records.flips import SituationRecord as Test
from sirea_audit.report.records.flips import situation_record
from sirea_audit.runtime.collections import grouped
from sirea_audit.situation.result import SituationResult
from sirea_audit.verdicts import MINIMUM_USERS

Judgement: TypeAlias = tuple[str, str]

SUPPORTED, NOT_SUPPORTED, UNDECIDED = "supported", "not supported", "undecided"
_ERRORS = ("rmse", "mae")


@dataclass(frozen=True)
class _Pair:
    """How much higher the first model's mean STS is. The names are in alphabetical order."""

    names: tuple[str, str]
    lower: float
    upper: float
    across_seeds: bool

    @property
    def sign(self) -> int:
        return (self.lower > 0) - (self.upper < 0)

    @property
    def order(self) -> tuple[str, str]:
        """The higher model, then the lower."""
        return self.names if self.sign > 0 else (self.names[1], self.names[0])


def _usable(test: Test) -> bool:
    """A test that a gate would refuse to judge decides no claim either."""
    converged = test["irt"] is None or test["irt"]["converged"]
    reached = all(model["changed"] for model in test["models"].values())
    return bool(test["comparisons"]) and test["users"] >= MINIMUM_USERS and converged and reached


def _pairs(test: Test, widening: float) -> list[_Pair]:
    pairs = []
    for comparison in test["comparisons"]:
        value, names = comparison["difference"], (comparison["first"], comparison["second"])
        centre, lower, upper = value["estimate"], value["lower"], value["upper"]
        if centre is None or lower is None or upper is None:
            centre, lower, upper = 0.0, -1.0, 1.0
        lower, upper = (centre + widening * (end - centre) for end in (lower, upper))
        if names[0] > names[1]:
            names, lower, upper = names[::-1], -upper, -lower
        pairs.append(_Pair(names, lower, upper, comparison["across_seeds"]))
    return sorted(pairs, key=lambda pair: pair.names)


def _alike(tests: Sequence[Test], key: Callable[[Test], Hashable]) -> Iterable[list[Test]]:
    """Tests of the same data set and models that also share the key."""
    return grouped(tests, lambda test: (test["dataset"], frozenset(test["models"]), key(test))).values()


def _place(test: Test) -> str:
    return f"{test['task'].replace('topn', 'top-N')}, flipping {test['attribute']}, on {test['dataset']}"


def _accuracy_lead(test: Test, first: str, second: str) -> int | None:
    """1 if the first model is ahead on every measure, 0 if level on all, -1 if behind on all."""
    one, other = (test["models"][name]["accuracy"] for name in (first, second))
    leads = {
        ((a > b) - (a < b)) * (-1 if key in _ERRORS else 1)
        for key, a in one.items()
        if a is not None and (b := other.get(key)) is not None
    }
    return int(leads.pop()) if len(leads) == 1 else None


def _accuracy_is_not_fairness(tests: Sequence[Test], widening: float) -> Judgement:
    judged = [
        (test, pair, _accuracy_lead(test, *pair.names))
        for test in tests
        if all(model["accuracy"] for model in test["models"].values())
        for pair in _pairs(test, widening)
    ]
    if not judged:
        return UNDECIDED, "It needs a test of two or more models with their accuracy."
    against = [(test, pair) for test, pair, lead in judged if pair.sign and lead in (0, -pair.sign)]
    if against:
        test, pair = max(against, key=lambda found: min(abs(found[1].lower), abs(found[1].upper)))
        higher, lower = pair.order
        scores = [f"{test['models'][name]['mean_sts']:.3f}" for name in (lower, higher)]
        return SUPPORTED, (
            f"In {len(against)} of {len(judged)} pairs of trained models, one is at least as accurate and "
            f"has a clearly lower mean STS. The clearest: {lower} ({scores[0]}) against {higher} "
            f"({scores[1]}), for {_place(test)}."
        )
    if all(pair.sign and lead == pair.sign for _, pair, lead in judged):
        return (
            NOT_SUPPORTED,
            f"In all {len(judged)} pairs, the more accurate model has a clearly higher mean STS.",
        )
    return (
        UNDECIDED,
        "No more accurate model has a clearly lower mean STS, but some pairs cannot be told apart.",
    )


def _spread(test: Test, widening: float) -> tuple[float, float]:
    """Bounds on the distance between the highest and the lowest mean STS."""
    pairs = _pairs(test, widening)
    return (
        max(max(pair.lower, -pair.upper, 0.0) for pair in pairs),
        max(max(pair.upper, -pair.lower) for pair in pairs),
    )


def _spread_text(test: Test) -> str:
    scores = [model["mean_sts"] for model in test["models"].values()]
    return f"{max(scores) - min(scores):.3f}"


def _rating_exposes_most(tests: Sequence[Test], widening: float) -> Judgement:
    pairs = [
        (rating, other)
        for alike in _alike(tests, lambda test: test["attribute"])
        for rating in alike
        for other in alike
        if rating["task"] == "rating" != other["task"]
    ]
    if not pairs:
        return UNDECIDED, "It needs two or more models tested on rating and on another task."
    wider = sum(_spread(rating, widening)[0] > _spread(other, widening)[1] for rating, other in pairs)
    narrower = [(r, other) for r, other in pairs if _spread(r, widening)[1] < _spread(other, widening)[0]]
    tally = (
        f"Against another task, rating spreads the models' mean STS clearly wider in {wider} of {len(pairs)} "
        f"comparisons, and clearly narrower in {len(narrower)}."
    )
    if narrower:
        rating, other = narrower[0]
        example = f"For {_place(other)}, they span {_spread_text(other)}; for rating, {_spread_text(rating)}."
        return NOT_SUPPORTED, f"{tally} {example}"
    return SUPPORTED if wider == len(pairs) else UNDECIDED, tally


def _across_attributes(tests: Sequence[Test], widening: float) -> Iterator[tuple[Test, Test, _Pair, _Pair]]:
    for alike in _alike(tests, lambda test: (test["task"], test["settings"].get("metric"))):
        for first, second in combinations(alike, 2):
            if first["attribute"] != second["attribute"]:
                for one, other in zip(_pairs(first, widening), _pairs(second, widening), strict=True):
                    yield first, second, one, other


def _ranking_depends_on_attribute(tests: Sequence[Test], widening: float) -> Judgement:
    matched = list(_across_attributes(tests, widening))
    if not matched:
        return UNDECIDED, "It needs two or more models tested on one task with two attributes."
    swaps = [match for match in matched if match[2].sign * match[3].sign < 0]
    tally = (
        f"{len(swaps)} of {len(matched)} pairs of models clearly change places when the attribute changes."
    )
    for first, second, one, other in swaps:
        if one.across_seeds and other.across_seeds:
            return SUPPORTED, (
                f"{tally} Across training seeds, {' is above '.join(one.order)} for {_place(first)}, and "
                f"below it flipping {second['attribute']}."
            )
    if not all(one.across_seeds and other.across_seeds for _, _, one, other in matched):
        return (
            UNDECIDED,
            f"{tally} One training seed establishes no ranking of algorithms: train with several.",
        )
    if all(one.sign * other.sign > 0 for _, _, one, other in matched):
        return NOT_SUPPORTED, f"{tally} Every pair keeps a clear order across training seeds."
    return UNDECIDED, f"{tally} Some pairs cannot be told apart across training seeds."


_CLAIMS = {
    "Accuracy does not imply fairness": _accuracy_is_not_fairness,
    "Rating prediction exposes the largest differences": _rating_exposes_most,
    "The ranking of models depends on the attribute": _ranking_depends_on_attribute,
}


def claim_rows(records: Sequence[Test]) -> list[PaperClaim]:
    """From tests' records. Intervals are widened for the number of comparisons, by Bonferroni's rule."""
    tests = [test for test in records if _usable(test)]
    comparisons = max(1, sum(len(test["comparisons"]) for test in tests))
    widening = float(special.ndtri(0.025 / comparisons) / special.ndtri(0.025))
    rows: list[PaperClaim] = []
    for claim, judge in _CLAIMS.items():
        status, evidence = judge(tests, widening)
        rows.append({"claim": claim, "status": status, "evidence": evidence})
    return rows


def paper_claims(results: Iterable[SituationResult]) -> pd.DataFrame:
    """Each claim of section 5.2 as `supported`, `not supported` or `undecided`, with the evidence.

    Args:
        results: Situation tests. A claim that they cannot bear on is undecided.

    Examples:
        >>> paper_claims([by_gender, by_age])["status"].tolist()[1:]
        ['undecided', 'undecided']
    """
    return pd.DataFrame(claim_rows([situation_record(result) for result in require_results(results)]))
