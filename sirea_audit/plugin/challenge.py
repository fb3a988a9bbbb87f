"""`--sirea-challenge`: the audits run as usual, and their checks are then replayed on harmed models."""

import gc
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from sirea_audit.plugin.collection import AuditCollector
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.plugin.reporting import Reporter
from sirea_audit.runtime import calls, journal
from sirea_audit.runtime.garbage import collecting_seldom

if TYPE_CHECKING:
    from sirea_audit.challenge.result import ChallengeRecords
    from sirea_audit.report.finish import FinishedRun, RunInputs


class Challenger(Reporter):
    """Its report holds the challenge, and whatever did not pass before any harm was planted."""

    heading = "fairness challenge"
    shows_messages = True

    def __init__(self, options: PluginOptions, collector: AuditCollector, config: pytest.Config) -> None:
        super().__init__(options, collector)
        self._audit_calls: dict[int, tuple[object, calls.Call]] = {}
        self._passed: list[tuple[str, calls.Call, bool]] = []
        self._item: pytest.Item | None = None
        self._records: ChallengeRecords = {}
        # From now on, since an audit file may compute a result as it is imported.
        stack = ExitStack()
        stack.enter_context(calls.watching(self._record_call))
        stack.enter_context(collecting_seldom())
        config.add_cleanup(stack.close)

    def _record_call(self, call: calls.Call, result: object) -> None:
        if "models" in call.arguments:
            self._audit_calls[id(result)] = result, call
        elif self._item is not None and not _may_fail(self._item):
            self._passed.append((self._item.nodeid, call, journal.is_strict()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item = item

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, nextitem: pytest.Item | None, item: pytest.Item
    ) -> Generator[None, None, None]:
        """The last moment at which the session's fixtures, such as a model's server, are still alive."""
        try:
            if nextitem is None and not (item.session.shouldfail or item.session.shouldstop):
                self._challenge()
        finally:
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        """pytest ends with several full collections, which take a second once torch is loaded."""
        gc.freeze()

    def _challenge(self) -> None:
        from sirea_audit.challenge.policy import PassedRule
        from sirea_audit.challenge.run import challenge

        audits = {key: call for key, (_, call) in self._audit_calls.items()}
        passed = []
        for test, call, strict in self._passed:
            rule = call.arguments["self"]
            result = call.arguments["result"]
            for model in rule.models_in(result):
                passed.append(
                    PassedRule(test, replace(rule, model=model), result, audits.get(id(result)), strict)
                )
        with calls.watching(lambda call, result: None):
            self._records = challenge(passed)

    def _needs_a_report(self) -> bool:
        return True

    def _finish(self, inputs: "RunInputs") -> "FinishedRun":
        from sirea_audit.challenge.verdicts import challenge_inputs

        inputs = replace(inputs, command="pytest --sirea-challenge")
        return super()._finish(challenge_inputs(inputs, self._records))


def _may_fail(item: pytest.Item) -> bool:
    """A check that is expected to fail, or is waived, would stop no release."""
    marks = [*item.iter_markers("xfail"), *item.iter_markers("sirea_waiver")]
    return any(mark.args[:1] != (False,) and mark.kwargs.get("condition") is not False for mark in marks)
