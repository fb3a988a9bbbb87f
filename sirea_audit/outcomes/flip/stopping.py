"""Asking in batches, until every model's verdict is certain."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.models.checked import CheckedModel
from sirea_audit.outcomes.flip.probes import Probe
from sirea_audit.outcomes.flip.responding import ask, respond, sides
from sirea_audit.outcomes.flip.sampling import Samples
from sirea_audit.stats import Draws
from sirea_audit.verdicts import MINIMUM_USERS

FIRST_BATCH = 30
#: Each batch adds this share to the instances asked so far, and at least ten.
GROWTH = 0.1


def batch_ends(total: int) -> list[int]:
    ends = [min(FIRST_BATCH, total)]
    while ends[-1] < total:
        ends.append(min(ends[-1] + max(10, int(GROWTH * ends[-1])), total))
    return ends


class Sequential:
    """The instances asked so far, in the `order` of a random sample of the whole `probe`'s."""

    def __init__(self, probe: Probe, order: IntArray) -> None:
        self.probe = probe
        self.order = order
        self.batches: list[IntArray] = []
        #: By model, then batch, then side.
        self.answers: dict[str, list[list[Samples]]] = {}

    def run(
        self,
        models: Mapping[str, CheckedModel],
        users: pd.DataFrame,
        others: Sequence[pd.DataFrame],
        samples: int,
        threshold: float,
    ) -> None:
        scores = np.zeros((len(models), 2, len(self.probe.user)))
        start = 0
        for end in batch_ends(len(self.order)):
            rows = np.sort(self.order[start:end])
            start = end
            self.batches.append(rows)
            part, part_users = self.probe.sample(users, rows)
            asked = sides(part_users, [self.probe.sample(other, rows)[1] for other in others], samples)
            for kept, (name, model) in zip(scores, models.items(), strict=True):
                answers = list(ask(part, model, asked, samples))
                self.answers.setdefault(name, []).append(answers)
                top, bottom = respond(part, answers[0], answers[1:], len(others)).terms
                kept[0, rows], kept[1, rows] = top, 1 if bottom is None else bottom
            draws = self.draws
            so_far = scores[:, :, self.rows]
            certain = (
                draws.settles(top, bottom if samples > 1 else None, threshold) for top, bottom in so_far
            )
            if len(np.unique(draws.owner)) >= MINIMUM_USERS and all(certain):
                return

    @property
    def rows(self) -> IntArray:
        return np.sort(np.concatenate(self.batches))

    @property
    def draws(self) -> Draws:
        rows = self.rows
        user = self.probe.user
        return Draws(np.bincount(user), user[rows], np.searchsorted(rows, self.order[: len(rows)]))

    def joined(self, name: str, probe: Probe) -> list[Samples]:
        """The model's answers to each side, as if `probe`, which has just `rows`, had asked at once."""
        rows = self.rows
        positions = [np.searchsorted(rows, batch) for batch in self.batches]
        return [
            [probe.join(positions, parts) for parts in zip(*side, strict=True)]
            for side in zip(*self.answers[name], strict=True)
        ]
