"""`sirea-audit run`: a policy file, without pytest."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import EXIT_CODES, policy_values, report_run, run_inputs
from sirea_audit.cli.gate import Recording
from sirea_audit.cli.options import Cache, FitOptions, Output, PolicyPath, gating
from sirea_audit.runtime import calls
from sirea_audit.verdicts import worst_of


def run(
    policy: PolicyPath,
    *,
    output: Output,
    challenge: Annotated[
        bool, gating("Then plant known harms, and report which the rules catch.", flag="--challenge")
    ] = False,
    baseline: Annotated[Path | None, gating("The baseline that the report refers to.", "FILE")] = None,
    recording: Recording,
    fitting: FitOptions,
    cache: Cache = None,
) -> None:
    """Check the rules of a policy file, as pytest would."""
    from sirea_audit.challenge.policy import PassedRule
    from sirea_audit.challenge.run import challenge as plant_harms
    from sirea_audit.challenge.verdicts import challenge_inputs
    from sirea_audit.policy.file import at
    from sirea_audit.policy.loading import Policy

    loaded = Policy.load(policy, cache=cache, device=fitting.device, scheduler=fitting.scheduler)
    output.refuse_to_replace(policy_values(loaded))
    strict = recording.strict or loaded.file.strict
    audits: dict[object, calls.Call] = {}
    checks, passed = [], []
    for written in loaded.rules:
        with calls.watching(lambda call, result: audits.update({result: call})):
            result = loaded.result(written)
        test = f"{loaded.place}::{loaded.name_of(written)}"
        for rule in loaded.by_model(written):
            with at(written.place):
                [check] = rule.evaluate(result, strict=strict)
            if written.waiver is not None:
                check = written.waiver.applied(check, date.today())
            elif check.verdict == "pass":
                passed.append(PassedRule(test, rule, result, audits.get(result), strict))
            checks.append(replace(check, test=test))
    options = output.options(recording, fitting, baseline=baseline, strict=strict)
    inputs = run_inputs("run", checks, options, policies=[loaded.file.path, *loaded.parents])
    verdict = report_run(inputs)
    if challenge:
        options = replace(
            options, report=output.out / "challenge", save_baseline=None, history=None, verbose=True
        )
        inputs = replace(inputs, options=options, command="sirea-audit run --challenge")
        print()
        of_challenge = report_run(challenge_inputs(inputs, plant_harms(passed)))
        verdict = worst_of(one for one in (verdict, of_challenge) if one != "measured")
    raise typer.Exit(EXIT_CODES[verdict])
