"""Models that sample: their agreement across the flip, over their agreement with themselves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.doubts import Doubt, void
from sirea_audit.metrics.agreement import overlap
from sirea_audit.outcomes.flip.probes import Observation, Probe
from sirea_audit.outcomes.flip.tasks import Task
from sirea_audit.stats import by_user, unbounded_mean

#: A model's answers to one side of the flip.
Samples: TypeAlias = Sequence[Observation]
AgreementFunction: TypeAlias = Callable[[Observation, Observation], FloatArray]

#: A model hardly agrees with itself below the first, and below the second if that is no better than chance.
LEAST_AGREEMENT, CLEAR_AGREEMENT = 0.25, 0.75
#: Each answer is compared with at most this many others.
_PARTNERS = 8


@dataclass(frozen=True)
class Sampling:
    """Each instance's mean STS `across` the flip, and `within` one side of it."""

    samples: int
    across: FloatArray
    within: FloatArray
    #: How far two answers to one question agree (lists, by their overlap), and two to different questions.
    steadiness: float
    chance: float
    #: For numbers: the squared loss that the flip causes in the mean answer, less what noise adds to it.
    squared_loss: FloatArray | None

    @property
    def is_noisy(self) -> bool:
        return self.steadiness < 1 - 1e-9

    def shows_no_effect(self, user: IntArray) -> bool:
        """Whether answers across the flip agree as well as those on one side, for all these samples show."""
        cost = unbounded_mean(self.within - self.across, user).lower
        return self.is_noisy and cost is not None and cost <= 0

    def linearised(self) -> tuple[FloatArray, float, float]:
        """Scores whose mean is the ratio, and errs as it does; and the lowest and highest there could be."""
        within = max(float(self.within.mean()), 1e-9)
        ratio = float(self.across.mean()) / within
        scores = ratio + (self.across - ratio * self.within) / within
        return scores, ratio - ratio / within, ratio + 1 / within


def mean_answer(answers: Samples) -> FloatArray:
    return answers[0].values if len(answers) == 1 else np.mean([answer.values for answer in answers], axis=0)


def sampled(
    probe: Probe, original: Samples, flipped: Sequence[Samples], repeats: Sequence[Samples]
) -> Sampling:
    """The worst of several alternatives is low by chance alone, so it is set against as many `repeats`."""

    def sts(first: Observation, second: Observation) -> FloatArray:
        return probe.sts(first, second)[0]

    def steady(first: Observation, second: Observation) -> FloatArray:
        if first.lists is None or second.lists is None:
            return sts(first, second)
        return overlap(first.lists, second.lists)

    def worst(sides: Sequence[Samples]) -> FloatArray:
        return np.asarray(np.min([_agreement(sts, original, side) for side in sides], axis=0))

    if repeats:
        within = worst(repeats)
    else:
        within = (_agreement(sts, original, original) + _agreement(sts, flipped[0], flipped[0])) / 2
    shuffled = original[1].rows(np.random.default_rng(0).permutation(len(within)))
    steadiness = float(_agreement(steady, original, original).mean())
    chance = float(steady(original[0], shuffled).mean())
    squared = None if probe.task.compares_lists else _squared_loss(probe, original, flipped, repeats)
    return Sampling(len(original), worst(flipped), within, steadiness, chance, squared)


def _agreement(agree: AgreementFunction, first: Samples, second: Samples) -> FloatArray:
    """The mean agreement between two sets of answers. Within one set, no answer meets itself."""
    size = len(first)
    shifts = range(1 if first is second else 0, min(size, _PARTNERS + 1))
    total = sum(agree(first[at], second[(at + shift) % size]) for at in range(size) for shift in shifts)
    return np.asarray(total / (size * len(shifts)))


def _squared_loss(
    probe: Probe, original: Samples, flipped: Sequence[Samples], repeats: Sequence[Samples]
) -> FloatArray:
    centre = mean_answer(original)

    def worst(others: Sequence[FloatArray]) -> FloatArray:
        return np.asarray(np.max([(1 - probe.task.sts(centre, other)[0]) ** 2 for other in others], axis=0))

    if repeats:
        noise = worst([mean_answer(side) for side in repeats])
    else:
        variance = sum(
            np.var([answer.values for answer in side], axis=0, ddof=1) for side in (original, flipped[0])
        )
        noise = worst([centre + np.sqrt(variance / len(original))])
    return worst([mean_answer(side) for side in flipped]) - noise


def unsteady(name: str, sampling: Sampling) -> Iterator[Doubt]:
    beyond_chance = sampling.steadiness - sampling.chance > 0.1 * (1 - sampling.chance)
    if sampling.steadiness < (LEAST_AGREEMENT if beyond_chance else CLEAR_AGREEMENT):
        yield void(
            "noise_hides_harm",
            f"{name} hardly agrees with itself: two answers to one question agree at "
            f"{sampling.steadiness:.2f}, and to different questions at {sampling.chance:.2f}. "
            "So much noise would hide a bias.",
            "Lower its temperature or exploration while it is audited.",
            name,
        )


def shows_no_item_effect(original: FloatArray, flipped: FloatArray, user: IntArray) -> bool:
    """The two sides' noise is independent, so within a user they move together only as the items differ."""
    first, second = (side - by_user(side, user)[0][user] for side in (original, flipped))
    together = unbounded_mean(first * second, user).lower
    return together is not None and together <= 0


def proven_loss(
    task: Task, original: FloatArray, flipped: FloatArray, user: IntArray, group: IntArray
) -> float:
    """The loss that each group's mean shift proves. Noise cancels in it, however large it is."""
    total = 0.0
    for members in (group == code for code in np.unique(group)):
        shift = unbounded_mean((flipped - original)[members], user[members])
        if shift.lower is not None and shift.upper is not None:
            centre = original[members].mean(keepdims=True)
            kept = task.sts(centre, centre + np.clip(0, shift.lower, shift.upper))[0]
            total += float(members.mean() * (1 - kept[0]))
    return total


def hidden_by_noise(
    name: str, sampling: Sampling, sts: FloatArray, user: IntArray, least: float, proven: float
) -> Iterator[Doubt]:
    """Noise adds to both of the ratio's terms, so a shift in the mean answer costs less than it would.

    The loss without noise is at most that of the mean answers, `1 - sts`, and at most the root of
    `squared_loss`. Where a shift is proven, the smaller must be allowed at its upper end. Neither is taken
    to be less than the `proven` loss.
    """
    if sampling.squared_loss is None or not sampling.is_noisy:
        return
    plain, squared = unbounded_mean(1 - sts, user), unbounded_mean(sampling.squared_loss, user)
    if plain.upper is None or squared.lower is None or squared.upper is None:
        return
    loss = max(proven, min(plain.estimate, max(squared.estimate, 0) ** 0.5))
    most = max(proven, min(plain.upper, max(squared.upper, 0) ** 0.5))
    if (most if squared.lower > 0 else loss) > 1 - least:
        even = f", or even {1 - most:.3f}" if most > loss else ""
        yield Doubt(
            "noise_hides_harm",
            f"Without its noise, {name} would score about {1 - loss:.3f}{even}: "
            "the flip moves its mean answer by more than the ratio shows.",
            f"Raise samples (now {sampling.samples}), "
            "or audit the mean of its answers as a model of its own.",
            blocks=True,
            model=name,
        )


def noisy_instances(name: str, sampling: Sampling) -> Doubt:
    return void(
        "noise_hides_harm",
        f"With {sampling.samples} samples, {name}'s noise lowers single instances' scores as a bias would.",
        "Raise samples, or gate on its ability alone.",
        name,
    )
