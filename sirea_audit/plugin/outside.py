"""Checks that belong to no test, as when `conftest.py` or a test file makes one while it is imported."""

from contextlib import ExitStack

import pytest

from sirea_audit import privacy
from sirea_audit.plugin.controls import CheckLog
from sirea_audit.runtime import journal

_LOG = pytest.StashKey[CheckLog]()


def watch_the_run(config: pytest.Config) -> None:
    """From now until the run ends, record those checks, and the ids that its text must not show."""
    if _LOG not in config.stash:
        log = config.stash[_LOG] = CheckLog()
        stack = ExitStack()
        stack.enter_context(journal.listening(log.add))
        stack.enter_context(privacy.protecting())
        config.add_cleanup(stack.close)


def failures_outside_tests(config: pytest.Config) -> list[str]:
    """The messages of those that did not pass, and were no control."""
    return [check.message for check in config.stash[_LOG].take() if check.blocks]
