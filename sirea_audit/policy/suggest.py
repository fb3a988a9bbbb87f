"""Choosing the rules that fit the live model and this much data, and saying why the others are left out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import permutations
from typing import Any, Literal

from sirea_audit.errors import InputError, examples
from sirea_audit.measures.result import AuditResult
from sirea_audit.metrics.ranking import Metric
from sirea_audit.policy.file import PolicyRule, parse_rule
from sirea_audit.policy.inheritance import is_implied, strictness
from sirea_audit.policy.loading import Policy
from sirea_audit.policy.models import is_saved
from sirea_audit.policy.retraining import (
    FLIP_GROWTH,
    SHOWN_ALLOWANCES,
    RetrainedArm,
    RetrainedFlip,
    RetrainedLists,
    Retraining,
    with_twin,
)
from sirea_audit.rules.check import Check
from sirea_audit.rules.rule import limit_name

#: A live model that is proven to be under one of these is called unfair, and no threshold is fitted to it.
STANDARDS = {"ratio": 0.8, "drift": 0.8, "exposure": 0.6, "ability": 0.9}
#: A rule that had to allow a larger drop would only look like a check.
_LARGEST_DROP = 0.5
#: Versions that are proven to differ by more are not trainings of one model.
_LARGEST_CHANGE = 0.25
_TWIN = "the live model"

#: By measure and limit: what a rule detects, and what it cannot.
_REACH = {
    ("ratio", "at_least"): (
        "a group that is served under {limit:.0%} as well as the best one",
        "a model that is worse for everyone, or what is shown",
    ),
    ("drift", "at_least"): (
        "a group that is served under {limit:.0%} as well as the best one, overall or since some period",
        "a fall that is too recent to prove, or one that hits everyone",
    ),
    ("ratio", "max_drop"): (
        "a fall of over {limit:g} in the worst group's share of what the best one gets",
        "a smaller fall, or a difference that the live model already makes",
    ),
    ("utility", "max_drop"): (
        "a group that loses over {limit:.0%} of what the live model gave it",
        "a smaller loss, or a group that is already served badly",
    ),
    ("exposure", "at_least"): (
        "a group that is shown under {limit:.0%} as much of a category as another",
        "a milder skew, or most skews of a rare category",
    ),
    ("exposure", "max_drop"): (
        "a fall of over {limit:g} in the exposure of the most uneven category",
        "a fall in another category, unless that fall is proven",
    ),
    ("provider_exposure", "max_drop"): (
        "a fall of over {limit:g} in the share of its due that any large provider gets",
        "a provider that is already shown too little, or most falls of a small one",
    ),
    ("ability", "at_least"): (
        "answers that change by over {change:.0%} on average when only the attribute does",
        "harm through a proxy, such as the user's history",
    ),
    ("ability", "max_drop"): (
        "a model that leans on the attribute by over {limit:g} more than the live one",
        "what the live model already does, or harm through a proxy",
    ),
}


@dataclass(frozen=True)
class Finding:
    """What became of one rule. One that is `unfair` or `left_out` is written as a comment."""

    status: Literal["written", "kept", "left_out", "unfair"]
    #: Such as "ratio by gender".
    title: str
    rule: PolicyRule
    notes: tuple[str, ...] = ()
    #: The keys of a new rule. It is `None` for one that the policy had, or inherits.
    table: Mapping[str, Any] | None = None


class Suggester:
    def __init__(self, policy: Policy, lives: Sequence[str], allowance: float) -> None:
        policy.require_inputs()
        if "by" not in policy.file.audit:
            raise InputError(f'{policy.place}: [audit] needs by, as in by = ["gender"].')
        self._policy = policy
        self._lives = list(dict.fromkeys(lives))
        self._allowance = allowance
        self._retrainings: dict[str, Retraining] = {}
        self._regression = {"against": lives[0], "max_drop": 0.1}
        self._groups = self._retraining(self._parsed(self._regression))

    @property
    def basis(self) -> str:
        """What the limits rest on."""
        groups, allowance = self._groups, self._allowance / len(self._lives)
        change = "to log as many users"
        if isinstance(groups, RetrainedLists):
            change = f"to replace {groups.churn:.0%} of a list"
        shift = f"{allowance:.2g}, or {allowance * SHOWN_ALLOWANCES:.2g} for exposure (--allowance)"
        if len(self._lives) > 1:
            shift = f"as much as these versions differ, plus {shift}"
        text = (
            f"Fitted to {', '.join(self._lives)}. A retraining is taken {change}, and beyond chance to move "
            f"a figure by {shift}."
        )
        if any(isinstance(retraining, RetrainedFlip) for retraining in self._retrainings.values()):
            text += f" It may add {FLIP_GROWTH:.0%} to what a flip changes."
        return text

    def findings(self) -> list[Finding]:
        """The policy's own rules and those that it inherits, and then the new ones."""
        findings = [self._review(rule) for rule in self._policy.file.rules]
        standing = [
            finding.rule
            for finding in findings
            if finding.status == "kept" or finding.rule.path != self._policy.file.path
        ]
        reasons = set()
        for table in self._candidates():
            finding = self._fit(table)
            if finding.rule.rule.against and not finding.rule.situation:
                self._require_alike_versions(finding.rule)
            if finding.status == "left_out":
                reason = repr((table.get("by"), table.get("flip"), finding.notes))
                if reason not in reasons:
                    findings.append(finding)
                reasons.add(reason)
            elif finding.status == "unfair" or not any(is_implied(finding.rule, rule) for rule in standing):
                findings.append(finding)
        self._require_every_attribute(findings)
        return findings

    def _require_alike_versions(self, rule: PolicyRule) -> None:
        """One bad training among the versions would loosen every limit, or leave the rule out."""
        is_shown = rule.rule.measure == "exposure" and self._groups.result.outcomes.has_categories
        if rule.rule.measure != "utility" and not is_shown:
            return
        for model, against in permutations(self._lives, 2):
            versions = replace(rule.rule, model=model, against=against, max_drop=_LARGEST_CHANGE)
            [check] = versions.evaluate(self._groups.result)
            if check.verdict == "fail":
                raise InputError(
                    f"nothing was written, because {model} and {against} differ too much to be honest "
                    f"trainings of one model: {check.headline}. Leave one of them out of --live."
                )

    def _require_every_attribute(self, findings: Sequence[Finding]) -> None:
        """A policy with no rule on one of its attributes would pass any harm to those groups."""
        file = self._policy.file
        standing = [
            finding.rule.rule
            for finding in findings
            if not finding.rule.situation
            and finding.rule.rule.measure != "provider_exposure"
            and (finding.status in ("written", "kept") or finding.rule.path != file.path)
        ]
        for grouping in self._groups.result.outcomes.groupings:
            name, *others = grouping.by
            if others or any(rule.by in (None, name, [name]) for rule in standing):
                continue
            why = next(finding.notes for finding in findings if finding.rule.rule.by == name)
            raise InputError(
                f"nothing was written, because no rule by {name} could pass on this data: {' '.join(why)} "
                f"Settle that, or take {name} out of [audit]'s by."
            )

    def _candidates(self) -> Iterator[dict[str, Any]]:
        """Each has a limit that stands until it is fitted."""
        outcomes, audit = self._groups.result.outcomes, self._policy.file.audit
        of_exposure = self._exposure_options()
        regression = self._regression
        of_level = "drift" if "period" in audit else "ratio"
        for grouping in outcomes.groupings:
            by: dict[str, Any] = {"by": grouping.by[0] if len(grouping.by) == 1 else list(grouping.by)}
            if len(grouping.by) == 1 and outcomes.compare(self._lives[0], grouping).too_small:
                # Leaving these rules out would protect the small groups no more, and the others not at all.
                by["accept"] = ["small_groups"]
            yield {"measure": "utility", **by, **regression}
            yield {"measure": of_level, **by, "at_least": STANDARDS[of_level]}
            yield {"measure": "ratio", **by, **regression}
            if len(grouping.by) == 1:
                yield {"measure": "exposure", **by, **of_exposure, "at_least": STANDARDS["exposure"]}
                yield {"measure": "exposure", **by, **of_exposure, **regression}
        if "providers" in audit:
            yield {"measure": "provider_exposure", **regression}
        if self._policy.is_of_log:
            return
        length = Metric.parse(audit.get("metric", "ndcg@10")).k or 10
        attributes = list(outcomes.groupings[-1].by)
        if "age_band" in attributes:  # A model may read the band, or the age itself.
            attributes.append("age")
        for attribute in self._policy.data.users.columns.intersection(attributes):
            flip = {"measure": "ability", "flip": attribute}
            for task in ({"name": "topn", "k": length, "metric": "rbo"}, "rating"):
                yield {**flip, "task": task, "at_least": STANDARDS["ability"]}
                yield {**flip, "task": task, **regression}

    def _exposure_options(self) -> dict[str, Any]:
        """What the policy has declared lawful stays so. With no training data, no history excuses a skew."""
        options: dict[str, Any] = {}
        for written in self._policy.file.rules:
            for exemption in written.rule.exempt or ():
                if exemption not in options.setdefault("exempt", []):
                    options["exempt"].append(exemption)
        if not self._policy.is_of_log and not len(self._policy.data.train):
            options["reference"] = "parity"
        return options

    def _parsed(self, table: Mapping[str, Any]) -> PolicyRule:
        file = self._policy.file
        return replace(parse_rule(file.path, 0, table), audit=file.audit)

    def _fit(self, table: Mapping[str, Any]) -> Finding:
        """The rule with its tightest limit, once the live model is seen to pass it."""
        rule = self._parsed(table)
        left_out = Finding("left_out", _title(rule), rule, table=table)
        try:
            self._require_new_rule_runs(rule)
            at_standard = self._on_live(rule)
            if at_standard.verdict == "fail":
                return replace(left_out, status="unfair", notes=_lines(rule, at_standard))
            _require_no_doubt(at_standard)
            retraining = self._retraining(rule)
            key, limit = limit_name(rule.rule), retraining.tightest(rule.rule)
            warnings = _leaning(rule, at_standard)
            is_empty = limit > _LARGEST_DROP
            if key == "at_least":
                is_empty = limit <= (retraining.spec(rule.rule).lenient or 0)
            if is_empty:
                needs = f"honest retrainings would need {key} = {max(0.0, limit):g} on this data."
                return replace(left_out, notes=(needs, *warnings))
            fitted = self._parsed({**table, key: limit})
            check = self._on_live(fitted)
            _require_no_doubt(check)
        except InputError as error:
            return replace(left_out, notes=(str(error),))
        if check.verdict != "pass":
            return replace(left_out, notes=_lines(fitted, check))
        detects, misses = _REACH[table["measure"], key]
        notes = [f"Detects {detects.format(limit=limit, change=1 - limit)}.", f"Cannot detect {misses}."]
        notes += [doubt.message for doubt in check.doubts if doubt.accepted]
        if key == "at_least":
            notes += warnings or _lines(fitted, check)
            if limit < table[key]:
                notes.append(
                    f"This only holds the line. It is no proof of fairness, which takes {table[key]}."
                )
        return Finding("written", left_out.title, fitted, tuple(notes), {**table, key: limit})

    def _require_new_rule_runs(self, rule: PolicyRule) -> None:
        policy, outcomes = self._policy, self._groups.result.outcomes
        if rule.rule.measure == "exposure" and not outcomes.has_categories:
            raise InputError("exposure needs items in [data], and item_groups in [audit].")
        if policy.is_of_log and rule.rule.against and len(outcomes.models) == 2:
            raise InputError("the log has no other arm to compare with.")
        if not rule.situation:
            return
        if any(is_saved(entry) for entry in policy.file.models.values()):
            raise InputError("saved lists cannot answer for a flipped user.")
        raters = rule.audit.get("predicts_ratings", ())
        if rule.situation["task"].name == "rating" and self._lives[0] not in raters:
            raise InputError("the live model is not among the predicts_ratings of [audit].")

    def _review(self, rule: PolicyRule) -> Finding:
        """A rule that was already written is never changed. It stays if honest retrainings would pass it."""
        title = _title(rule)
        if rule.rule.baseline is not None:
            return Finding("kept", title, rule)
        try:
            check = self._on_live(rule)
            if rule.waiver is not None and rule.waiver.applied(check, date.today()).waived:
                return Finding("kept", title, rule)
            if check.verdict == "fail":
                return Finding("unfair", title, rule, _lines(rule, check))
            _require_no_doubt(check)
            retraining = self._retraining(rule)
            for by in check.by:
                on_one = replace(rule.rule, by=list(by) or None)
                limit = retraining.tightest(on_one)
                if strictness(rule.rule) > (limit if rule.rule.at_least is not None else -limit):
                    raise InputError(
                        f"honest retrainings would need {limit_name(rule.rule)} = {max(0.0, limit):g}."
                    )
        except InputError as error:
            return Finding("left_out", title, rule, (str(error),))
        if check.verdict != "pass":
            return Finding("left_out", title, rule, _lines(rule, check))
        return Finding("kept", title, rule)

    def _on_live(self, rule: PolicyRule) -> Check:
        """The check that a candidate would get if it were the live model."""
        live = self._lives[0]
        models: dict[str, Any] = {"model": _TWIN, "against": live} if rule.rule.against else {"model": live}
        result = self._retraining(rule).result
        return replace(rule.rule, **models).evaluate(result, strict=self._policy.file.strict)[0]

    def _retraining(self, rule: PolicyRule) -> Retraining:
        key = repr(rule.arguments)
        if key not in self._retrainings:
            self._retrainings[key] = self._measured(rule)
        return self._retrainings[key]

    def _measured(self, rule: PolicyRule) -> Retraining:
        policy, lives, allowance = self._policy, self._lives, self._allowance
        if policy.is_of_log:
            result: AuditResult = policy.result(rule)
            self._require_lives(result.outcomes.models)
            return RetrainedArm(with_twin(result, lives[0], _TWIN), lives, allowance)
        self._require_lives(policy.file.models)
        models = {name: policy.model(name) for name in lives}
        if rule.situation:
            result = policy.situation_test(rule, {**models, _TWIN: models[lives[0]]})
            return RetrainedFlip(result, lives, allowance)
        raters = [name for name in lives if name in rule.audit.get("predicts_ratings", ())]
        result = policy.group_audit({**rule.audit, "predicts_ratings": raters}, models)
        return RetrainedLists(with_twin(result, lives[0], _TWIN), lives, allowance, policy.data, rule.audit)

    def _require_lives(self, models: Mapping[str, object]) -> None:
        absent = [name for name in self._lives if name not in models]
        if absent:
            raise InputError(
                f"--live is {absent[0]!r}, and the models of {self._policy.place} are {examples(models, 10)}."
            )


