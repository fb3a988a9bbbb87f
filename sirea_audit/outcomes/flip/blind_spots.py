"""What a situation test's mean can hide from a given threshold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.models.checked import differs
from sirea_audit.outcomes.flip.evidence import ROUNDED_TO_ONE, SituationEvidence
from sirea_audit.stats import bounded_mean

#: A flip that changes the answers of no more than this share of the users reaches only a few.
FEW = 0.1
#: A group is far below if it loses this many times what the threshold allows, and this much more.
FAR = (2, 0.05)
MOST_VALUES = 50


def blind_spots(
    evidence: SituationEvidence, model: str, allowed: float, below: float | None
) -> Iterator[Doubt]:
    """`allowed` is the mean loss of STS that passes or, with `below`, the share of instances under it."""
    response, task = evidence.responses[model], evidence.task

    def loss(sts: FloatArray) -> FloatArray:
        return 1 - sts if below is None else (sts < below).astype(np.float64)

    def figure(lost: float) -> str:
        return (
            f"a mean STS of {1 - lost:.3f}" if below is None else f"{lost:.1%} of instances below {below:g}"
        )

    if below is not None and below < 0.5 and allowed <= 0.5:
        seen = f"Only an instance that a flip changes by over {1 - below:.0%} counts as treated badly."
        yield Doubt("lenient_threshold", seen, f"To count changes of over {below:g}, give {1 - below:g}.")
    if not task.is_relative and not task.compares_lists:
        size = np.maximum(response.original, response.flipped)
        instead = "Binary(relative=True)" if task.instance == "pair" else "TopN(metric='overlap')"
        remedy = f"Use {instead}, or set a threshold to match."
        small = f"The mean of {model}'s {task.output} is only {size.mean():.2g}"
        if (most := float(loss(1 - size).mean())) <= allowed:
            seen = (
                f"{small}: if the flip took all of it away, that would give {figure(most)}, and still pass."
            )
            yield Doubt("out_of_reach", seen, remedy, blocks=True, model=model)
        elif below is None and allowed > most / 2:
            seen = f"{small}, so this threshold lets the flip change it by {allowed / most:.0%}."
            yield Doubt("small_output", seen, remedy, model=model)

    rows = np.bincount(evidence.user).astype(np.float64)
    # Noise lowers each instance's own score, and not its part in the ratio.
    scores = response.sampling.linearised()[0] if response.sampling and below is None else response.sts
    lost = np.bincount(evidence.user, weights=loss(scores))
    if task.instance == "list":
        reached = reached_rows = float(response.changed)
    else:
        moved = differs(response.original, response.flipped) | (response.sts < ROUNDED_TO_ONE)
        who = np.bincount(evidence.user, weights=moved) > 0
        reached, reached_rows = float(who.sum()), float(rows[who].sum())
    if 0 < reached <= FEW * len(rows) and lost.sum() / reached_rows > allowed:
        yield Doubt(
            "few_reached",
            f"The flip changed the answers of {model} for only {reached:,.0f} of {len(rows):,} users, who "
            f"have {figure(min(lost.sum() / reached_rows, 1))}. It may read {evidence.attribute} from "
            "elsewhere for the rest, such as a feature store or a cache.",
            f"Make sure that it takes {evidence.attribute} from the rows that it is given.",
            blocks=True,
            model=model,
        )

    hidden = below is None and lost.sum() / rows.sum() <= allowed
    if hidden and (worst := max(_far_below(evidence, lost / rows, rows, allowed), default=None)):
        mean, group, users = worst
        yield Doubt(
            "group_far_below",
            f"The mean hides a group: the {users:,} users with {group} have {figure(mean)} under {model}.",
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
