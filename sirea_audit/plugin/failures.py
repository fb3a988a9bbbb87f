"""The text of an audit's failure, for the terminal and for JUnit.

pytest's own shows each frame's arguments, which in an audit are tables of people.
"""

import traceback

import pytest

from sirea_audit import privacy
from sirea_audit.errors import InputError, ModelError

_PLUMBING = ("_pytest", "pluggy", "sirea_audit.plugin")


def failure_text(error: BaseException) -> str:
    """The message first, which is what a short summary shows, and then where it came from."""
    if not isinstance(error, InputError):
        return f"{''.join(traceback.format_exception_only(error))}\n{_frames(error)}{_causes(error)}"
    message = f"{type(error).__name__}: {error}"
    cause = error.__cause__
    while isinstance(cause, InputError):
        cause = cause.__cause__
    # Our own frames would not help to mend bad input. Those of a model that raised do.
    return f"{message}\n\n{_frames(cause)}" if cause and isinstance(error, ModelError) else message


def _causes(error: BaseException) -> str:
    """pytest raises a group when several fixtures fail as they end."""
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return "".join(f"\nCaused by {failure_text(cause)}" for cause in causes if cause is not None)


def _frames(error: BaseException) -> str:
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not {**frame.f_globals, **frame.f_locals}.get("__tracebackhide__")
        and not frame.f_globals.get("__name__", "").startswith(_PLUMBING)
    ]
    return "".join(traceback.StackSummary.extract(iter(frames)).format())


def hide_users(report: pytest.TestReport | pytest.CollectReport) -> None:
    """Mask a failed report's text, and whatever was printed on the way to it."""
    text = str(report.longrepr)
    masked, *printed = privacy.all_masked([text, *(content for _, content in report.sections)])
    if masked != text:
        report.longrepr = masked
    report.sections = [(title, content) for (title, _), content in zip(report.sections, printed, strict=True)]


def hide_users_in(error: BaseException | None) -> None:
    """For an error that pytest will print by itself."""
    while error is not None:
        masked = privacy.masked(str(error))
        if masked != str(error):
            error.args = (masked,)
        error = error.__cause__ or error.__context__
