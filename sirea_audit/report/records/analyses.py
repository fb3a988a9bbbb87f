"""The comparisons across situation tests, as `results.json` holds them."""

from statistics import fmean
from typing import Any, Final, TypedDict

from sirea_audit.report.records.distributions import Distribution, GridCell
from sirea_audit.report.records.flips import SituationRecord
from sirea_audit.stored import Bounds, Count, Figure, Real

_FACETS: Final = ("dataset", "task", "attribute")


class PaperClaim(TypedDict):
    claim: str
    status: str
    evidence: str


class KSTest(TypedDict):
    across: str
    first: str
    second: str
    parameter: str
    d: Figure
    p_value: Figure


class ClusterSide(Bounds):
    side: str
    instances: Count
    mean_sts: Figure
    difficulty_median: Figure
    difficulty_iqr: Figure
    discrimination_median: Figure
    discrimination_iqr: Figure


class Sides(TypedDict):
    test: str
    sides: list[ClusterSide]


class Followed(Sides):
    distribution: Distribution


class ClusterRecord(Sides):
    share: Real
    difficulty: tuple[Real, Real]
    discrimination: tuple[Real, Real]
    cells: list[GridCell]
    followed: list[Followed]


class Analyses(TypedDict):
    claims: list[PaperClaim]
    ks_tests: list[KSTest]
    pairs_not_tested: Count
    clusters: list[ClusterRecord]


def timing_row(test: SituationRecord) -> dict[str, Any]:
    """From a test's record. Training and scoring are means over the models that report them."""
    row: dict[str, Any] = {key: test[key] for key in _FACETS}
    row |= {"instances": test["instances"], "models": len(test["models"])}
    for step in ("training_seconds", "scoring_seconds"):
        known = [seconds for model in test["models"].values() if (seconds := model[step]) is not None]
        row[step] = fmean(known) if known else None
    return row | {"fit_seconds": test["irt"] and test["irt"]["diagnostics"]["seconds"]}
