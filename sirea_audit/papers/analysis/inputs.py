"""Checking what the analyses are given."""

from collections.abc import Iterable

from sirea_audit.errors import InputError
from sirea_audit.situation.result import SituationResult


def require_results(results: Iterable[SituationResult]) -> list[SituationResult]:
    found = list(results) if isinstance(results, Iterable) else [results]
    if not found or not all(isinstance(result, SituationResult) for result in found):
        raise InputError("this analysis takes one or more results of situation_test. Pass them in a list.")
    return found
