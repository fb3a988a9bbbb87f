"""The error types. Every message says where the fault is, why, and what to do."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """A file, an argument or the environment is wrong, so nothing could be measured."""


class ModelError(InputError):
    """A model under audit raised, timed out, or returned something that is not a prediction."""


def examples(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, quoted, for use in a message."""
    first = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")
