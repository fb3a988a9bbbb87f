"""Planting each harm in each gated model, and replaying the policy's checks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sirea_audit.challenge.advice import Adviser
from sirea_audit.challenge.aiming import Aimed, CannotPlant, Scene
from sirea_audit.challenge.harms import HARMS, STRENGTHS, Effect
from sirea_audit.challenge.planting import Plot, Victims, Workshop
from sirea_audit.challenge.policy import Concerns, PassedRule, Replay, replays
from sirea_audit.challenge.result import Challenge, Challenged, Trial, Unplanted
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.runtime.progress import progress

_NO_HARM = Plot(Effect("nothing"), Victims("nobody", frozenset()), k=1)
_NO_MODEL = "its result was not made in this run by situation_test or group_audit, so it has no model to harm"
_ENDED = "it could not be replayed. If the model needs a fixture that has ended, give that scope='session'"


def challenge(guards: Sequence[PassedRule]) -> Challenge:
    """A model is known by its name and its data set's."""
    gated: dict[tuple[str, str], list[PassedRule]] = {}
    for guard in guards:
        audit = guard.result.outcomes.origin
        if not audit.is_control:
            gated.setdefault((str(guard.rule.model), audit.dataset or ""), []).append(guard)
    found = Challenge([], [], [])
    with progress("Planting harms", len(gated) * len(HARMS)) as advance:
        for (model, dataset), its in gated.items():
            _Contest(model, dataset, its, found).run(advance)
    return found


class _Contest:
    """One model's harms against its checks."""

    def __init__(self, model: str, dataset: str, guards: Sequence[PassedRule], found: Challenge) -> None:
        self._model, self._dataset, self._guards, self._found = model, dataset, guards, found
        self._workshop, self._labels, uses = Workshop(), {}, Counter[str]()
        for guard in guards:
            label = f"{guard.test} ({guard.check.name})"
            uses[label] += 1
            self._labels[guard] = f"{label} no. {uses[label]}" if uses[label] > 1 else label
        self._left_out = {guard: _NO_MODEL for guard in guards if guard.audit is None}
        self._replays = list(self._sound(replays(model, [g for g in guards if g not in self._left_out])))

    def _planter(self, plot: Plot) -> Callable[[Any, Dataset], Any]:
        return partial(self._workshop.plant, plot, self._model)

    def _sound(self, candidates: Sequence[Replay]) -> Iterator[Replay]:
        """A check takes part only if it passes again with no harm, so that a catch is the harm's doing."""
        for replay in candidates:
            try:
                faults = {
                    guard: f"it was {check.verdict} when replayed with no harm: the model changed, or samples"
                    for guard, check in replay.run(self._planter(_NO_HARM))
                    if check.verdict != "pass"
                }
            except InputError as error:
                faults = dict.fromkeys(replay.guards, f"{_ENDED}: {error}")
            self._left_out |= faults
            if kept := [guard for guard in replay.guards if guard not in faults]:
                yield Replay(self._model, kept)

    def run(self, advance: Callable[[], None]) -> None:
        model, dataset = self._model, self._dataset
        self._found.checks.extend(
            Challenged(
                model=model,
                dataset=dataset,
                label=label,
                test=guard.test,
                name=guard.check.name,
                left_out=self._left_out.get(guard),
                is_of_log=guard.result.outcomes.origin.kind == "logs",
            )
            for guard, label in self._labels.items()
        )
        if not self._replays:
            return
        widest = max(self._replays, key=lambda one: (one.makes_lists, len(one.data.users)))
        concerns = Concerns.of([guard for replay in self._replays for guard in replay.guards])
        scene = Scene(self._workshop, self._model, widest.model, widest.data, concerns)
        adviser = Adviser(scene)
        for harm in HARMS:
            try:
                aimed = scene.aim(harm)
            except (CannotPlant, InputError) as reason:
                is_gap = getattr(reason, "is_gap", True)
                self._found.unplanted.append(
                    Unplanted(harm=harm.name, model=model, dataset=dataset, reason=str(reason), is_gap=is_gap)
                )
            else:
                for strength in STRENGTHS:
                    trial = self._trial(harm.name, aimed, strength)
                    if strength == 1 and not trial["caught"]:
                        trial["would_catch"] = adviser.would_catch(aimed.plot)
                    self._found.trials.append(trial)
            advance()

    def _trial(self, harm: str, aimed: Aimed, strength: float) -> Trial:
        by: dict[str, str] = {}
        errors = []
        for replay in self._replays:
            try:
                checks = replay.run(self._planter(replace(aimed.plot, strength=strength)))
                by |= {
                    self._labels[guard]: check.verdict for guard, check in checks if check.verdict != "pass"
                }
            except InputError as error:
                errors.append(f"{replay.guards[0].test}: {error}")
        return Trial(
            harm=harm,
            strength=strength,
            model=self._model,
            dataset=self._dataset,
            caught=bool(by),
            by=list(by),
            failed="fail" in by.values(),
            what=aimed.text,
            errors=errors,
            would_catch=[],
        )
