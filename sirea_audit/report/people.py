"""Rows about one person. They help to mend a failure, and a run that has none to mend stores none."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sirea_audit.report.run import Run
from sirea_audit.runtime.text import PSEUDONYM


def without_needless_people(run: Run) -> Run:
    """The run with such rows only in the audits where a check blocks it.

    They are known by what they hold, whichever measure made them: in a record a `user_id`, and in a check's
    message a pseudonym.
    """
    failing = {check.anchor for check in run.checks if check.blocks}
    checks = tuple(
        check
        if check.blocks
        else replace(check, rows=tuple(row for row in check.rows if not PSEUDONYM.search(row.text)))
        for check in run.checks
    )
    return replace(run, checks=checks, records=_without_people(run.records, failing))


def _without_people(content: Any, failing: Collection[str | None]) -> Any:
    if isinstance(content, dict):
        anchor = content.get("anchor")
        if isinstance(anchor, str) and anchor in failing:
            return content
        return {key: _without_people(value, failing) for key, value in content.items()}
    if isinstance(content, list) and content and isinstance(content[0], dict):
        return [_without_people(row, failing) for row in content if "user_id" not in row]
    return content
