"""`sirea-audit repair`: mend one model of a policy, and check it on users whom the fit never saw."""

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Annotated

from sirea_audit.cli.common import finish, policy_values
from sirea_audit.cli.options import Output, PolicyPath, limit, option
from sirea_audit.errors import InputError, examples

if TYPE_CHECKING:
    from sirea_audit.policy.file import PolicyRule
    from sirea_audit.policy.loading import Policy
    from sirea_audit.repairs import RepairResult
    from sirea_audit.rules.check import Check


def repair(
    policy: PolicyPath,
    *,
    model: Annotated[str, option("The policy's model to repair.", "NAME")],
    output: Output,
    reads: Annotated[
        list[str] | None, option("An attribute that the repaired model may read; repeatable.", "COLUMN")
    ] = None,
    max_loss: Annotated[
        float | None, limit("The fraction of its metric that any group may lose. The default is 0.2.")
    ] = None,
) -> None:
    """Lift what a model shows too little. Write repair.json, the repaired lists.csv and a report."""
    from sirea_audit import repairs
    from sirea_audit.policy.file import at
    from sirea_audit.policy.loading import Policy
    from sirea_audit.repairs.result import is_lifted
    from sirea_audit.repairs.run import MAX_LOSS

    loaded = Policy.load(policy)
    names = loaded.file.models
    if model not in names:
        raise InputError(
            f"{loaded.place}: there is no model {model!r}. Its models: {examples(names, 10) or 'none'}."
        )
    output.refuse_to_replace(policy_values(loaded), "repair.json", "lists.csv")
    written = [rule for rule in loaded.rules if model in rule.models_among(names)]
    of_lists = [rule for rule in written if not rule.situation]
    if not of_lists:
        raise InputError(
            f"{loaded.place}: no rule covers the lists of {model!r}, so there is nothing to repair."
        )
    # An inherited rule may have an audit of its own. The lifts are fitted on one, and the rest only checked.
    audit = max(of_lists, key=lambda rule: is_lifted(rule.rule)).audit
    fitted = [rule for rule in of_lists if rule.audit == audit]
    references = {rule.rule.against for rule in fitted if rule.rule.baseline is None}
    subject, others = loaded.model(model), {name: loaded.model(name) for name in names if name in references}
    with at(loaded.place):
        mended = repairs.repair(
            subject,
            loaded.data,
            rules=[rule.rule for rule in fitted],
            reads=reads or (),
            max_loss=MAX_LOSS if max_loss is None else max_loss,
            name=model,
            others=others,
            strict=loaded.file.strict,
            **audit,
        )

    checks = []
    for rule in written:
        if rule in fitted:
            check = replace(mended.checks[fitted.index(rule)], subject=mended)
        else:
            check = _checked_apart(loaded, rule, mended)
        if rule.waiver is not None:
            check = rule.waiver.applied(check, date.today())
        checks.append(replace(check, test=f"{loaded.place}::{loaded.name_of(rule)}"))
    for check in mended.checks[len(fitted) :]:
        checks.append(replace(check, subject=mended, test=f"{loaded.place}::max-loss"))
    files = {"repair.json": mended.repair.to_json(), "lists.csv": mended.lists().to_csv(index=False)}
    finish("repair", checks, output.options(), extra_files=files)


def _checked_apart(policy: "Policy", written: "PolicyRule", mended: "RepairResult") -> "Check":
    """A rule that has an audit or a situation test of its own, on the held-out users."""
    from sirea_audit.repairs.result import REPAIRED, for_repaired
    from sirea_audit.repairs.run import NOT_FOR_REPAIRS
    from sirea_audit.situation import TopN

    holdout, held_out = mended.holdout, replace(policy)
    held_out.data = holdout.data
    rule, models = for_repaired(written.rule, holdout.name), {REPAIRED: mended.model}
    if rule.against is not None and rule.baseline is None:
        models[rule.against] = policy.model(rule.against)
    if not written.situation:
        arguments = {key: value for key, value in written.audit.items() if key not in NOT_FOR_REPAIRS}
        result = held_out.group_audit(arguments, models)
    else:
        if not isinstance(written.situation["task"], TopN):
            # A repair changes lists, and leaves the predictions of ratings and clicks as they were.
            models[REPAIRED] = holdout.models[holdout.name]
        result = held_out.situation_test(written, models)
    return rule.evaluate(result, strict=holdout.strict)[0]
