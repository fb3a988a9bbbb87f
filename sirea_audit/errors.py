"""The error types. Every message says where the fault is, why, and what to do."""

from collections.abc import Iterable
from itertools import islice
from numbers import Integral

from sirea_audit.privacy import protect_ids


class InputError(ValueError):
    """A file, an argument or the environment is wrong, so nothing could be measured.

    Examples:
        >>> from sirea_audit import Rating
        >>> Rating(scale=(5, 1))
        Traceback (most recent call last):
        sirea_audit.errors.InputError: the rating scale is (5, 1). Give its two ends, like (1, 5).
    """


class ModelError(InputError):
    """A model under audit raised, timed out, or returned something that is not a prediction.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> group_audit({"broken": lambda pairs: pairs["postcode"]}, example_dataset(), by="gender")
        Traceback (most recent call last):
        sirea_audit.errors.ModelError: ...'broken'...KeyError...
    """


class CheckNotPassed(AssertionError):
    """What `AuditFailed` and `AuditInconclusive` have in common."""

    #: The `id()` of each recorded check that it was raised for.
    checks: frozenset[int] = frozenset()


def user_examples(ids: Iterable[object], limit: int = 3) -> str:
    """`examples` of what may be users' ids, which a run's outputs then hide."""
    first = list(islice(ids, limit + 1))
    protect_ids(first)
    return examples(first, limit)


def examples(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, quoted, for use in a message."""
    first = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return int(value)
