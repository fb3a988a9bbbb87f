"""Checking what the analyses are given."""

from collections.abc import Iterable

from sirea_audit.errors import InputError
from sirea_audit.irt import IRTFit
from sirea_audit.situation.result import SituationResult


def require_results(results: Iterable[SituationResult]) -> list[SituationResult]:
    found = list(results) if isinstance(results, Iterable) else [results]
    if not found or not all(isinstance(result, SituationResult) for result in found):
        raise InputError("this analysis takes one or more results of situation_test. Pass them in a list.")
    return found


def require_fit(result: SituationResult | IRTFit) -> IRTFit:
    if isinstance(result, IRTFit):
        return result
    if not isinstance(result, SituationResult):
        raise InputError(f"got a {type(result).__name__}. Pass the result of situation_test or fit_irt.")
    if result.fit is None:
        raise InputError(
            f"the test {result.anchor} fitted no curves, so its instances have no parameters. Run it "
            "without `calibration`, on at least one model that the flip changes."
        )
    return result.fit
