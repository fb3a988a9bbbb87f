"""Which check would catch a harm that a policy missed. Nothing is suggested that was not tried."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from sirea_audit.challenge.aiming import Scene
from sirea_audit.challenge.planting import Plot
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
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._live = "live" if scene.name != "live" else "previous"

    def would_catch(self, plot: Plot) -> list[str]:
        """Those that fail with the harm, or else those that it leaves inconclusive."""
        scene, results, verdicts = self._scene, {}, {}
        harmed = scene.workshop.plant(plot, scene.name, scene.model, scene.data)
        moves_a_category = bool(plot.category)
        for advice in sorted(
            self._passing, key=lambda one: (one.rule.measure == "exposure") != moves_a_category
        ):
            with suppress(InputError):
                if advice.audit not in results:
                    models = advice.audit.arguments["models"] | {scene.name: harmed}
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
        scene = self._scene
        own: dict[str, Any] = {"models": {scene.name: scene.model}, "data": scene.data}
        both = own | {"models": {scene.name: scene.model, self._live: scene.model}}
        first, by = scene.attributes[0], scene.attributes[:2]
        options: dict[str, Any] = {"by": by, "metric": f"ndcg@{scene.k}", "item_groups": scene.item_groups}
        spelled = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
        threshold = partial(Rule, model=scene.name, at_least=_STEP)
        regression = partial(Rule, model=scene.name, max_drop=_STEP, against=self._live)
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
        if isinstance(scene.model, StoredLists):
            return
        attribute = first if first in scene.data.users else "age"
        tasks: dict[str, Rating | Binary | TopN] = {
            f"TopN(k={scene.k}, metric='rbo')": TopN(scene.k, metric="rbo")
        }
        if scene.scores_pairs:
            low, high = scene.score_range
            tasks |= (
                {"Binary(relative=True)": Binary(relative=True)}
                if low >= 0 and high <= 1
                else {"Rating()": Rating()}
            )
        for name, task in tasks.items():
            audit = Call(situation_test, own | {"task": task, "flip": Flip(attribute)})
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
