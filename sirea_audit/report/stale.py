"""A run that broke before its ending must not leave an earlier run's report to speak for it."""

from contextlib import suppress
from pathlib import Path

from sirea_audit.errors import InputError


def stamp(directory: Path) -> tuple[int, int] | None:
    """Tells one report in the folder from the next; `None` if it holds none."""
    try:
        status = (directory / "results.json").stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def replace_with_error(directory: Path, command: str, message: str) -> None:
    """A file that only has the name of a run's results, as saved lists may, is left alone."""
    try:
        if b'"verdict"' not in (directory / "results.json").read_bytes():
            return
    except OSError:
        return
    from sirea_audit.report.document import assemble
    from sirea_audit.report.write import write_report
    from sirea_audit.rules.check import Check

    error = Check("the whole run", "error", message[:2000], id="check-the-whole-run")
    with suppress(InputError):
        write_report(assemble([], [error], settings={"command": command}), directory)
