"""Attaching each audit's results and checks to its test report, in whichever process runs it."""

import hashlib
import json
import os
import re
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

from sirea_audit.errors import InputError
from sirea_audit.plugin.options import Options
from sirea_audit.runtime import journal, progress
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.runtime.text import printable, short_path

if TYPE_CHECKING:
    from sirea_audit.core.check import Check
    from sirea_audit.core.verdict import Verdict
    from sirea_audit.report.parts import Part

_QUOTED_USERS = re.compile(r"""(\busers?(?: ids?)?:? )(?:(?:'[^']*'|"[^"]*")(?:, (?=['"]))?)+""")


def _is_audit(item: pytest.Item) -> bool:
    return "sirea" in getattr(item, "fixturenames", ())


def _check_id(name: str) -> str:
    return "check-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]


def fault(name: str, verdict: "Verdict", message: str) -> "Check":
    """A check that no assertion made: an error, or some other failure of an audit."""
    from sirea_audit.core.check import Check

    return Check(name, verdict, message, id=_check_id(name))


class Recorder:
    """Everything travels as JSON text, which pytest-xdist can carry whatever the results hold."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._identities: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._parts: list[Part] = []
        self._checks: list[Check] = []
        self._test, self._made = "", 0
        self._positions: dict[str, int] = {}

    def add_result(self, result: object) -> str:
        from sirea_audit.report.parts import to_part

        hashable = type(result).__hash__ is object.__hash__ and hasattr(result, "__weakref__")
        if hashable and result in self._identities:
            return self._identities[result]
        part = to_part(result, show_ids=self.options.show_ids)
        self._parts.append(part)
        if hashable:
            self._identities[result] = part.identity
        return part.identity

    def _add_check(self, check: "Check") -> str:
        from sirea_audit.core.kinds import audit_of
        from sirea_audit.report.parts import asked_part

        self._made += 1
        identity = _check_id(f"{self._test} {self._made}")
        part = None if check.subject is None else self.add_result(check.subject)
        if part is not None and audit_of(check.subject).asked:
            self._parts.append(asked_part(check.subject, part))
        self._checks.append(
            replace(check.with_ids() if self.options.show_ids else check, id=identity, anchor=part)
        )
        return f"{short_path(self.options.report / 'index.html')}#{identity}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._positions = {item.nodeid: at for at, item in enumerate(session.items) if _is_audit(item)}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with ExitStack() as stack:
            if _is_audit(item) or self._identities:
                self._test, self._made = item.nodeid, 0
                strict = self.options.strict or item.get_closest_marker("sirea_strict") is not None
                stack.enter_context(journal.listening(self._add_check, strict=strict))
                if not hasattr(item.config, "workerinput") and os.isatty(2):
                    # Capture is off between tests, so this copy still leads to the terminal.
                    terminal = stack.enter_context(open(os.dup(2), "w", encoding="utf-8"))  # noqa: PTH123
                    stack.callback(progress.terminal.reset, progress.terminal.set(terminal))
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not (_is_audit(item) or self._parts or self._checks):
            return report
        parts, checks, self._parts, self._checks = self._parts, self._checks, [], []
        error = call.excinfo.value if call.excinfo else None
        expected = getattr(report, "wasxfail", None) if report.skipped else None
        skipped = None
        if report.skipped and expected is None:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            skipped = {"name": item.nodeid, "reason": reason.removeprefix("Skipped: ")}
        elif not report.passed and not (checks and _raised_by_a_check(error)):
            checks.append(self._failure(item, report, error))
        for at, check in enumerate(checks):
            if check.verdict != "pass" and expected is not None:
                check = replace(check, role="finding", reason=expected)
            elif check.verdict != "pass" and not report.failed:
                check = replace(check, role="control")
            checks[at] = replace(check, test=item.nodeid)
            figures = {
                "check": check.name,
                "verdict": check.verdict,
                **(check.value.to_dict() if check.value else {}),
            }
            item.user_properties += [(f"sirea {key}", figure) for key, figure in figures.items()]
        if isinstance(error, InputError) and report.failed and not item.config.option.fulltrace:
            report.longrepr = _without_traceback(error)
        payload = {"position": self._positions.get(item.nodeid, len(self._positions)), "skipped": skipped}
        report.__dict__["sirea"] = json.dumps(to_jsonable(payload | {"parts": parts, "checks": checks}))
        report.user_properties = list(item.user_properties)
        return report

    def _failure(self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> "Check":
        if error is None:
            return fault(
                item.nodeid, "fail", f"an expected failure now passes; remove its mark: {report.longrepr}"
            )
        failed = isinstance(error, AssertionError | pytest.fail.Exception)
        message = (
            str(error) if failed or isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        )
        if not self.options.show_ids:
            message = _QUOTED_USERS.sub(r"\1(see the test log)", message)
        return fault(item.nodeid, "fail" if failed else "error", message[:2000])


def _raised_by_a_check(error: BaseException | None) -> bool:
    return type(error).__module__ == "sirea_audit.gate.enforce"


def _without_traceback(error: InputError) -> str:
    """The message, and the traceback of the user's own code where that was the cause."""
    import traceback

    cause = error.__cause__
    while isinstance(cause, InputError):
        cause = cause.__cause__
    message = f"{type(error).__name__}: {error}"
    if cause is None or f"raised {type(cause).__name__}" not in message:
        return printable(message)
    frames = traceback.extract_tb(cause.__traceback__)[1:]
    return printable(f"{message}\n\n{''.join(traceback.format_list(frames))}")
