"""Kolmogorov-Smirnov tests between tasks, attributes and data sets (SIReA sections 5.3 and 5.5)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from sirea_audit.papers.analysis.inputs import require_results
from sirea_audit.report.records.distributions import PARAMETERS
from sirea_audit.situation.instances import Instances
from sirea_audit.situation.result import SituationResult
from sirea_audit.stats.significance import kolmogorov_smirnov

FACETS = ("task", "attribute", "dataset")
COLUMNS = ["across", "first", "second", "parameter", "first_instances", "second_instances", "d", "p_value"]


def comparable_pairs(tests: Sequence[Instances]) -> Iterator[tuple[str, Instances, Instances]]:
    """Pairs that differ in one facet. Parameters are relative to the models, so these must be the same."""
    for facet in FACETS:
        for first, second in combinations(tests, 2):
            differing = [name for name in FACETS if getattr(first, name) != getattr(second, name)]
            if differing == [facet] and first.models == second.models:
                yield facet, first, second


def ks_rows(pairs: Iterable[tuple[str, Instances, Instances]]) -> Iterator[dict[str, Any]]:
    for facet, first, second in pairs:
        sizes = len(first.rows), len(second.rows)
        for parameter in PARAMETERS:
            figures = kolmogorov_smirnov(first.rows[parameter], second.rows[parameter])
            values = facet, first.anchor, second.anchor, parameter, *sizes, *figures
            yield dict(zip(COLUMNS, values, strict=True))


def ks_tests(results: Iterable[SituationResult]) -> pd.DataFrame:
    """Compare every two tests of the same models that differ only in task, attribute or data set.

    `d` is the largest distance between the two cumulative distributions. `p_value` takes instances to be
    independent, which those of one user are not: judge by `d`.

    Args:
        results: Situation tests.

    Examples:
        >>> ks_tests([by_gender, by_age])[["across", "parameter"]].values.tolist()
        [['attribute', 'difficulty'], ['attribute', 'discrimination']]
    """
    tests = [Instances.of(result) for result in require_results(results)]
    return pd.DataFrame(list(ks_rows(comparable_pairs(tests))), columns=COLUMNS)
