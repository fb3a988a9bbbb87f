"""A report from a stored `results.json`."""

from pathlib import Path

from jinja2 import UndefinedError

from sirea_audit.drawing.blocks import Record
from sirea_audit.errors import InputError
from sirea_audit.gate.verdict import worst_of
from sirea_audit.report.format import FORMAT
from sirea_audit.report.write import render_files, write_files
from sirea_audit.runtime.files import read_versioned_json

_REMEDY = "Give the results.json that a run wrote, unedited, or run the audit again."
_ROLES = ("gate", "finding", "control")


def rebuild_report(results: Path, directory: Path, *, export: bool = False) -> Record:
    """Write the report again, and return the run. `results` may be the folder that holds the file."""
    path = results / "results.json" if results.is_dir() else results
    document = read_versioned_json(path, what="results file", newest=FORMAT, remedy=_REMEDY)
    if not {"verdict", "checks"} & set(document):
        raise InputError(f"{path}: this is another kind of file, not a sirea-audit results file. {_REMEDY}")
    # Drawing reads every value that the page depends on, so it is the test of the file's content.
    try:
        _require_consistent(document)
        files = render_files(document, export=export)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, UndefinedError) as error:
        why = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: the results file is damaged: {why[:200]}. {_REMEDY}") from error
    write_files(files, directory)
    return document


def _require_consistent(document: Record) -> None:
    """A page must not announce a verdict that its checks do not give."""
    for check in document["checks"]:
        if check["role"] not in _ROLES:
            raise ValueError(f"a check has the unknown role {check['role']!r}")
    given = worst_of(check["verdict"] for check in document["checks"] if check["role"] == "gate")
    if document["verdict"] != given:
        raise ValueError(f"its verdict is {document['verdict']!r}, but its checks give {given!r}")