def _title(rule: PolicyRule) -> str:
    title = rule.rule.measure or "the usual measure"
    if rule.situation:
        title += (
            f" ({rule.situation['task']}) under a flip of {', '.join(rule.situation['flip']['attributes'])}"
        )
    elif rule.rule.by is not None:
        title += f" by {rule.rule.by if isinstance(rule.rule.by, str) else ' × '.join(rule.rule.by)}"
    return f"{title}, against {rule.rule.against}" if rule.rule.against else title


def _lines(rule: PolicyRule, check: Check) -> tuple[str, ...]:
    """The figure, and the groups or the category that decide it."""
    if check.value is None or check.model is None or rule.rule.against:
        return (f"The live model's check would be {check.verdict}.",)
    [measure] = replace(rule.rule, by=list(check.by[0]) or None).measures(check.subject, check.model)
    where = ", ".join(
        f"{key.lower()} {text}" for key, text in measure.beside.items() if isinstance(text, str)
    )
    figure = f"The live model has {check.value:.3f}"
    return (f"{figure}: {where}." if where else f"{figure}.",)


def _leaning(rule: PolicyRule, check: Check) -> tuple[str, ...]:
    """For an estimate that is under the standard, though not proven to be."""
    if check.value is None or check.value.estimate >= (rule.rule.at_least or -math.inf):
        return ()
    return (*_lines(rule, check), f"That is under {rule.rule.at_least}, so it may be unfair.")


def _require_no_doubt(check: Check) -> None:
    """Only the user may accept a doubt, but for that of small groups."""
    for doubt in check.doubts:
        if doubt.blocks and not doubt.accepted:
            raise InputError(f"{doubt.text} [{doubt.code}]")
