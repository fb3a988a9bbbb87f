"""The way that a command's run ends."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, NoReturn

import typer

from sirea_audit.cli.options import Output
from sirea_audit.runtime.files import Content
from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import printable

if TYPE_CHECKING:
    from sirea_audit.report.finish import RunInputs
    from sirea_audit.rules.check import Check
    from sirea_audit.verdicts import RunVerdict

EXIT_CODES = {"pass": 0, "measured": 0, "fail": 1, "error": 2, "inconclusive": 3}


def finish(
    command: str,
    result: object,
    checks: Sequence["Check"],
    output: Output,
    *bundles: object,
    files: Mapping[str, Content] | None = None,
) -> NoReturn:
    """End the run under the options in the bundles, print its summary, and exit with the verdict's code."""
    inputs = run_inputs(command, [result], checks, output, *bundles)
    raise typer.Exit(EXIT_CODES[report_run(replace(inputs, extra_files=files or {}))])


def run_inputs(
    command: str, results: Sequence[object], checks: Sequence["Check"], output: Output, *bundles: object
) -> "RunInputs":
    from sirea_audit.report.finish import RunInputs
    from sirea_audit.report.parts import to_part

    given = {key: value for bundle in (output, *bundles) for key, value in vars(bundle).items()}
    options = RunOptions(
        report=output.out, **{f.name: given[f.name] for f in fields(RunOptions) if f.name in given}
    )
    parts = {
        id(result): to_part(
            result,
            show_ids=options.show_ids,
            for_baseline=bool(options.save_baseline),
            is_compared=options.is_compared,
        )
        for result in results
    }
    recorded = [
        replace(
            check.with_ids() if options.show_ids else check,
            id=f"check-{number}",
            anchor=parts[id(check.subject)].identity,
        )
        for number, check in enumerate(checks, start=1)
    ]
    return RunInputs(options, f"sirea-audit {command}", list(parts.values()), recorded)


def report_run(inputs: "RunInputs") -> "RunVerdict":
    from sirea_audit.report.finish import finish_run

    finished = finish_run(inputs)
    print(finished.summary(messages=True, verbose=inputs.options.verbose))
    for notice in finished.notices:
        print(printable(notice.text))
    return finished.run.verdict
