"""Finding the least lifts that meet the demands.

Sorting by score plus a lift gives the lists with the most attention-weighted score for their exposure: the
lifts are the Lagrange multipliers of that linear programme. They are found by dual ascent. Each lift has its
own step, which grows while its demand stays on one side and halves when it crosses (Riedmiller and Braun's
Rprop), so the scale of the model's scores does not matter.

A lift that reads no attribute goes to the lists that have little of its category. Looking far down a
large catalogue tells best who lacks it, but in a small one it tells nothing, so a few depths are fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse, special

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.categories import Matrix
from sirea_audit.repairs.candidates import Candidates
from sirea_audit.repairs.demands import Demand
from sirea_audit.repairs.lifts import LiftTable
from sirea_audit.repairs.serving import DEPTH

_MOST_ROUNDS = 120
#: A share is near enough when it is within this fraction of what is needed.
_TOLERANCE = 0.002
#: No lift is over this many times the spread of a list's scores: an item that far down was filtered out.
_LARGEST = 1_000
#: The gate's interval reaches this many standard errors.
_Z_GATE = 1.96
#: The chance to allow that other users leave some lifted category short of proof.
_MISS = 0.05
#: Two groups cannot both have more than the other, so the aim stops this far along from the threshold to 1.
_HIGHEST_AIM = 0.9
#: A lift may fade by its category's share among this many times k of a user's best items.
_DEPTHS = (1, 3, DEPTH)
#: It is gone at the first of these multiples of the best-off group's share that lets it reach the aims.
_FADES = (0.7, 1.0)


@dataclass(frozen=True, eq=False)
class Fitted:
    """`amounts` has one for each of the table's lifts. The rest have one for each demand."""

    table: LiftTable
    amounts: FloatArray
    #: The share that was aimed at.
    aims: FloatArray
    #: Whether the threshold itself was reached, on the users of the fit.
    met: BoolArray
    #: How far the shares fall short of the aims, summed over the lifts.
    shortfall: float
    #: The lists' total score, before the lifts are added.
    score: float


class _Reranker:
    """Each user's attention by category, and the lists' total score, under any bonuses by category."""

    def __init__(self, candidates: Candidates, membership: Matrix, weights: FloatArray) -> None:
        self._candidates = candidates
        self._weights = weights / weights.sum()
        self.spread = _spread(candidates, len(weights))
        users, categories = len(candidates.item), membership.shape[1]
        # From each user's candidates to the same user's categories.
        cell, category = membership[candidates.item.ravel()].nonzero()
        column = cell.astype(np.int64) // candidates.item.shape[1] * categories + category
        shape = candidates.item.size, users * categories
        self._carries = sparse.csr_array((np.ones(len(cell)), (cell, column)), shape=shape)
        self._scores = np.where(candidates.item >= 0, candidates.base, 0).ravel()

    def __call__(self, bonuses: FloatArray) -> tuple[FloatArray, float]:
        base = self._candidates.base
        bonus = (self._carries @ bonuses.ravel()).reshape(base.shape)
        bonus[self._candidates.seen] = 0
        head = np.argsort(-(base + bonus), axis=1, kind="stable")[:, : len(self._weights)]
        cells = (head + base.shape[1] * np.arange(len(base))[:, None]).ravel()
        attention = np.tile(self._weights, len(base))
        return (attention @ self._carries[cells]).reshape(len(base), -1), float(
            attention @ self._scores[cells]
        )


