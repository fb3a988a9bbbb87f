"""Proposing segments, on one half of the users. Nothing here is evidence: the other half decides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.diagnosis.conditions import LEAST_USERS, Condition, SegmentFeatures, on_side
from sirea_audit.diagnosis.outcomes import Outcome, Segment

ROUNDS = 4
BEAM = 4
#: On the users, and on the items.
MOST_CONDITIONS = 3, 2
#: Of one column, those whose members are harmed most; and of all columns.
MOST_OF_A_COLUMN, MOST_IN_ALL = 40, 300
#: What a condition must add to the sum of squares explained, in units of the noise's variance.
PENALTY = 6.0
#: A proposal loses each condition that is weaker than this, or that adds under a tenth of the harm.
P_TO_KEEP, LEAST_PART = 0.005, 0.1
#: And each whose opposite loses this part of what the segment loses, relative to what was to be expected.
ALIKE = 0.8
#: A part of a segment is a segment too, if its harm is this many times the whole's.
SHARPER = 1.5
#: Up to this many rows and items, a product with a dense table of conditions is the quicker.
_DENSE_UP_TO = 30_000


def p_value(outcome: Outcome, segment: Segment) -> float:
    """The weakest of a segment's claims: that there is harm, and that each condition adds to it."""
    claims = _claims(outcome, segment)
    return max(outcome.harm(segment).p_value(outcome.rounding), *claims.values()) if claims else 1.0


def _claims(outcome: Outcome, segment: Segment) -> dict[Condition, float]:
    least = max(outcome.rounding, LEAST_PART * outcome.harm(segment).value)
    # Under a flip, a group is compared with itself, so naming it claims nothing.
    free = segment[1:] if outcome.paired and outcome.groups else segment
    claims = {condition: outcome.owed_to(segment, condition).p_value(least) for condition in free}
    # Those who had more to lose, and lost the same part of it, are no worse off.
    for condition in free if outcome.paired else on_side(free, "item"):
        if outcome.relative(segment, condition) > ALIKE * outcome.relative(segment):
            claims[condition] = 1.0
    return claims


def propose(outcome: Outcome, features: SegmentFeatures) -> Iterator[tuple[Segment, Sequence[Segment]]]:
    """Each segment, with the earlier ones whose rows were set aside to find it."""
    candidates = _CandidateConditions.of(outcome, features)
    earlier: list[Segment] = []
    for _ in range(ROUNDS):
        scorer = _SegmentScorer(outcome, candidates)
        segment = scorer.best()
        if segment is None:
            return
        yield segment, tuple(earlier)
        sharper = scorer.sharper(segment)
        if sharper:
            yield sharper, tuple(earlier)
        earlier.append(segment)
        outcome = outcome.without(segment)


@dataclass(frozen=True, eq=False)
class _CandidateConditions:
    """The conditions worth trying. `meets` has a row for each of `who`, and `carried` for each item."""

    who: IntArray
    of_users: list[Condition]
    meets: BoolArray
    of_items: list[Condition]
    carried: "sparse.csc_array[np.float64]"

    @classmethod
    def of(cls, outcome: Outcome, features: SegmentFeatures) -> "_CandidateConditions":
        who = np.flatnonzero(outcome.present)
        loss = outcome.cells["loss"]
        weight = outcome.cells["weight"]
        users = np.ones(outcome.shape[0])
        of_users = _promising(features.of_users, *(outcome.sums(of, (), None) for of in ("loss", "weight")))
        of_items = []
        if outcome.shape[1] > 1:
            # A harm to one group is a gain to the others, so the groups are not added up.
            sides = [group.holds.astype(np.float64) for group in outcome.groups[:MOST_OF_A_COLUMN]] or [users]
            sums = [np.array([side @ cells for side in sides]).T for cells in (loss, weight)]
            of_items = _promising(features.of_items, *sums)
        meets = (
            np.array([condition.holds[who] for condition in of_users], dtype=bool)
            .reshape(len(of_users), len(who))
            .T
        )
        carried = _membership(
            [np.arange(outcome.shape[1]), *(condition.members for condition in of_items)], outcome.shape[1]
        )
        return cls(who, of_users, meets, of_items, carried)

    @cached_property
    def dense(self) -> FloatArray:
        return self.carried.toarray(order="C")


def _promising(conditions: Sequence[Condition], sums: FloatArray, weights: FloatArray) -> list[Condition]:
    """Where there are too many, those whose members differ most from the mean."""
    columns = defaultdict(list)
    for at, condition in enumerate(conditions):
        columns[condition.column].append(at)
    if len(conditions) <= MOST_IN_ALL and all(
        len(of_column) <= MOST_OF_A_COLUMN for of_column in columns.values()
    ):
        return list(conditions)
    residual = sums - weights * sums.sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    members = _membership([condition.members for condition in conditions], len(sums)).T
    merit = ((members @ residual) ** 2 / (members @ weights + 1e-12)).reshape(len(conditions), -1).max(axis=1)

    def best(among: list[int], most: int) -> list[int]:
        return sorted(among, key=lambda at: -merit[at])[:most]

    ranked = [at for of_column in columns.values() for at in best(of_column, MOST_OF_A_COLUMN)]
    return [conditions[at] for at in sorted(best(ranked, MOST_IN_ALL))]


