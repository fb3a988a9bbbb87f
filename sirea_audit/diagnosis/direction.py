"""Under which value of the attribute the outcome is worse."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.diagnosis.outcomes import Mean, Outcome
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import MINIMUM_USERS


@dataclass(frozen=True)
class Direction:
    """The outcome is lower by `amount` as `harmed` than for the same people as `favoured`, or any other."""

    harmed: str
    favoured: str | None
    outcome: str
    unit: str
    amount: Estimate
    #: The amount as a share of the outcome's usual size.
    relative: float
    #: The mean outcome of those who have the harmed value.
    received: float


def direction(evidence: SituationEvidence, response: Response, outcome: Outcome) -> Direction | None:
    """A value is worse if its holders gain by leaving it and others lose by taking it, and neither denies it.

    That everyone loses by a flip, as with a model that personalises well, is no direction.
    """
    if evidence.groups is None or outcome.otherwise is None:
        return None
    code, names = pd.factorize(evidence.groups, sort=True)
    original = code[outcome.user]
    gain = outcome.otherwise - outcome.received
    taken = _taken(evidence, response, code[evidence.user], pd.Index(names))
    taken = taken if len(taken) == len(original) else taken[outcome.user]
    everyone = np.ones(outcome.shape[0], dtype=bool)
    directions = []
    sizes = np.bincount(code[code >= 0], minlength=len(names))
    for at, name in enumerate(names):
        if sizes[at] < MINIMUM_USERS:
            continue
        sides = []
        for rows, sign in ((original == at, 1), (taken == at, -1)):
            sums, weights = (
                np.bincount(outcome.user[rows], values, len(everyone)) for values in (gain[rows], None)
            )
            side = Mean.of(sign * sums.astype(float), weights.astype(float), everyone)
            if side.users > 1:
                sides.append(side)
        if not sides or any((side * -1).p_value(outcome.rounding) <= 0.025 for side in sides):
            continue
        both = sides[0] - sides[-1] * -1
        if both.p_value(outcome.rounding) <= 0.05 / len(names):
            shown = sides[0] if sides[0].p_value(outcome.rounding) <= 0.025 else both * 0.5
            other = str(names[1 - at]) if len(names) == 2 and sizes[1 - at] >= MINIMUM_USERS else None
            size = shown.interval(), shown.value / (float(np.mean(np.abs(outcome.otherwise))) or 1)
            holders = outcome.received[original == at]
            received = float(holders.mean() if holders.size else outcome.received.mean())
            directions.append(
                (both.value, Direction(str(name), other, outcome.name, outcome.unit, *size, received))
            )
    return max(directions, key=lambda entry: entry[0])[1] if directions else None


def _taken(
    evidence: SituationEvidence, response: Response, original: IntArray, names: "pd.Index[str]"
) -> IntArray:
    """The group that each instance was flipped to, or -1 where a file of predictions does not say."""
    if response.alternative is None or not evidence.alternatives:
        return np.where((original >= 0) & (len(names) == 2), 1 - original, -1)
    codes = np.array([names.get_indexer(pd.Index(groups)) for groups in evidence.alternatives])
    return np.asarray(codes[response.alternative, evidence.user])
