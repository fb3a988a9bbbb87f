"""Planting each harm in each gated model, and replaying the policy's checks."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sirea_audit.challenge.advice import Adviser
from sirea_audit.challenge.aiming import CannotPlant, HarmPlanner, PlannedHarm
from sirea_audit.challenge.harms import HARMS, PROVIDER_HARMS, STRENGTHS
from sirea_audit.challenge.planting import NO_HARM, HarmInjector
from sirea_audit.challenge.policy import PassedRule, PolicyScope, Replay, replays
from sirea_audit.challenge.result import ChallengedCheck, ChallengeRecords, Trial, UnplantedHarm
from sirea_audit.errors import InputError
from sirea_audit.privacy import masked
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.progress import progress

_NO_MODEL = "its result was not made in this run by situation_test or group_audit, so it has no model to harm"
_ESTIMATED = "its groups are estimated, and a harm can be aimed only at known ones"
_ENDED = "it could not be replayed. If the model needs a fixture that has ended, give that scope='session'"


def challenge(rules: Sequence[PassedRule]) -> ChallengeRecords:
    """A model is known by its name and its data set's."""
    gated = grouped(
        (passed for passed in rules if not passed.result.outcomes.origin.is_control),
        lambda passed: (str(passed.rule.model), passed.result.outcomes.origin.dataset or ""),
    )
    records = ChallengeRecords(challenge=[], challenge_checks=[], challenge_not_planted=[])
    with progress("Planting harms", len(gated) * len(HARMS)) as advance:
        for (model, dataset), of_model in gated.items():
            _ModelChallenge(model, dataset, of_model).run(records, advance)
    return records


class _ModelChallenge:
    """One model's harms against its checks."""

    def __init__(self, model: str, dataset: str, rules: Sequence[PassedRule]) -> None:
        self._model = model
        self._dataset = dataset
        self._labels = {}
        uses = Counter[str]()
        for rule in rules:
            label = f"{rule.test} ({rule.check.name})"
            uses[label] += 1
            self._labels[rule] = f"{label} no. {uses[label]}" if uses[label] > 1 else label
        self._left_out = {rule: _NO_MODEL for rule in rules if rule.audit is None}
        self._left_out |= {rule: _ESTIMATED for rule in rules if rule.audit and rule.result.outcomes.survey}
        replayed = [rule for rule in rules if rule not in self._left_out]
        candidates = replays(model, replayed)
        self._injector = HarmInjector(keeps_scores=not any(replay.samples for replay in candidates))
        self._replays = list(self._sound(candidates))

    def _sound(self, candidates: Sequence[Replay]) -> Iterator[Replay]:
        """A check takes part only if it passes again with no harm, so that a catch is the harm's doing."""
        for replay in candidates:
            try:
                faults = {
                    rule: f"it was {check.verdict} when replayed with no harm: the model changed, or samples"
                    for rule, check in replay.run(self._injector, NO_HARM)
                    if check.verdict != "pass"
                }
            except InputError as error:
                faults = dict.fromkeys(replay.rules, f"{_ENDED}: {masked(str(error))}")
            self._left_out |= faults
            if kept := [rule for rule in replay.rules if rule not in faults]:
                yield Replay(self._model, kept)

    def run(self, records: ChallengeRecords, advance: Callable[[], None]) -> None:
        model, dataset = self._model, self._dataset
        records["challenge_checks"].extend(
            ChallengedCheck(
                model=model,
                dataset=dataset,
                label=label,
                test=rule.test,
                name=rule.check.name,
                left_out=self._left_out.get(rule),
                is_of_log=rule.result.outcomes.origin.kind == "logs",
            )
            for rule, label in self._labels.items()
        )
        if not self._replays:
            return
        widest = max(self._replays, key=lambda replay: (replay.makes_lists, len(replay.data.users)))
        scope = PolicyScope.of([rule for replay in self._replays for rule in replay.rules])
        planner = HarmPlanner(self._injector, self._model, widest.model, widest.data, scope)
        adviser = Adviser(planner, for_policy_file=all(rule.is_of_policy_file for rule in widest.rules))
        for harm in [*HARMS, *(PROVIDER_HARMS if scope.providers else ())]:
            try:
                planned = planner.aim(harm)
            except (CannotPlant, InputError) as reason:
                is_gap = getattr(reason, "is_gap", True)
                records["challenge_not_planted"].append(
                    UnplantedHarm(
                        harm=harm.name,
                        model=model,
                        dataset=dataset,
                        reason=masked(str(reason)),
                        is_gap=is_gap,
                    )
                )
            else:
                for strength in STRENGTHS:
                    trial = self._trial(harm.name, planned, strength)
                    if strength == 1 and not trial["caught"]:
                        trial["would_catch"] = adviser.would_catch(planned.spec)
                    records["challenge"].append(trial)
            if harm in HARMS:
                advance()

    def _trial(self, harm: str, planned: PlannedHarm, strength: float) -> Trial:
        by: dict[str, str] = {}
        errors = []
        for replay in self._replays:
            if planned.spec.effect.scores is None and not replay.makes_lists:
                continue  # It would get the same scores as with no harm, and pass as it did then.
            try:
                checks = replay.run(self._injector, replace(planned.spec, strength=strength))
                by |= {self._labels[rule]: check.verdict for rule, check in checks if check.verdict != "pass"}
            except InputError as error:
                errors.append(f"{replay.rules[0].test}: {masked(str(error))}")
        # A table and its measures refer to each other, so each trial's arrays would wait for the collector.
        gc.collect(0)
        return Trial(
            harm=harm,
            strength=strength,
            model=self._model,
            dataset=self._dataset,
            caught=bool(by),
            by=list(by),
            failed="fail" in by.values(),
            what=planned.text,
            errors=errors,
            would_catch=[],
        )
