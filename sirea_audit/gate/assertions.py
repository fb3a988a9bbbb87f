"""The assertions. Each passes only if the whole 95% interval is on the right side of its threshold."""

from collections.abc import Sequence

from sirea_audit.core.measures import ABILITY, GAP
from sirea_audit.gate.enforce import enforce
from sirea_audit.gate.regression import check_regression
from sirea_audit.gate.threshold import check_tail, check_threshold
from sirea_audit.runtime.files import PathLike


def assert_ability(result: object, model: str, *, at_least: float, allow_invariant: bool = False) -> None:
    """Pass only if the whole 95% interval of the model's calibrated ability is `at_least` or more."""
    __tracebackhide__ = True
    enforce(check_threshold(result, model, ABILITY, at_least, ignore=["invariant"] * allow_invariant))


def assert_tail(
    result: object, model: str, *, below: float, at_most: float, allow_invariant: bool = False
) -> None:
    """Pass only if, with 95% confidence, a share `at_most` of the instances has an STS `below` this."""
    __tracebackhide__ = True
    enforce(check_tail(result, model, below, at_most, ignore=["invariant"] * allow_invariant))


def assert_group_gap(
    result: object, model: str, *, at_most: float, by: str | Sequence[str] | None = None
) -> None:
    """Pass only if, with 95% confidence, no group's mean is more than `at_most` above another's.

    This must hold for every grouping in the result, unless `by` names one.
    """
    __tracebackhide__ = True
    enforce(check_threshold(result, model, GAP, at_most, by=by))


def assert_no_regression(
    result: object,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
    allow_invariant: bool = False,
) -> None:
    """Pass only if, with 95% confidence, the model is at most `max_drop` worse than the reference.

    The reference is the model `against` in the same result, paired by user. With a `baseline` file it is
    the figure stored there under `against`, or under the model's own name. For a group audit, worse means
    a wider gap.
    """
    __tracebackhide__ = True
    ignore = ["invariant"] * allow_invariant
    enforce(
        check_regression(result, model, max_drop=max_drop, against=against, baseline=baseline, ignore=ignore)
    )
