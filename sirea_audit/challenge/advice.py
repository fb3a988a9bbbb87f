"""Which check would catch a harm that a policy missed. Nothing is suggested that was not tried."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from sirea_audit.challenge.aiming import HarmPlanner
from sirea_audit.challenge.planting import HarmSpec
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from sirea_audit.models.lists import StoredLists
from sirea_audit.rules.assertions import as_assertion
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.calls import Call
from sirea_audit.situation import Binary, Flip, Rating, TopN, situation_test

#: A suggested threshold is a multiple of this, with some room for the model as it is.
_STEP, _ROOM = 0.05, 0.02
_MOST = 3


@dataclass(frozen=True, eq=False)
class _Advice:
    text: str
    audit: Call
    rule: Rule


class Adviser:
    def __init__(self, planner: HarmPlanner) -> None:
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
        for text, audit, rules in self._candidates():
            with suppress(InputError):
                result = audit.again()
                for rule in rules:
                    with suppress(InputError):
                        tightened = _tightened(rule, result)
                        if tightened is not None:
                            passing.append(_Advice(f"{as_assertion(tightened)}, on {text}", audit, tightened))
        return passing

    def _candidates(self) -> Iterator[tuple[str, Call, list[Rule]]]:
        planner = self._planner
        alone: dict[str, Any] = {"models": {planner.name: planner.model}, "data": planner.data}
        both = alone | {"models": {planner.name: planner.model, self._live: planner.model}}
        threshold = partial(Rule, model=planner.name, at_least=_STEP)
        regression = partial(Rule, model=planner.name, max_drop=_STEP, against=self._live)
        if planner.providers is not None:
            yield (
                f"group_audit(providers={planner.providers!r})",
                Call(group_audit, both | {"providers": planner.providers, "metric": f"ndcg@{planner.k}"}),
                [threshold("provider_exposure"), regression("provider_exposure")],
            )
        if not planner.attributes:
            return
        first, by = planner.attributes[0], planner.attributes[:2]
        options: dict[str, Any] = {
            "by": by,
            "metric": f"ndcg@{planner.k}",
            "item_groups": planner.item_groups,
        }
        spelled = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
        groupings = [*by, by] if len(by) > 1 else by
        yield (
            f"group_audit({spelled})",
            Call(group_audit, both | options),
            [
                threshold("exposure", by=first),
                *(threshold("ratio", by=grouping) for grouping in groupings),
                regression(),
                regression("exposure", by=first),
            ],
        )
        if isinstance(planner.model, StoredLists):
            return
        attribute = first if first in planner.data.users else "age"
        tasks: dict[str, Rating | Binary | TopN] = {
            f"TopN(k={planner.k}, metric='rbo')": TopN(planner.k, metric="rbo")
        }
        if planner.scores_pairs:
            low, high = planner.score_range
            tasks |= (
                {"Binary(relative=True)": Binary(relative=True)}
                if low >= 0 and high <= 1
                else {"Rating()": Rating()}
            )
        for name, task in tasks.items():
            audit = Call(situation_test, alone | {"task": task, "flip": Flip(attribute)})
            yield (
                f"situation_test(task={name}, flip=Flip({attribute!r}))",
                audit,
                [threshold("ability", allow_invariant=True)],
            )


def _tightened(rule: Rule, result: object) -> Rule | None:
    """The rule with about the tightest threshold that the model meets, if there is one."""
    if any(doubt.code == "small_groups" for doubt in rule.evaluate(result)[0].doubts):
        rule = replace(rule, accept=["small_groups"])
    if rule.at_least is not None:
        value = rule.evaluate(result)[0].value
        steps = math.floor((((value and value.lower) or 0) - _ROOM) / _STEP)
        rule = replace(rule, at_least=round(max(steps, 1) * _STEP, 2))
    return rule if rule.evaluate(result)[0].verdict == "pass" else None
