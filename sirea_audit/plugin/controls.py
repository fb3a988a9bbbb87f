"""Telling a control, a failure that `pytest.raises` took, from one that an `except` swallowed.

pytest has no hook for `raises`. But each `with pytest.raises(...)` that is open owns an `ExceptionInfo`,
which is empty until the block ends and then holds the exception that it accepted. So the empty ones are
noted as a check fails, and read again afterwards. A block that is missed leaves the check a gate, which
fails the run.
"""

import gc
from typing import Any

import pytest


def raised_by_a_check(error: BaseException | None) -> bool:
    return isinstance(error, AssertionError) and type(error).__module__.startswith("sirea_audit.")


class RaisesBlocks:
    """The `pytest.raises` blocks that were open as checks failed, each with the last such check's number."""

    def __init__(self) -> None:
        self._last_failure: dict[int, tuple[pytest.ExceptionInfo[Any], int]] = {}

    def note_failure(self, number: int) -> None:
        # An instance refers to its class.
        for candidate in gc.get_referrers(pytest.ExceptionInfo):
            if isinstance(candidate, pytest.ExceptionInfo) and _accepted_error(candidate) is None:
                self._last_failure[id(candidate)] = candidate, number

    def controls(self) -> set[int]:
        """The numbers of the checks whose failure a block accepted."""
        blocks = self._last_failure.values()
        return {number for block, number in blocks if raised_by_a_check(_accepted_error(block))}


def _accepted_error(block: pytest.ExceptionInfo[BaseException]) -> BaseException | None:
    try:
        return block.value
    except (AssertionError, TypeError):  # It is still empty. Under `python -O` that is a TypeError.
        return None
