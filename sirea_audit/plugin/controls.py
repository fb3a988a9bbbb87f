"""Telling a control, a failure that `pytest.raises` took, from one that an `except` swallowed.

pytest has no hook for `raises`, and to every hook both tests simply pass. The source cannot tell either,
since the block may come as a parameter, or not match. But each `with pytest.raises(...)` that is open owns an
`ExceptionInfo`, which is empty until the block ends and then holds the exception that it accepted. So the
empty ones are noted as a check fails, and read again afterwards. A block that is missed leaves the check a
gate, which fails the run.
"""

import gc
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from sirea_audit.errors import CheckNotPassed

if TYPE_CHECKING:
    from sirea_audit.rules.check import Check


class CheckLog:
    """Checks as they are made, and the `pytest.raises` blocks that were open as any of them failed."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        self._blocks: list[pytest.ExceptionInfo[Any]] = []

    def add(self, check: "Check") -> None:
        self.checks.append(check)
        if check.blocks:
            # An instance refers to its class.
            self._blocks += [
                referrer
                for referrer in gc.get_referrers(pytest.ExceptionInfo)
                if isinstance(referrer, pytest.ExceptionInfo) and _accepted_error(referrer) is None
            ]

    def take(self) -> list["Check"]:
        """The checks since the last call. Those whose failure a block accepted are controls."""
        errors = [_accepted_error(block) for block in self._blocks]
        provoked = {key for error in errors if isinstance(error, CheckNotPassed) for key in error.checks}
        checks = [replace(check, role="control") if id(check) in provoked else check for check in self.checks]
        self.checks = []
        self._blocks = []
        return checks


def _accepted_error(block: pytest.ExceptionInfo[BaseException]) -> BaseException | None:
    try:
        return block.value
    except (AssertionError, TypeError):  # It is still empty. Under `python -O` that is a TypeError.
        return None