def _membership(members: Sequence[IntArray], size: int) -> "sparse.csc_array[np.float64]":
    """A column for each set of members."""
    starts = np.cumsum([0, *map(len, members)])
    shape = (size, len(members))
    return sparse.csc_array((np.ones(starts[-1]), np.concatenate(members), starts), shape=shape)


class _SegmentScorer:
    """Scores every way to add a condition on the users and one on the items to a segment, at once.

    Each user's losses and weights are first summed over the items of every item condition. One product with
    the table of who meets each user condition then gives those sums for every pair of conditions. A pair's
    score is the sum of squares that a split there explains, as in a regression tree, less a penalty for
    each condition. `on` are conditions on the items that already hold.
    """

    def __init__(self, outcome: Outcome, candidates: _CandidateConditions, on: Segment = ()) -> None:
        self.outcome = outcome
        self.candidates = candidates
        self.on = on
        chosen = outcome.items(on).astype(np.float64)

        def by_user(source: Outcome, of: str) -> FloatArray:
            cells = source.by_user[of][candidates.who]
            cells.data *= chosen[cells.indices]
            cells.eliminate_zeros()
            if max(cells.nnz, len(chosen)) <= _DENSE_UP_TO:
                return np.asarray(cells @ candidates.dense, dtype=np.float32)
            return np.asarray((cells @ candidates.carried).toarray(), dtype=np.float32)

        loss = by_user(outcome, "loss")
        weight = np.ones_like(loss) if outcome.shares else by_user(outcome, "weight")
        parts = [loss, weight, (weight > 0).astype(np.float32)]
        if outcome.history is not None:
            known = outcome.history.present[candidates.who, None]
            parts += [by_user(outcome.history, "level"), np.broadcast_to(known, loss.shape)]
        self.sums = np.stack(parts, axis=1, dtype=np.float32)
        self.totals = self.sums.sum(axis=0, dtype=np.float64)
        total = np.maximum(self.totals[1], 1e-12)
        self.noise = np.sum((loss - weight * self.totals[0] / total) ** 2, axis=0) / total
        self._scored: dict[Segment, tuple[FloatArray, FloatArray]] = {}
        self._narrower: dict[Segment, _SegmentScorer] = {}

    def _on(self, items: Segment) -> "_SegmentScorer":
        if items not in self._narrower:
            self._narrower = {items: _SegmentScorer(self.outcome, self.candidates, items)}
        return self._narrower[items]

    @cached_property
    def _meets(self) -> FloatArray:
        return np.column_stack([np.ones(len(self.candidates.who), dtype=np.float32), self.candidates.meets])

    def scores(self, base: Segment) -> tuple[FloatArray, FloatArray]:
        """The penalised sum of squares explained, and the harm. Row and column 0 add no condition."""
        if base not in self._scored:
            with np.errstate(divide="ignore", invalid="ignore"):
                self._scored[base] = self._score(base)
        return self._scored[base]

    def _score(self, base: Segment) -> tuple[FloatArray, FloatArray]:
        outcome = self.outcome
        rows = self.outcome.users(base)[self.candidates.who]
        inside = np.tensordot(self._meets[rows], self.sums[rows], (0, 0)).swapaxes(0, 1).astype(np.float64)
        loss, weight, users = inside[:3]
        harm = loss / weight
        if outcome.paired and outcome.shares:
            excess, size = harm, weight
        else:
            whole = self._whole(base)[:, None] if outcome.paired else self.totals
            rest = whole[:, None] - inside[: len(whole)]
            expected = rest[0] / rest[1]
            if outcome.history is not None:
                expected = expected * np.fmin(inside[3] / inside[4] / (rest[3] / rest[4]), 1)
            excess, size = harm - expected, weight * rest[1] / (weight + rest[1])
            size = np.where(rest[1] > 1e-3 * weight, size, np.nan)
            harm, excess = (harm, np.minimum(harm, excess)) if outcome.paired else (excess, excess)
        added = np.add.outer(np.arange(len(loss)) > 0, (np.arange(loss.shape[1]) > 0).astype(int))
        named = len(base) - bool(outcome.groups) + len(self.on) + added
        score = size * excess**2 * 0.99**named - PENALTY * self.noise * named
        fits = (users >= LEAST_USERS) & (excess > outcome.rounding) & (harm > 0) & ~np.isnan(score)
        return np.where(fits, score, -np.inf), harm

    def _whole(self, base: Segment) -> FloatArray:
        """The loss and the weight of the group that the segment begins with, on all items."""
        users = self.outcome.users(base[:1] if self.outcome.groups else ())
        return np.array([self.outcome.sums(of, (), None) @ users for of in ("loss", "weight")])

    def extended(self, base: Segment, row: int, column: int) -> Segment:
        users, items = self.candidates.of_users, self.candidates.of_items
        return (*base, *users[row - 1 : row], *self.on, *items[column - 1 : column])

    def _ranked(self, bases: Sequence[Segment]) -> list[tuple[float, Segment]]:
        """For each base and each column of the users, the best segment."""
        ranked: list[tuple[float, Segment]] = []
        names = ["", *(condition.column for condition in self.candidates.of_users)]
        for base in bases:
            score = self.scores(base)[0]
            taken = set()
            column = score.argmax(axis=1)
            best = score.max(axis=1)
            for row in np.argsort(-best, kind="stable")[: np.sum(best > -np.inf)].tolist():
                if names[row] not in taken:
                    taken.add(names[row])
                    ranked.append((best[row], self.extended(base, row, column[row])))
        return sorted(ranked, key=lambda entry: -entry[0])

    def best(self) -> Segment | None:
        """A beam search over the users' conditions, then one more on the items."""
        bases: list[Segment] = [(group,) for group in self.outcome.groups] or [()]
        ranked: list[tuple[float, Segment]] = []
        while bases and len(bases[0]) < MOST_CONDITIONS[0]:
            level = self._ranked(bases)
            ranked += level
            of_users = [on_side(segment, "user") for _, segment in level]
            longer = {frozenset(base): base for base in of_users if len(base) > len(bases[0])}
            bases = list(longer.values())[:BEAM]
        ranked.sort(key=lambda entry: -entry[0])
        for _, segment in [entry for entry in ranked if entry[0] > 0][:BEAM]:
            kept = self._pruned(self._polished(segment))
            if kept:
                return kept
        return None

    def _polished(self, segment: Segment) -> Segment:
        """With each condition on the users chosen again given the others, and a second on the items."""
        users = on_side(segment, "user")
        fixed = int(bool(self.outcome.groups))
        others = [(*users[:at], *users[at + 1 :]) for at in range(fixed, len(users))] or [users]
        score, segment = self._ranked(others)[0]
        on = on_side(segment, "item")
        if on:
            users = on_side(segment, "user")
            narrower = self._on(on)
            scores = narrower.scores(users)[0][0]
            if scores.max() > score:
                return narrower.extended(users, 0, int(scores.argmax()))
        return segment

    def _pruned(self, segment: Segment) -> Segment | None:
        """Drop the weakest condition until each that is left adds to the harm; `None` if no harm is left."""
        outcome = self.outcome
        while claims := _claims(outcome, segment):
            if outcome.paired and not outcome.shares:
                for condition in on_side(claims, "item"):
                    owed, freedom = outcome.owed_across_items(segment, condition)
                    chance = (
                        owed.p_value(freedom=freedom) * len(self.candidates.of_items) if freedom > 0 else 0
                    )
                    claims[condition] = max(claims[condition], chance / 4)
            weakest = max(claims, key=claims.__getitem__)
            if claims[weakest] <= P_TO_KEEP:
                return segment if outcome.harm(segment).p_value(outcome.rounding) <= P_TO_KEEP else None
            if weakest == segment[0] and outcome.groups:
                return None
            segment = tuple(condition for condition in segment if condition != weakest)
        return None

    def sharper(self, segment: Segment) -> Segment | None:
        """A part of the segment where the harm is far larger, which a broad, mild harm would hide."""
        outcome = self.outcome
        users = on_side(segment, "user")
        on = on_side(segment, "item")
        scorer = self._on(on) if on else self
        score, harm = scorer.scores(users)
        score = np.where(harm >= SHARPER * harm[0, 0], score, -np.inf)
        score[1:, 1:] = -np.inf
        if len(users) >= MOST_CONDITIONS[0]:
            score[1:, 0] = -np.inf
        if len(on) >= MOST_CONDITIONS[1]:
            score[0, 1:] = -np.inf
        for at in np.argsort(-score, axis=None, kind="stable")[: min(BEAM, np.sum(score > 0))]:
            part = scorer.extended(users, *divmod(int(at), score.shape[1]))
            (added,) = set(part) - set(segment)
            worse = outcome.relative(part) >= SHARPER * outcome.relative(segment)
            if worse and self._pruned(part) == part and _widens(outcome, segment, added):
                return part
        return None


def _widens(outcome: Outcome, segment: Segment, added: Condition) -> bool:
    """What lowers every user's outcome alike, such as a short history, does not widen a segment's harm."""
    if outcome.paired or added.side == "item":
        return True
    inside, beside = (outcome.of_users(side).harm(segment) for side in (added.holds, ~added.holds))
    return (inside - beside).p_value() <= P_TO_KEEP
