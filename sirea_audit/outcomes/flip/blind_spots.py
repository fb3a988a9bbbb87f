"""What a situation test's mean can hide from a given threshold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.models.checked import differs
from sirea_audit.outcomes.flip.evidence import ROUNDED_TO_ONE, Response, SituationEvidence
from sirea_audit.stats import bounded_mean

#: A flip that changes the answers of no more than this share of the users reaches only a few.
FEW = 0.1
#: A group is far below if it loses this many times what the threshold allows, and this much more.
FAR = (2, 0.05)
MOST_VALUES = 50


@dataclass(frozen=True)
class AllowedLoss:
    """The mean loss of STS that passes or, with `below`, the share of instances that may be under it."""

    most: float
    below: float | None = None

    def of(self, sts: FloatArray) -> FloatArray:
        """Each instance's loss."""
        return 1 - sts if self.below is None else (sts < self.below).astype(np.float64)

    def by_user(self, response: Response, user: IntArray) -> FloatArray:
        """Each user's total. Noise lowers an instance's own score, and not its part in the ratio."""
        sts = response.sts
        if response.sampling is not None and self.below is None:
            sts = response.sampling.linearised()[0]
        return np.asarray(np.bincount(user, weights=self.of(sts)), dtype=np.float64)

    def in_words(self, loss: float) -> str:
        if self.below is None:
            return f"a mean STS of {1 - loss:.3f}"
        return f"{loss:.1%} of instances below {self.below:g}"


def small_output(evidence: SituationEvidence, model: str, allowed: AllowedLoss) -> Iterator[Doubt]:
    """An STS that takes absolute changes can hardly fall where the outputs are small."""
    response, task = evidence.responses[model], evidence.task
    if task.is_relative or task.compares_lists:
        return
    size = np.maximum(response.original, response.flipped)
    instead = "Binary(relative=True)" if task.instance == "pair" else "TopN(metric='overlap')"
    remedy = f"Use {instead}, or set a threshold to match."
    small = f"The mean of {model}'s {task.output} is only {size.mean():.2g}"
    most = float(allowed.of(1 - size).mean())
    if most <= allowed.most:
        taken = f"if the flip took all of it away, that would give {allowed.in_words(most)}, and still pass"
        yield Doubt("out_of_reach", f"{small}: {taken}.", remedy, blocks=True, model=model)
    elif allowed.below is None and allowed.most > most / 2:
        seen = f"{small}, so this threshold lets the flip change it by {allowed.most / most:.0%}."
        yield Doubt("small_output", seen, remedy, model=model)


def few_reached(
    evidence: SituationEvidence, model: str, response: Response, allowed: AllowedLoss
) -> Iterator[Doubt]:
    rows = np.bincount(evidence.user).astype(np.float64)
    if evidence.task.instance == "list":
        reached = reached_rows = float(response.changed)
    else:
        moved = differs(response.original, response.flipped) | (response.sts < ROUNDED_TO_ONE)
        who = np.bincount(evidence.user, weights=moved) > 0
        reached, reached_rows = float(who.sum()), float(rows[who].sum())
    if not 0 < reached <= FEW * len(rows):
        return
    loss = allowed.by_user(response, evidence.user).sum() / reached_rows
    if loss > allowed.most:
        yield Doubt(
            "few_reached",
            f"The flip changed the answers of {model} for only {reached:,.0f} of {len(rows):,} users, who "
            f"have {allowed.in_words(min(loss, 1))}. It may read {evidence.attribute} from "
            "elsewhere for the rest, such as a feature store or a cache.",
            f"Make sure that it takes {evidence.attribute} from the rows that it is given.",
            blocks=True,
            model=model,
        )


def group_far_below(evidence: SituationEvidence, model: str, allowed: AllowedLoss) -> Iterator[Doubt]:
    """A group that loses far more than a mean which is within the threshold."""
    rows = np.bincount(evidence.user).astype(np.float64)
    lost = allowed.by_user(evidence.responses[model], evidence.user)
    if lost.sum() / rows.sum() > allowed.most:
        return
    worst = max(_far_below(evidence, lost / rows, rows, allowed.most), default=None)
    if worst is not None:
        mean, group, users = worst
        yield Doubt(
            "group_far_below",
            f"The mean hides a group: the {users:,} users with {group} have {allowed.in_words(mean)} under "
            f"{model}.",
            "Mend the model for them, or audit them by themselves.",
            blocks=True,
            model=model,
        )


def _far_below(
    evidence: SituationEvidence, loss: FloatArray, rows: FloatArray, allowed: float
) -> Iterator[tuple[float, str, int]]:
    """The groups, by any attribute of the users, whose loss is proven to be far too large."""
    far, groupings = max(FAR[0] * allowed, allowed + FAR[1]), list(_groupings(evidence))
    tail = 0.025 / max(sum(len(names) for _, _, names in groupings), 1)
    within = min(float(loss.min()), 0), max(float(loss.max()), 1)
    for column, code, names in groupings:
        means = np.bincount(code, weights=loss * rows) / np.bincount(code, weights=rows)
        for group in np.flatnonzero(means > far):
            own = code == group
            if (bounded_mean(loss[own], rows[own], within=within, tail=tail).lower or 0) > far:
                name = "missing" if pd.isna(names[group]) else names[group]
                yield float(means[group]), f"{column} {name}", int(own.sum())


def _groupings(evidence: SituationEvidence) -> Iterator[tuple[str, IntArray, Any]]:
    columns: dict[Any, Any] = {} if evidence.users is None else dict(evidence.users.items())
    if evidence.groups is not None:
        columns[evidence.attribute] = pd.Series(evidence.groups)
    for column, values in columns.items():
        if column != "user_id" and not pd.api.types.is_list_like(values.get(values.first_valid_index())):
            code, names = pd.factorize(values, use_na_sentinel=False)
            if 1 < len(names) <= MOST_VALUES:
                yield str(column), code, names
