"""The way that a command's run ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import printable

if TYPE_CHECKING:
    from sirea_audit.policy.loading import Policy
    from sirea_audit.report.finish import RunInputs
    from sirea_audit.rules.check import Check
    from sirea_audit.verdicts import RunVerdict

EXIT_CODES = {"pass": 0, "measured": 0, "fail": 1, "error": 2, "inconclusive": 3}


def finish(
    command: str, checks: Sequence["Check"], options: RunOptions, *results: object, **more: Any
) -> NoReturn:
    """Write the report, print its summary, and exit with the verdict's code."""
    raise typer.Exit(EXIT_CODES[report_run(run_inputs(command, checks, options, *results, **more))])


def run_inputs(
    command: str, checks: Sequence["Check"], options: RunOptions, *results: object, **more: Any
) -> "RunInputs":
    """It reports the `results`, and those that were checked. `more` are further fields of `RunInputs`."""
    from sirea_audit.report.finish import RunInputs
    from sirea_audit.report.parts import to_part

    by_id = {id(result): result for result in (*results, *(check.subject for check in checks))}
    parts = {
        key: to_part(
            result,
            show_ids=options.show_ids,
            for_baseline=bool(options.save_baseline),
            is_compared=options.is_compared,
        )
        for key, result in by_id.items()
    }
    recorded = [
        replace(
            check.with_ids() if options.show_ids else check,
            id=f"check-{number}",
            anchor=parts[id(check.subject)].identity,
        )
        for number, check in enumerate(checks, start=1)
    ]
    return RunInputs(options, f"sirea-audit {command}", list(parts.values()), recorded, **more)


def policy_values(policy: "Policy") -> list[object]:
    """The values among which are the paths of a policy's data and saved lists."""
    return [*policy.file.data.values(), *(entry.get("path") for entry in policy.file.models.values())]


def report_run(inputs: "RunInputs") -> "RunVerdict":
    from sirea_audit.report.finish import finish_run

    finished = finish_run(inputs)
    print(finished.summary(messages=True, verbose=inputs.options.verbose))
    for notice in finished.notices:
        print(printable(notice.text))
    return finished.run.verdict