class _Aims:
    """How much of its category each demand's audience has, and how much it needs to pass on other users."""

    def __init__(self, table: LiftTable, demands: Sequence[Demand], rows: BoolArray, held_out: int) -> None:
        audiences = list(
            dict.fromkeys(one for demand in demands for one in (demand.audience, demand.rival) if one)
        )
        members = np.array([audience.members[rows] for audience in audiences], dtype=float)
        self._sizes = members.sum(axis=1, keepdims=True)
        self._averages = sparse.csr_array(members / self._sizes)
        row = {audience: at for at, audience in enumerate([*audiences, None])}
        column = {category: at for at, category in enumerate(table.items)}
        columns = np.array([column[demand.lift.category] for demand in demands])
        self._own = np.array([row[demand.audience] for demand in demands]), columns
        self._rival = np.array([row[demand.rival] for demand in demands]), columns
        self._factor, self._variance, self._threshold, is_proven = np.array(
            [(demand.factor, demand.variance, demand.threshold, demand.must_be_proven) for demand in demands]
        ).T
        # The held-out users' standard error is this many times the fit's, and both estimates err.
        theirs = np.sqrt(rows.sum() / held_out)
        lifted = {demand.lift.category for demand in demands if demand.is_short and demand.must_be_proven}
        z_pass = -special.ndtri(_MISS / max(len(lifted), 1))
        self._margin = is_proven * (_Z_GATE * theirs + z_pass * np.hypot(1, theirs))
        self._at_first: FloatArray | None = None
        position = {lift: at for at, lift in enumerate(table.lifts)}
        #: For each demand, the position of its lift.
        self.lift = np.array([position[demand.lift] for demand in demands])

    def highest(self, shares: FloatArray) -> FloatArray:
        """Each category's share, for the audience that has the most of it."""
        return np.asarray((self._averages @ shares).max(axis=0))

    def __call__(self, shares: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The share, the one that is aimed at, and the one at the threshold.

        The first call must be unlifted.
        """
        means = self._averages @ shares
        variances = ((self._averages @ shares**2 - means**2) / self._sizes + self._sizes**-2) / np.maximum(
            means, 1e-6
        ) ** 2
        means, variances = (
            np.pad(part, ((0, 1), (0, 0)), constant_values=fill)
            for part, fill in ((means, 1), (variances, 0))
        )
        if self._at_first is None:
            self._at_first = means[self._rival]
        # What other lifts crowd out of the rival's lists earns no credit.
        due = self._factor * np.maximum(means[self._rival], self._at_first)
        error = np.sqrt(variances[self._own] + variances[self._rival] + self._variance)
        threshold = self._threshold
        aim = np.minimum(
            threshold * np.exp(np.minimum(self._margin * error, 9)),
            threshold + _HIGHEST_AIM * (1 - threshold),
        )
        return means[self._own], aim * due, threshold * due


def fit_lifts(
    table: LiftTable,
    demands: Sequence[Demand],
    candidates: Candidates,
    *,
    users: pd.DataFrame,
    rows: BoolArray,
    weights: FloatArray,
    held_out: int,
) -> Fitted:
    """`rows` marks the `users` of the `candidates`. `weights` are the ranks'. `held_out` users verify."""
    membership = table.membership(candidates.items)
    rerank = _Reranker(candidates, membership, weights)
    aims = _Aims(table, demands, rows, held_out)
    depths = [multiple * table.k for multiple in _DEPTHS] if table.fades else [table.depth]
    fits = []
    for fade in _FADES:
        for depth in depths:
            trial = replace(table, depth=depth)
            shares = trial.shares(candidates.best, membership)
            trial = _fading_at(trial, fade * np.maximum(aims.highest(shares), 1 / depth))
            fits.append(_ascend(trial, trial.reach(users[rows], shares), rerank, aims))
        best = _best(fits)
        if best.shortfall == 0 or not table.fades:
            break
    return best


def _fading_at(table: LiftTable, shares: FloatArray) -> LiftTable:
    """The table, with each lift that fades gone at its category's entry in `shares`."""
    lifts = tuple(
        replace(lift, fades_at=round(share, 4)) if lift.fades_at else lift
        for lift, share in zip(table.lifts, shares[table.columns].tolist(), strict=True)
    )
    return replace(table, lifts=lifts)


def _ascend(table: LiftTable, reach: FloatArray, rerank: _Reranker, aims: _Aims) -> Fitted:
    """The best of the rounds. So a lift that helps no demand is left at nothing."""
    spread = rerank.spread
    amounts, direction = np.zeros((2, len(table.lifts)))
    step, growth = np.full(len(amounts), spread / 8), np.full(len(amounts), 2.0)
    rounds = []
    for _ in range(_MOST_ROUNDS):
        shares, score = rerank(table.by_category(reach, amounts))
        share, aimed, least = aims(shares)
        short = np.full(len(amounts), -np.inf)
        np.maximum.at(short, aims.lift, 1 - (share + 1e-12) / (aimed + 1e-12))
        missing = round(float(np.maximum(short - _TOLERANCE, 0).sum()), 3)
        rounds.append(Fitted(table, amounts, aimed, share >= least, missing, score))

        wanted = np.where(np.abs(short) > _TOLERANCE, np.sign(short), 0)
        wanted[((amounts == 0) & (wanted < 0)) | ((amounts == _LARGEST * spread) & (wanted > 0))] = 0
        if not np.any((wanted != 0) & (step > 1e-6 * spread)):
            break
        crossed = wanted * direction < 0
        growth[crossed] = 1.2
        step = np.where(crossed, step / 2, np.where(wanted * direction > 0, step * growth, step))
        amounts = np.clip(amounts + wanted * step, 0, _LARGEST * spread)
        direction = wanted
    return _best(rounds)


def _best(fits: Sequence[Fitted]) -> Fitted:
    return min(fits, key=lambda fitted: (fitted.shortfall, -fitted.score))


def _spread(candidates: Candidates, k: int) -> float:
    """How far a list's scores usually fall from its first rank to its last."""
    head = candidates.base[:, : k + 1]
    listed = np.isfinite(head)
    falls = head.max(axis=1) - head.min(axis=1, where=listed, initial=np.inf)
    return float(np.median(falls[falls > 0])) if (falls > 0).any() else 1.0
