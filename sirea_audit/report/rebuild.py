"""A report from a stored `results.json`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sirea_audit.errors import InputError
from sirea_audit.report.decisions import stored_decisions
from sirea_audit.report.records.keys import Records
from sirea_audit.report.run import FORMAT, Run
from sirea_audit.report.upgrade import FIRST_KINDS, upgrade
from sirea_audit.report.write import render_files, results_text, write_files
from sirea_audit.runtime.files import parse, read_versioned_json
from sirea_audit.verdicts import worst_of

_REMEDY = "Give the results.json that a run wrote, unedited, or run the audit again."


def read_run(path: Path) -> tuple[Run, dict[str, Any]]:
    """The run, and the file's whole content, with any keys that this release does not know."""
    stored = read_versioned_json(path, what="results file", newest=FORMAT, remedy=_REMEDY)
    if not {"verdict", "checks"} & set(stored):
        raise InputError(f"{path}: this is another kind of file, not a sirea-audit results file. {_REMEDY}")
    fault = f"{path}: the results file is damaged"
    validated = partial(parse, fault=fault, remedy=_REMEDY)
    validated(stored.get("checks"), list[dict[str, Any]])
    validated(stored, Records)
    if "audits" not in stored and not stored.keys() >= {*FIRST_KINDS, "group_audits"}:
        raise InputError(f"{fault}: it does not list its audits. {_REMEDY}")
    stored = upgrade(stored)
    run: Run = validated(stored, Run)
    # A page must not announce a verdict that its checks do not give.
    if run.verdict != (given := worst_of(check.verdict for check in run.checks if check.role == "gate")):
        raise InputError(f"{fault}: its verdict is {run.verdict!r}, but its checks give {given!r}. {_REMEDY}")
    stored["decisions"] = stored_decisions(run)
    records: Any = {key: stored[key] for key in Records.__optional_keys__ if key in stored}
    return replace(run, records=records), stored


def rebuild_report(results: Path, directory: Path, *, export: bool = False) -> Run:
    """Write the report again, and return the run. `results` may be the folder that holds the file."""
    run, stored = read_run(results / "results.json" if results.is_dir() else results)
    write_files(render_files(run, export=export) | {"results.json": results_text(stored)}, directory)
    return run
