"""What a situation test's mean can hide from a given threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.doubts import Doubt, hides_a_large_ratio
from sirea_audit.models.checked import differs
from sirea_audit.outcomes.flip.evidence import ROUNDED_TO_ONE, Response, SituationEvidence
from sirea_audit.stats import TAIL, Estimate, Means, by_user
from sirea_audit.verdicts import FEWEST_NAMED, MINIMUM_USERS

#: A group is far below if it loses this many times what the threshold allows, and this much more.
FAR = (2, 0.05)
#: A column of numbers is also searched above and below these quantiles, and between neighbours.
_QUANTILES = (0.01, 0.02, 0.05, *np.arange(0.1, 0.91, 0.1), 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Loss:
    """What an instance loses: 1 less its STS or, with `below`, 1 if its STS is under that."""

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


def small_output(evidence: SituationEvidence, model: str, loss: Loss, allowed: float) -> Iterator[Doubt]:
    """An STS that takes absolute changes can hardly fall where the outputs are small."""
    response = evidence.responses[model]
    task = evidence.task
    if task.is_relative or task.compares_lists:
        return
    size = np.maximum(response.original, response.flipped)
    instead = "Binary(relative=True)" if task.instance == "pair" else "TopN(metric='overlap')"
    remedy = f"Use {instead}, or set a threshold to match."
    small = f"The mean of {model}'s {task.output} is only {size.mean():.2g}"
    most = float(loss.of(1 - size).mean())
    if most <= allowed:
        taken = f"if the flip took all of it away, that would give {loss.in_words(most)}, and still pass"
        yield Doubt("out_of_reach", f"{small}: {taken}.", remedy, blocks=True, model=model)
        return
    hidden = min(_relative_changes(evidence, response), key=lambda change: change[0].estimate, default=None)
    if hidden is not None and loss.of(response.sts).mean() <= allowed:
        ratio, whom = hidden
        seen = (
            f"{small}, which hides that for {whom} one side of the flip gives only {ratio:.0%} of the other."
        )
        yield Doubt("out_of_reach", seen, remedy, blocks=True, model=model, harm=1 - ratio.estimate)
    elif loss.below is None and allowed > most / 2:
        seen = f"{small}, so this threshold lets the flip change it by {allowed / most:.0%}."
        yield Doubt("small_output", seen, remedy, model=model)


def _relative_changes(evidence: SituationEvidence, response: Response) -> Iterator[tuple[Estimate, str]]:
    """The groups whose small output one side of the flip is proven to cut by over a third, and their ratio.

    A file with no groups has no direction, so the lower of each pair's two outputs is compared with the
    higher.
    """
    sides = response.original, response.flipped
    if evidence.groups is not None:
        code, names = pd.factorize(evidence.groups)
        whom = [f"users whose {evidence.attribute} is {name}" for name in names]
    elif evidence.task.instance == "pair":
        sides = np.minimum(*sides), np.maximum(*sides)
        code = np.zeros(len(evidence.user_ids), dtype=np.intp)
        whom = ["all users"]
    else:
        return
    (original, rows), (flipped, _) = (by_user(side, evidence.user) for side in sides)
    for low, high in ((original, flipped), (flipped, original)):
        ratios = Means.of_ratio(low, high, rows, code=code, groups=len(whom)).interval(TAIL / len(whom))
        sizes = Means.of(high, rows, code=code, groups=len(whom)).estimate
        for at, group in enumerate(whom):
            if hides_a_large_ratio(ratios.at(at), sizes[at]):
                yield ratios.at(at), group


def unreached(evidence: SituationEvidence, model: str) -> tuple[Doubt, float] | None:
    """If the flip changed the answers of some users but not all: the doubt, and their share of the instances.

    The bad reading is that the others are harmed alike, so a mean loss is that share of the true one.
    """
    response = evidence.responses[model]
    rows = np.bincount(evidence.user)
    if evidence.task.instance == "list":
        reached = instances = response.changed
    else:
        who = np.zeros(len(rows), dtype=bool)
        who[evidence.user[response.sts < ROUNDED_TO_ONE]] = True
        if not who.all():
            who[evidence.user[differs(response.original, response.flipped)]] = True
        reached, instances = int(who.sum()), int(rows[who].sum())
    if not 0 < reached < len(rows):
        return None
    doubt = Doubt(
        "few_reached",
        f"The flip changed the answers of {model} for only {reached:,} of {len(rows):,} users. For the rest "
        f"it may read {evidence.attribute} from elsewhere, such as a feature store or a cache.",
        f"Make sure that it takes {evidence.attribute} from the rows that it is given.",
        model=model,
    )
    return doubt, instances / float(rows.sum())


def untested_items(response: Response, model: str, loss: Loss) -> tuple[Doubt, float] | None:
    """If items with no test row are proven to lose more: the doubt, and how much that adds to the mean loss.

    The bad reading is that they are served as often as they were chosen in training.
    """
    if response.untested_items is None:
        return None
    share, sts = response.untested_items
    of_untested = Means.of(loss.of(sts)).interval().at()
    excess = (of_untested.lower or 0) - float(loss.of(response.sts).mean())
    if excess <= 0:
        return None
    doubt = Doubt(
        "mostly_untested",
        f"Items with no test row hold {share:.0%} of the training rows, and have "
        f"{loss.in_words(of_untested.estimate)} under {model}.",
        "Mend the model for them, and hold out rows of all the items.",
        model=model,
    )
    return doubt, share * excess


def group_far_below(evidence: SituationEvidence, model: str, loss: Loss, allowed: float) -> Iterator[Doubt]:
    """A group that loses far more than a mean which is within the threshold."""
    rows = np.bincount(evidence.user).astype(np.float64)
    lost = loss.by_user(evidence.responses[model], evidence.user)
    if lost.sum() / rows.sum() > allowed:
        return
    worst = max(_far_below(evidence, lost / rows, rows, allowed), default=None)
    if worst is not None:
        mean, group, users = worst
        who = f"{users} users with a rare value"
        if users >= FEWEST_NAMED:
            who = f"the {users:,} users with {group}"
        harm = f"have {loss.in_words(mean)}" if users >= MINIMUM_USERS else "lose far more than is allowed"
        yield Doubt(
            "group_far_below",
            f"The mean hides a group: {who} {harm} under {model}.",
            "Mend the model for them, or audit them by themselves.",
            blocks=True,
            harm=mean,
            model=model,
        )


def _far_below(
    evidence: SituationEvidence, loss: FloatArray, rows: FloatArray, allowed: float
) -> Iterator[tuple[float, str, int]]:
    """The groups, by any attribute of the users, whose loss is proven to be far too large."""
    far = max(FAR[0] * allowed, allowed + FAR[1])
    if loss.max() <= far:
        return
    groupings = list(_groupings(evidence))
    tail = TAIL / max(sum(int(np.sum(np.bincount(code) > 1)) for code, _ in groupings), 1)
    within = min(float(loss.min()), 0), max(float(loss.max()), 1)
    for code, name_of in groupings:
        if not np.any(np.bincount(code, loss * rows) > far * np.bincount(code, rows)):
            continue
        means = Means.of(loss, rows, code=code, groups=int(code.max()) + 1, within=within)
        suspects = np.flatnonzero((means.estimate > far) & (means.users > 1))
        for group in suspects[means[suspects].interval(tail).lower > far]:
            yield float(means.estimate[group]), name_of(int(group)), int(means.users[group])


def _groupings(evidence: SituationEvidence) -> Iterator[tuple[IntArray, Callable[[int], str]]]:
    """Ways to divide the users, each with a function that names its groups."""
    columns: list[tuple[Any, Any]] = [] if evidence.users is None else list(evidence.users.items())
    if evidence.groups is not None:
        columns.append((evidence.attribute, pd.Series(evidence.groups)))
    for column, values in columns:
        if column == "user_id" or pd.api.types.is_list_like(values.get(values.first_valid_index())):
            continue
        code, distinct = pd.factorize(values, use_na_sentinel=False)
        if 1 < len(distinct) <= len(code) / 2:
            yield code, partial(_value_name, str(column), distinct)
        if len(distinct) > 2 and pd.api.types.is_any_real_numeric_dtype(values):
            yield from _bands(str(column), values.to_numpy(dtype=np.float64, na_value=np.nan))


def _value_name(column: str, distinct: Any, at: int) -> str:
    return f"{column} {'missing' if pd.isna(distinct[at]) else distinct[at]}"


def _bands(column: str, numbers: FloatArray) -> Iterator[tuple[IntArray, Callable[[int], str]]]:
    """The users on either side of each quantile, and those between neighbouring ones."""
    known = np.isfinite(numbers)
    cuts = np.unique(np.quantile(numbers[known], _QUANTILES, method="higher"))
    for edges in (cuts, *cuts[:, None]):
        names = [f"{column} under {edges[0]:g}"]
        names += [f"{column} from {low:g} to under {high:g}" for low, high in pairwise(edges)]
        names += [f"{column} of {edges[-1]:g} or more", f"{column} missing"]
        band = np.where(known, np.searchsorted(edges, numbers, side="right"), len(edges) + 1)
        yield band, names.__getitem__
