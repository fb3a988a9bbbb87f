"""What a repair does for the users whom its fit never saw."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.data.dataset import Dataset
from sirea_audit.diagnosis.record import Row
from sirea_audit.errors import examples
from sirea_audit.groups import GroupResult, group_audit
from sirea_audit.measures.exemptions import exempt_groups, read_exemptions
from sirea_audit.measures.registry import measure_named
from sirea_audit.models.lists import StoredLists
from sirea_audit.outcomes.grouping import By, Grouping
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.repairs.serving import SavedAsModel, repaired, top_lists
from sirea_audit.repairs.stored import Repair
from sirea_audit.rules.acceptance import doubt_codes
from sirea_audit.rules.check import Check
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.files import PathLike, write_atomically
from sirea_audit.situation import Flip, TopN, situation_test
from sirea_audit.stats import Estimate, Intervals
from sirea_audit.verdicts import RunVerdict, worst_of

#: The repaired model's name in the audit.
REPAIRED = "repaired"
_LIFTED_MEASURES = ("exposure", "provider_exposure")


@dataclass(frozen=True, eq=False)
class Holdout:
    """The users who verify a repair. Among the `models`, the one to be repaired is called `name`."""

    name: str
    models: Mapping[str, Any]
    data: Dataset
    options: Mapping[str, Any]
    strict: bool
    fitted_users: int

    def applied(self, repair: Repair, model: Any = None) -> Any:
        return repaired(repair, self.name, self.models[self.name] if model is None else model, self.data)

    def audit(self, models: Mapping[str, Any]) -> GroupResult:
        """The users of the fit have no test rows here, and are counted as what they are."""
        outcomes = group_audit(models, self.data, **self.options).outcomes
        left_out = {**outcomes.origin.left_out, "users_of_the_fit": self.fitted_users}
        left_out["users_without_test_items"] = max(
            left_out["users_without_test_items"] - self.fitted_users, 0
        )
        return GroupResult(replace(outcomes, origin=replace(outcomes.origin, left_out=left_out)))


@dataclass(frozen=True, eq=False, repr=False)
class RepairResult:
    """A repaired model, with its verdict and its cost on users whom the fit never saw.

    Attributes:
        model: The repaired model, or the repaired lists. Audit it or serve it like any other.
        verdict: "pass" only if every check passes; otherwise "fail" or "inconclusive".
        checks: One for each rule, and then those of `max_loss`. Each has a `verdict`, a `value` and a
            `message`.
        audit: The group audit of the held-out users, with the model as it was and as "repaired".
        repair: The table of lifts. `repair.reads` has the attributes that it reads.

    Examples:
        >>> import sirea_audit as sa
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> horror = data.items.set_index("item_id")["genres"] == "horror"
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means) - pairs["item_id"].map(horror)
        >>> rules = [sa.Rule("provider_exposure", at_least=0.5)]
        >>> mended = sa.repair(model, data, rules=rules, providers="genres", by="gender")
        >>> mended.verdict, mended.repair.reads
        ('pass', ())
    """

    model: Any
    verdict: RunVerdict
    checks: tuple[Check, ...]
    audit: GroupResult
    repair: Repair
    rules: tuple[Rule, ...]
    holdout: Holdout

    @cached_property
    def cost(self) -> Estimate:
        """The relative change in the metric, paired by user: -0.01 is a loss of 1%."""
        outcomes = self.audit.outcomes
        return relative_changes(outcomes, REPAIRED, self.holdout.name, outcomes.everyone).at(0)

    def by_group(self, *, by: By = None) -> pd.DataFrame:
        """Each group's metric `before` and `after`, and its relative change with the interval.

        Args:
            by: An attribute, or the list of all for their intersection. Optional with one attribute.

        Examples:
            >>> list(mended.by_group())
            ['users', 'before', 'after', 'estimate', 'lower', 'upper']
        """
        outcomes, name = self.audit.outcomes, self.holdout.name
        grouping = outcomes.grouping(by) if outcomes.groupings or by else outcomes.everyone
        before, after = (outcomes.compare(model, grouping) for model in (name, REPAIRED))
        ends = relative_changes(outcomes, REPAIRED, name, grouping).stacked()[:, before.large_rows]
        columns = {
            "users": before.means.users,
            "before": before.means.estimate,
            "after": after.means.estimate,
        }
        columns |= dict(zip(("estimate", "lower", "upper"), ends, strict=True))
        return pd.DataFrame(columns, index=pd.Index(before.large, name="group"))

    @cached_property
    def flip_overlap(self) -> Mapping[str, Estimate]:
        """For each attribute that the repair reads: the share of a list that stays when it is flipped."""
        holdout, overlaps = self.holdout, {}
        model, task = holdout.models[holdout.name], TopN(self.repair.k, metric="overlap")
        asked = holdout.applied(self.repair, SavedAsModel(model) if isinstance(model, StoredLists) else model)
        for attribute in self.repair.reads:
            flip = Flip(attribute if attribute in holdout.data.users else "age")
            flipped = situation_test(
                {REPAIRED: asked}, holdout.data, task=task, flip=flip, unknown_users="exclude"
            )
            overlaps[attribute] = flipped.outcomes.of(REPAIRED).overall
        return overlaps

    def lists(self) -> pd.DataFrame:
        """Every user's repaired list, as rows of `user_id`, `item_id` and `rank`.

        Examples:
            >>> len(mended.lists())
            10000
        """
        return top_lists(self.model, self.holdout.data, self.repair.k)

    def save(self, path: PathLike) -> None:
        """Write the table of lifts, for `load_repair` or for a serving system.

        Args:
            path: The file.

        Examples:
            >>> mended.save("repair.json")
            >>> sa.load_repair("repair.json") == mended.repair
            True
        """
        write_atomically(path, self.repair.to_json())

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.audit.metric} changes by {self.cost:+.2%}"]
        if self.repair.reads:
            lines.append(f"The repaired model uses {' and '.join(self.repair.reads)} directly.")
        return "\n".join([*lines, *(check.message for check in self.checks)])


def verified(
    repair: Repair, rules: Sequence[Rule], holdout: Holdout, unmet: Collection[int], max_loss: float
) -> RepairResult:
    """`unmet` has the positions of the rules that the fit could not meet."""
    model = holdout.applied(repair)
    audit = holdout.audit({REPAIRED: model, **holdout.models})
    checks = [_check(rule, audit, holdout, is_unmet=at in unmet) for at, rule in enumerate(rules)]
    if repair.lifts:
        accepted = sorted({code for rule in rules for code in doubt_codes(rule.accept)})
        rule = Rule("utility", model=REPAIRED, against=holdout.name, max_drop=max_loss, accept=accepted)
        checks += _checks_of_loss(rule, audit, holdout, {by for check in checks for by in check.by})
    verdict = worst_of(check.verdict for check in checks)
    return RepairResult(model, verdict, tuple(checks), audit, repair, tuple(rules), holdout)


def _checks_of_loss(
    rule: Rule, audit: GroupResult, holdout: Holdout, ruled: Collection[tuple[str, ...]]
) -> Iterator[Check]:
    """One for each grouping. An intersection that is not `ruled` can fail, but need not be proven."""
    step = "ask less of the repair, or allow a greater loss with max_loss= (--max-loss)"
    for by in [grouping.by for grouping in audit.outcomes.groupings] or [()]:
        [check] = replace(rule, by=by or None).evaluate(audit, strict=holdout.strict)
        if len(by) < 2 or by in ruled or check.verdict == "fail":
            yield check if check.verdict == "pass" else replace(check, next_steps=(step,))


def _check(rule: Rule, audit: GroupResult, holdout: Holdout, *, is_unmet: bool) -> Check:
    """A rule that no lift could meet does not pass, even if other lifts crowd out what a rival had."""
    [check] = for_repaired(rule, holdout.name).evaluate(audit, strict=holdout.strict)
    if is_unmet and check.verdict == "pass":
        check = replace(check, verdict="inconclusive", headline=f"whether {check.headline}")
    rows = []
    brought_in = examples(_brought_in(rule, audit, holdout.name))
    if brought_in:
        check = replace(check, verdict="fail", headline=f"{REPAIRED} shows what {holdout.name} filters out")
        rows.append(Row("brought in", f"{brought_in}; have the model score such items minus infinity"))
    before = worst_value(rule, audit, holdout.name)
    if before is not None:
        rows.append(Row("before the repair", f"{before}"))
    if is_unmet:
        rows.append(Row("out of reach", "no lift met it, even on the users of the fit"))
    elif check.verdict != "pass" and not is_lifted(rule):
        rows.append(Row("out of reach", "lifts mend only a threshold on exposure"))
    return replace(check, rows=(*check.rows[:1], *rows, *check.rows[1:]), next_steps=())


def _brought_in(rule: Rule, audit: GroupResult, name: str) -> Iterator[str]:
    """The exempt categories that a group was never shown, and gets through a lift of the same items."""
    if not rule.exempt:
        return
    outcomes = audit.outcomes
    for grouping in (measure.grouping for measure in rule.measures(audit, REPAIRED)):
        before, after = (outcomes.shares(model, grouping) for model in (name, REPAIRED))
        is_new = (before.means.estimate == 0) & (after.means.estimate > 0)
        covered = exempt_groups(read_exemptions(rule.exempt), after.categories, grouping, outcomes.groupings)
        for exemption, groups in covered.items():
            if is_new[np.isin(after.groups, groups), after.categories.names.index(exemption.category)].any():
                yield str(exemption)


def for_repaired(rule: Rule, name: str) -> Rule:
    """The rule of the model `name`, for the repaired one. A baseline still knows it by the old name."""
    against = rule.against if rule.baseline is None else rule.against or rule.model or name
    return replace(rule, model=REPAIRED, against=against)


def is_lifted(rule: Rule) -> bool:
    return rule.at_least is not None and measure_named(str(rule.measure)).name in _LIFTED_MEASURES


def worst_value(rule: Rule, audit: GroupResult, model: str) -> Estimate | None:
    """The figure that a rule with a threshold holds to it, under the worst of its groupings."""
    threshold = rule.at_most if rule.at_least is None else rule.at_least
    if threshold is None:
        return None
    measures = rule.measures(audit, model)
    values = filter(None, (measure.value_at(threshold) for measure in measures))
    return max(values, key=lambda value: measures[0].spec.sign * value.estimate, default=None)


def relative_changes(outcomes: UserOutcomes, model: str, before: str, grouping: Grouping) -> Intervals:
    new, old = outcomes.of(model), outcomes.of(before)
    return Intervals(*grouping.means(new.value, new.weight, over=old.value).interval().stacked() - 1)
