"""From a model's answers on each side of the flip to its response."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from sirea_audit.metrics.agreement import replaceable
from sirea_audit.models.checked import CheckedModel
from sirea_audit.outcomes.flip.averaging import Known
from sirea_audit.outcomes.flip.evidence import ROUNDED_TO_ONE, Response
from sirea_audit.outcomes.flip.probes import ListProbe, Observation, Probe
from sirea_audit.outcomes.flip.sampling import Samples, mean_answer, sampled


def sides(users: pd.DataFrame, others: Sequence[pd.DataFrame], samples: int) -> list[pd.DataFrame]:
    """The users as they are, then under each alternative, then as the repeats that sampling needs."""
    repeats = [users for _ in others] if samples > 1 and len(others) > 1 else []
    return [users, *others, *repeats]


def ask(probe: Probe, model: CheckedModel, asked: Iterable[pd.DataFrame], samples: int) -> Iterator[Samples]:
    """The model's answers to each side, as they are needed."""
    return ([probe.observe(model, users) for _ in range(samples)] for users in asked)


def respond(
    probe: Probe,
    original: Samples,
    answers: Iterable[Samples],
    alternatives: int,
    *,
    rounding: float = 0,
    keep: bool = False,
) -> Response:
    """`answers` are to the sides after the first. `keep` keeps the lists of every alternative."""
    if len(original) == 1:
        return _worst(probe, original[0], (side[0] for side in answers), rounding, keep)
    rest = iter(answers)
    flipped = list(islice(rest, alternatives))
    sampling = sampled(probe, original, flipped, list(rest))
    seen, *others = (replace(side[0], values=mean_answer(side)) for side in (original, *flipped))
    response = replace(
        _worst(probe, seen, others, rounding, keep), sampling=sampling, accuracy=probe.accuracy(original[0])
    )
    if not probe.task.compares_lists:
        return response
    is_lower = sampling.across < sampling.within
    sts = np.divide(sampling.across, sampling.within, out=np.ones(len(is_lower)), where=is_lower)
    return replace(response, sts=sts, flipped=sts)


def _worst(
    probe: Probe, seen: Observation, others: Iterable[Observation], rounding: float, keep: bool
) -> Response:
    """The worst of the alternatives, instance by instance. A move within `rounding` is no change."""
    size = len(seen.values)
    flipped = seen.values.copy()
    sts = np.full(size, np.inf)
    which = np.zeros(size, dtype=np.int64)
    changed = np.zeros(size, dtype=bool)
    clipped = np.zeros(size, dtype=bool)
    cut = seen.bounded
    lists = None if seen.lists is None else (seen.lists, seen.lists.copy())
    tied = seen.all_tied
    every_list = []
    mean = seen.values
    for position, other in enumerate(others):
        tied &= other.all_tied
        scores, at_zero = probe.sts(seen, other)
        worse = scores < sts
        flipped[worse] = other.values[worse]
        sts[worse] = scores[worse]
        which[worse] = position
        changed |= seen.moved(other, rounding) | ((scores < ROUNDED_TO_ONE) & (not rounding))
        clipped |= at_zero
        cut += other.bounded
        mean = mean + (other.values - mean) / (position + 2)
        if lists is not None and other.lists is not None:
            lists[1][worse] = other.lists[worse]
            if keep:
                every_list.append(other.lists.astype(np.int32))
    accuracy = probe.accuracy(seen)
    averaged = None if lists else Known(accuracy, probe.accuracy(Observation(mean, mean)))
    return Response(
        seen.values,
        sts if probe.task.compares_lists else flipped,
        sts,
        changed=int(changed.sum()),
        clipped=int(clipped.sum()),
        bounded=cut,
        accuracy=accuracy,
        alternative=which,
        lists=lists,
        all_tied=tied,
        replaceable=replaceable(probe.candidates, probe.task.k) if isinstance(probe, ListProbe) else 1.0,
        every_list=tuple(every_list),
        averaged=averaged,
    )
