"""Which check would catch a harm that a policy missed. Nothing is suggested that was not tried."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import tomlkit

from sirea_audit.challenge.aiming import HarmPlanner
from sirea_audit.challenge.planting import HarmSpec
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from sirea_audit.models.lists import StoredLists
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.calls import Call
from sirea_audit.situation import Binary, Flip, Rating, TopN, situation_test

#: A suggested threshold is a multiple of this, with some room for the model as it is.
_STEP, _ROOM = 0.05, 0.02
_MOST = 3
_ASSERTIONS = {"ratio": "assert_group_ratio"}


@dataclass(frozen=True, eq=False)
class _Advice:
    text: str
    audit: Call
    rule: Rule


class Adviser:
    def __init__(self, planner: HarmPlanner, *, for_policy_file: bool) -> None:
        self._spelled = _in_policy if for_policy_file else _in_python
        self._planner = planner
        self._live = "live" if planner.name != "live" else "previous"

    def would_catch(self, spec: HarmSpec) -> list[str]:
        """Those that fail with the harm, or else those that it leaves inconclusive."""
        planner, results, verdicts = self._planner, {}, {}
        harmed = planner.injector.plant(spec, planner.name, planner.model, planner.data)
        moves_a_category = bool(spec.category)
        for advice in sorted(
            self._passing, key=lambda advice: (advice.rule.measure == "exposure") != moves_a_category
        ):
            with suppress(InputError):
                if advice.audit not in results:
                    models = advice.audit.arguments["models"] | {planner.name: harmed}
                    results[advice.audit] = advice.audit.again(models=models)
                verdicts[advice.text] = advice.rule.evaluate(results[advice.audit])[0].verdict
        failed = [text for text, verdict in verdicts.items() if verdict == "fail"]
        unsettled = [text for text, verdict in verdicts.items() if verdict == "inconclusive"]
        return (failed or unsettled)[:_MOST]

    @cached_property
    def _passing(self) -> list[_Advice]:
        """The rules that the model passes as it is."""
        passing = []
        for audit, rules in self._candidates():
            with suppress(InputError):
                result = audit.again()
                for rule in rules:
                    with suppress(InputError):
                        tightened = _tightened(rule, result)
                        if tightened is not None:
                            passing.append(_Advice(self._spelled(tightened, audit), audit, tightened))
        return passing

    def _candidates(self) -> Iterator[tuple[Call, list[Rule]]]:
        """Audits, each with the rules to try on it."""
        planner = self._planner
        alone: dict[str, Any] = {"models": {planner.name: planner.model}, "data": planner.data}
        both = alone | {"models": {planner.name: planner.model, self._live: planner.model}}
        metric = f"ndcg@{planner.k}"
        threshold = partial(Rule, model=planner.name, at_least=_STEP)
        regression = partial(Rule, model=planner.name, max_drop=_STEP, against=self._live)
        if planner.providers is not None:
            audit = Call(group_audit, both | {"providers": planner.providers, "metric": metric})
            yield audit, [threshold("provider_exposure"), regression("provider_exposure")]
        if not planner.attributes:
            return
        first, by = planner.attributes[0], planner.attributes[:2]
        audit = Call(group_audit, both | {"by": by, "metric": metric, "item_groups": planner.item_groups})
        ratios = [threshold("ratio", by=grouping) for grouping in ([*by, by] if len(by) > 1 else by)]
        yield (
            audit,
            [threshold("exposure", by=first), *ratios, regression(), regression("exposure", by=first)],
        )
        if isinstance(planner.model, StoredLists):
            return
        flip = Flip(first if first in planner.data.users else "age")
        for task in self._tasks():
            audit = Call(situation_test, alone | {"task": task, "flip": flip})
            yield audit, [threshold("ability", allow_invariant=True)]

    def _tasks(self) -> Iterator[Rating | Binary | TopN]:
        """Those that the model can do."""
        yield TopN(self._planner.k, metric="rbo")
        if self._planner.scores_pairs:
            low, high = self._planner.score_range
            yield Binary(relative=True) if low >= 0 and high <= 1 else Rating()


def _in_python(rule: Rule, audit: Call) -> str:
    """The line of a test that checks the rule, and the audit that it takes."""
    limits, options = _given(rule), _options(audit)
    model, function = limits.pop("model"), "assert_no_regression"
    if rule.max_drop is None:
        measure = limits.pop("measure")
        function = _ASSERTIONS.get(measure, f"assert_{measure}")
    arguments = _keywords(options)
    if "task" in options:
        task, attribute = options["task"], str(options["flip"])
        arguments = f"task={type(task).__name__}({_keywords(_given(task))}), flip=Flip({attribute!r})"
    return f"{function}(result, {model!r}, {_keywords(limits)}), on {audit.function.__name__}({arguments})"


def _in_policy(rule: Rule, audit: Call) -> str:
    """The same as keys of a policy file."""
    options = _options(audit)
    if "task" not in options:
        return f"a [[rule]] with {_in_toml(_given(rule))}, and in [audit] {_in_toml(options)}"
    task = {"name": options["task"].name, **_given(options["task"])}
    return f"a [[rule]] with {_in_toml(_given(rule) | {'flip': str(options['flip']), 'task': task})}"


def _given(record: Any) -> dict[str, Any]:
    """The fields of a rule or a task that are not at their defaults."""
    values = ((field, getattr(record, field.name)) for field in fields(record))
    return {field.name: value for field, value in values if value != field.default}


def _options(audit: Call) -> dict[str, Any]:
    given = {name: value for name, value in audit.arguments.items() if value is not None}
    del given["models"], given["data"]
    return given


def _keywords(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


def _in_toml(keys: Mapping[str, Any]) -> str:
    def spelled(value: Any) -> str:
        return f"{{ {_in_toml(value)} }}" if isinstance(value, dict) else tomlkit.item(value).as_string()

    return ", ".join(f"{key} = {spelled(value)}" for key, value in keys.items())


def _tightened(rule: Rule, result: object) -> Rule | None:
    """The rule with about the tightest threshold that the model meets, if there is one."""
    if any(doubt.code == "small_groups" for doubt in rule.evaluate(result)[0].doubts):
        rule = replace(rule, accept=["small_groups"])
    if rule.at_least is not None:
        value = rule.evaluate(result)[0].value
        steps = math.floor((((value and value.lower) or 0) - _ROOM) / _STEP)
        rule = replace(rule, at_least=round(max(steps, 1) * _STEP, 2))
    return rule if rule.evaluate(result)[0].verdict == "pass" else None
