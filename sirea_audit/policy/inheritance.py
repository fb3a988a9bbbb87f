"""`extends`: joining a policy to its parents, so that only a waiver can loosen them.

What makes this safe is that nothing is ever overridden. Every inherited rule is checked as its own file wrote
it, with that file's `[audit]`, whatever a child adds. The errors here only tell an author that what looks
like an override would not be one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sirea_audit.errors import InputError
from sirea_audit.measures.registry import measure_named
from sirea_audit.outcomes.exposure import MIN_SHARE
from sirea_audit.policy.file import PolicyFile, PolicyRule, at, parse_file, read_text
from sirea_audit.rules.rule import LIMITS, Rule, limit_name
from sirea_audit.runtime.text import short_path

#: The keys of `[audit]` that name a part of the data. A child supplies them where its parent is silent. Any
#: other key, such as the metric or the population, sets how strict a check is, and reaches no inherited rule.
DESCRIBES_DATA = (
    "by",
    "item_groups",
    "providers",
    "predicts_ratings",
    "outcome",
    "weight",
    "arm",
    "control",
    "split",
    "period",
)


def lineage(path: Path, text: str) -> list[PolicyFile]:
    """The file and those that it extends, the oldest first."""
    files = [parse_file(path, text)]
    while files[0].extends is not None:
        parent = files[0].extends
        with at(f"{short_path(files[0].path)}, extends"):
            if parent.resolve() in (file.path.resolve() for file in files):
                raise InputError(f"{short_path(parent)} would extend itself. Break the circle.")
            parent_text = read_text(parent)
        files.insert(0, parse_file(parent, parent_text))
    return files


def merged(files: Sequence[PolicyFile]) -> PolicyFile:
    """One policy for a lineage. Each rule is given its audit's arguments, and its references."""
    policy = PolicyFile(files[0].path, None, False, {}, {}, {}, ())
    described = {key: file.audit[key] for file in files for key in DESCRIBES_DATA if key in file.audit}
    all_references = _references([rule for file in files for rule in file.rules])
    for file in files:
        if policy.rules:
            _require_same_inputs(policy, file)
        audit = {**policy.audit, **file.audit}
        # A child must not free a model from a parent's rules by making it a reference.
        references = _references([*policy.rules, *file.rules]) | (all_references & {"live"})
        inherited = list(policy.rules)
        added = []
        for written in file.rules:
            rule = replace(written, audit=described | audit, references=references)
            with at(rule.place):
                added += _join(rule, inherited)
        policy = replace(
            file,
            strict=policy.strict or file.strict,
            data={**policy.data, **file.data},
            audit=audit,
            models={**policy.models, **file.models},
            rules=(*inherited, *added),
        )
    return policy


def _references(rules: Sequence[PolicyRule]) -> frozenset[str]:
    return frozenset(one.rule.against for one in rules if one.rule.against and one.rule.baseline is None)


def _require_same_inputs(parent: PolicyFile, child: PolicyFile) -> None:
    for section in ("data", "audit", "models"):
        before: Mapping[str, Any] = getattr(parent, section)
        for key, value in getattr(child, section).items():
            changes = key in before and value != before[key] and not _tightens(key, before[key], value)
            # An option such as missing_values, or another kind of source, would change the parent's own data.
            rereads = (
                section == "data" and before and key not in (*before, "name") and not isinstance(value, Path)
            )
            if changes or rereads:
                raise InputError(
                    f"{short_path(child.path)}: in {section}, {key} would change what the rules of "
                    f"{short_path(parent.path)} are checked on. Leave it out, or set it there."
                )


def _tightens(key: str, before: Any, after: Any) -> bool:
    if key == "by":
        return all(attribute in _listed(after) for attribute in _listed(before))
    return key == "min_group_size" and after > before


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _join(child: PolicyRule, inherited: list[PolicyRule]) -> list[PolicyRule]:
    """The child, unless it only restates an inherited rule to waive it. That waiver goes into `inherited`."""
    restates = False
    for parent in [parent for parent in inherited if _same_question(parent, child)]:
        changed = _changed_options(parent.rule, child.rule)
        tighter = strictness(child.rule) > strictness(parent.rule)
        if child.waiver is not None and not changed:
            position = inherited.index(parent)
            inherited[position : position + 1] = _waived(parent, child)
            restates |= not tighter and (child.rule.model is not None or parent.rule.model is None)
        elif not tighter and is_implied(child, parent):
            looser = changed or [limit_name(child.rule)]
            if changed or strictness(child.rule) < strictness(parent.rule):
                raise InputError(
                    f"its {' and '.join(looser)} would loosen {parent.place}, which a child cannot do. To "
                    "ship with a failure, repeat that rule as it is there, and give it a waiver."
                )
    return [] if restates else [child]


def is_implied(child: PolicyRule, parent: PolicyRule) -> bool:
    """Whether the child asks for nothing that the parent does not."""
    same_audit = bool(child.situation) or child.audit == parent.audit
    return (
        _same_question(parent, child)
        and same_audit
        and (parent.rule.model is None or child.rule.model == parent.rule.model)
        and strictness(child.rule) <= strictness(parent.rule)
        and all(_loosens(key, parent.rule, child.rule) for key in _changed_options(parent.rule, child.rule))
    )


def _waived(parent: PolicyRule, child: PolicyRule) -> list[PolicyRule]:
    """The parent's rule under the child's waiver, which may be for one of its models."""
    model = child.rule.model
    if model in (None, parent.rule.model):
        return [replace(parent, waiver=child.waiver)]
    assert model is not None
    return [
        replace(parent, waived_apart=parent.waived_apart | {model}),
        replace(parent, rule=replace(parent.rule, model=model), waiver=child.waiver),
    ]


def _same_question(parent: PolicyRule, child: PolicyRule) -> bool:
    def question(one: PolicyRule) -> tuple[object, ...]:
        measure = one.rule.measure and measure_named(one.rule.measure)
        return measure, limit_name(one.rule), one.rule.against, one.rule.baseline, one.situation

    def covers(one: PolicyRule, model: str) -> bool:
        return one.rule.model == model or (
            one.rule.model is None and model not in one.references | one.waived_apart
        )

    named = child.rule.model or parent.rule.model
    share_a_model = named is None or (covers(parent, named) and covers(child, named))
    return share_a_model and question(parent) == question(child)


def strictness(rule: Rule) -> float:
    limit: float = getattr(rule, limit_name(rule))
    return -limit if rule.at_least is None else limit


def _changed_options(parent: Rule, child: Rule) -> list[str]:
    options = (field.name for field in fields(Rule) if field.name not in ("measure", "model", *LIMITS))
    return [name for name in options if getattr(parent, name) != getattr(child, name)]


def _loosens(key: str, parent: Rule, child: Rule) -> bool:
    """Whether a changed option checks less. One that checks something else, such as `reference`, does not."""
    before, after = getattr(parent, key), getattr(child, key)
    if key in ("accept", "exempt"):
        return all(element in (after or ()) for element in before or ())
    if key == "only":
        return before is None or (after is not None and set(after) <= set(before))
    if key == "min_share":
        return after is not None and after > (MIN_SHARE if before is None else before)
    return (key == "by" and before is None) or (key == "allow_invariant" and after)
