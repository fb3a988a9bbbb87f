"""Which check would catch a harm that a policy missed. Nothing is suggested that was not tried."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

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


class _Candidate(NamedTuple):
    """An audit, how it is written in Python and in a policy file, and the rules to try on it."""

    audit: Call
    in_python: str
    in_policy: str
    rules: list[Rule]


class Adviser:
    def __init__(self, planner: HarmPlanner, *, for_policy_file: bool) -> None:
        self._for_policy_file = for_policy_file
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
        for candidate in self._candidates():
            with suppress(InputError):
                result = candidate.audit.again()
                for rule in candidate.rules:
                    with suppress(InputError):
                        tightened = _tightened(rule, result)
                        if tightened is not None:
                            passing.append(
                                _Advice(self._text(tightened, candidate), candidate.audit, tightened)
                            )
        return passing

    def _text(self, rule: Rule, candidate: _Candidate) -> str:
        if not self._for_policy_file:
            return f"{as_assertion(rule)}, on {candidate.in_python}"
        given = {
            key.name: getattr(rule, key.name)
            for key in fields(rule)
            if getattr(rule, key.name) != key.default
        }
        return f"a [[rule]] with {_in_toml(given)}, and {candidate.in_policy}"

    def _candidates(self) -> Iterator[_Candidate]:
        planner = self._planner
        alone: dict[str, Any] = {"models": {planner.name: planner.model}, "data": planner.data}
        both = alone | {"models": {planner.name: planner.model, self._live: planner.model}}
        threshold = partial(Rule, model=planner.name, at_least=_STEP)
        regression = partial(Rule, model=planner.name, max_drop=_STEP, against=self._live)
        if planner.providers is not None:
            yield _Candidate(
                Call(group_audit, both | {"providers": planner.providers, "metric": f"ndcg@{planner.k}"}),
                f"group_audit(providers={planner.providers!r})",
                f"in [audit] {_in_toml({'providers': planner.providers})}",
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
        yield _Candidate(
            Call(group_audit, both | options),
            f"group_audit({spelled})",
            f"in [audit] {_in_toml(options)}",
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
        for task, in_python, in_policy in self._tasks():
            yield _Candidate(
                Call(situation_test, alone | {"task": task, "flip": Flip(attribute)}),
                f"situation_test(task={in_python}, flip=Flip({attribute!r}))",
                f"{_in_toml({'flip': attribute})}, task = {in_policy}",
                [threshold("ability", allow_invariant=True)],
            )

    def _tasks(self) -> Iterator[tuple[Rating | Binary | TopN, str, str]]:
        """Those that the model can do, each as it is written in Python and in a policy file."""
        k = self._planner.k
        yield (
            TopN(k, metric="rbo"),
            f"TopN(k={k}, metric='rbo')",
            f'{{ name = "topn", k = {k}, metric = "rbo" }}',
        )
        if not self._planner.scores_pairs:
            return
        low, high = self._planner.score_range
        if low >= 0 and high <= 1:
            yield Binary(relative=True), "Binary(relative=True)", '{ name = "binary", relative = true }'
        else:
            yield Rating(), "Rating()", '"rating"'


def _in_toml(keys: dict[str, Any]) -> str:
    """JSON writes text, numbers and lists as TOML does."""
    return ", ".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value is not None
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
