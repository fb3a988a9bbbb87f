"""Accuracy against ability, and timings (SIReA Tables 2 and 1)."""

from collections.abc import Iterable
from typing import Final

import pandas as pd

from sirea_audit.papers.analysis.inputs import require_results
from sirea_audit.report.records.analyses import timing_row
from sirea_audit.report.records.flips import situation_record
from sirea_audit.situation.result import SituationResult

_FACETS: Final = ("dataset", "task", "attribute")


def accuracy_table(results: Iterable[SituationResult]) -> pd.DataFrame:
    """One row for each test and model: its accuracy beside its abilities (Table 2).

    Args:
        results: Situation tests.

    Examples:
        >>> accuracy_table([by_gender, by_age])["attribute"].tolist()
        ['gender', 'gender', 'age', 'age']
    """
    frames = [
        result.to_frame().assign(**{facet: getattr(result, facet) for facet in _FACETS})
        for result in require_results(results)
    ]
    table = pd.concat(frames, ignore_index=True)
    return table[list(dict.fromkeys([*_FACETS, *table.columns]))]


def timings(results: Iterable[SituationResult]) -> pd.DataFrame:
    """One row a test: the seconds to train and to score a model, and to fit Beta-IRT (Table 1).

    Args:
        results: Situation tests.

    Examples:
        >>> list(timings([by_gender]))[-3:]
        ['training_seconds', 'scoring_seconds', 'fit_seconds']
    """
    return pd.DataFrame([timing_row(situation_record(result)) for result in require_results(results)])
