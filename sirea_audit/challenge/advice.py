"""Which check would catch a harm that a policy missed. Nothing is suggested that was not tried."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sirea_audit.challenge.aiming import Scene
from sirea_audit.challenge.planting import Plot
from sirea_audit.challenge.policy import Guard
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from sirea_audit.models.lists import StoredLists
from sirea_audit.rules.assertions import (
    assert_ability,
    assert_exposure,
    assert_group_ratio,
    assert_no_regression,
)
from sirea_audit.runtime.calls import Call
from sirea_audit.situation import Binary, Flip, Rating, TopN, situation_test

#: A suggested threshold is a multiple of this, with some room for the model as it is.
_STEP, _ROOM = 0.05, 0.02
_MOST = 3


@dataclass(frozen=True, eq=False)
class _Suggestion:
    text: str
    audit: Call
    guard: Guard


class Adviser:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._live = "live" if scene.name != "live" else "previous"

    def would_catch(self, plot: Plot) -> list[str]:
        """Those that fail with the harm, or else those that it leaves inconclusive."""
        scene, results, found = self._scene, {}, {}
        harmed = scene.workshop.plant(plot, scene.name, scene.model, scene.data)
        for each in sorted(
            self._suggestions, key=lambda one: ("exposure" in one.text) != bool(plot.category)
        ):
            with suppress(InputError):
                if each.audit not in results:
                    results[each.audit] = each.audit.again(
                        models=each.audit.arguments["models"] | {scene.name: harmed}
                    )
                found[each.text] = each.guard.on(results[each.audit]).verdict
        failed, unsettled = (
            [text for text in found if found[text] == verdict] for verdict in ("fail", "inconclusive")
        )
        return (failed or unsettled)[:_MOST]

    @cached_property
    def _suggestions(self) -> list[_Suggestion]:
        """The checks that the model passes as it is."""
        found = []
        for text, audit, assertions in self._candidates():
            with suppress(InputError):
                result = audit.again()
                for assertion, options in assertions:
                    with suppress(InputError):
                        if (passed := self._passed(assertion, options, result)) is not None:
                            spelled = ", ".join(
                                f"{k}={v!r}"
                                for k, v in passed.arguments.items()
                                if k not in ("result", "model")
                            )
                            code = f"{assertion.__name__}(result, {self._scene.name!r}, {spelled}), on {text}"
                            found.append(_Suggestion(code, audit, Guard("", passed, None)))
        return found

    def _passed(self, assertion: Callable[..., None], options: dict[str, Any], result: object) -> Call | None:
        """The call with about the tightest threshold that the model meets, if there is one."""
        limit = "max_drop" if assertion is assert_no_regression else "at_least"
        call = Call(assertion, {"result": result, "model": self._scene.name, limit: _STEP, **options})
        if any(doubt.code == "small_groups" for doubt in Guard("", call, None).check.doubts):
            call = replace(call, arguments={**call.arguments, "accept": ["small_groups"]})
        if limit == "at_least":
            value = Guard("", call, None).check.value
            least = round(_STEP * math.floor(((value and value.lower) or 0) / _STEP - _ROOM / _STEP), 2)
            call = replace(call, arguments={**call.arguments, limit: max(least, _STEP)})
        return call if Guard("", call, None).check.verdict == "pass" else None

    def _candidates(self) -> Iterator[tuple[str, Call, list[tuple[Callable[..., None], dict[str, Any]]]]]:
        scene = self._scene
        own: dict[str, Any] = {"models": {scene.name: scene.model}, "data": scene.data}
        both = own | {"models": {scene.name: scene.model, self._live: scene.model}}
        first, by = scene.attributes[0], scene.attributes[:2]
        options: dict[str, Any] = {"by": by, "metric": f"ndcg@{scene.k}", "item_groups": scene.item_groups}
        spelled = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
        yield (
            f"group_audit({spelled})",
            Call(group_audit, both | options),
            [
                (assert_exposure, {"by": first}),
                *((assert_group_ratio, {"by": each}) for each in [*by, *[by] * (len(by) > 1)]),
                (assert_no_regression, {"against": self._live}),
                (assert_no_regression, {"against": self._live, "measure": "exposure", "by": first}),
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
                [(assert_ability, {"allow_invariant": True})],
            )
