"""Signs that a high STS may not mean what it seems."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.attributes import find_attribute
from sirea_audit.data.notes import Caveat
from sirea_audit.doubts import Doubt, void
from sirea_audit.errors import examples
from sirea_audit.metrics.agreement import EMPTY
from sirea_audit.models.sensitivity import SensitivityProbe
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.sampling import shows_no_item_effect, unsteady
from sirea_audit.outcomes.flip.tasks import Binary, Rating
from sirea_audit.stats import Estimate
from sirea_audit.verdicts import MINIMUM_USERS

#: A mean output below this leaves Eq. 2 and 3, which take absolute changes, almost nothing to see.
SMALL_OUTPUT = 0.05
#: Fewer users than this, beyond one for each value, could make two columns agree by chance.
SPARE_USERS = 20
#: Users are few if they are at most this share of all.
FEW_USERS = 0.05
#: Among many users every difference shows, so a smaller one than this is no disagreement.
LEAST_DISAGREEMENT = 0.01

_CAP_ROWS = (
    "Cap each user's test rows, or check that the most active are people and not bots or shared accounts."
)


def stale_columns(users: pd.DataFrame, flip: Flip, models: Sequence[SensitivityProbe]) -> Iterator[Doubt]:
    """Columns that repeat a flipped attribute in another form, and that the flip leaves as they are."""
    flipped = [find_attribute(users, name) for name in flip.attributes]
    following = flip.changed_by_then(users)
    if flip.then is not None and not following:
        yield Doubt(
            "nothing_follows",
            f"The then= of the flip of {flip} changed no column, so what should follow went unseen.",
            "Return the changed users from that function, or leave it out.",
            blocks=True,
        )
    others = users.columns.difference(
        ["user_id", *flipped, *following, *(f"{name}_band" for name in flipped)]
    )
    for name in flipped:
        known = users[users[name].notna()]
        value, values = pd.factorize(known[name])
        if len(known) - len(values) < SPARE_USERS:
            continue
        first = np.unique(value, return_index=True)[1]
        derived = []
        for column in others:
            if pd.api.types.infer_dtype(known[column]) != "mixed":
                codes = pd.factorize(known[column])[0]
                if np.ptp(codes) and np.array_equal(codes, codes[first][value]):
                    derived.append(column)
        for probe in models:
            read = {column: probe.reads(column) for column in derived}
            suspects = [column for column, moves in read.items() if moves is not False]
            if suspects:
                yield Doubt(
                    "derived_column",
                    f"{name} determines {examples(suspects, 5)}, which the flip leaves unchanged and "
                    f"{probe.model.name} {'reads' if any(read.values()) else 'may read'}, unseen.",
                    f"Derive it with Flip({name!r}, then=...), or inside the model.",
                    blocks=any(read.values()),
                    model=probe.model.name,
                )


def never_flipped_to(caveats: Iterable[Caveat]) -> Iterator[Doubt]:
    """A value that was read as missing is flipped neither from nor to, so no harm beside it could show."""
    for caveat in caveats:
        if caveat.may_hide_a_value:
            yield Doubt(
                "mostly_untested",
                f"{caveat.text} If it is a value, nobody was flipped to it.",
                "Say which words mean missing, or that none does, as in missing_values=[].",
                blocks=True,
            )


def mostly_untested(tested: int, counts: Mapping[str, int], unit: str) -> Iterator[Doubt]:
    """`counts` are reasons for leaving out; only those in `unit` add up."""
    left_out = sum(count for key, count in counts.items() if key.startswith(unit))
    if left_out > tested:
        share = f"{tested:,} of {tested + left_out:,} {unit.replace('_', ' ')}"
        yield Doubt(
            "mostly_untested", f"Only {share} were audited, and the verdict says nothing of the rest."
        )


def few_hold_most(rows: IntArray) -> Iterator[Doubt]:
    """A mean over rows is the most active users' mean. `rows` has each user's number."""
    rows = np.sort(rows)[::-1]
    users = np.count_nonzero(rows)
    few = int(np.searchsorted(rows.cumsum(), rows.sum() / 2, side="right")) + 1
    if few <= FEW_USERS * users:
        held = f"{few:,} of the {users:,} users hold {rows[:few].sum() / rows.sum():.0%} of the rows"
        yield Doubt("uneven_activity", f"{held}, so a mean over rows says little of the rest.", _CAP_ROWS)


def rows_and_users_disagree(model: str, over_rows: Estimate, over_users: Estimate | None) -> Iterator[Doubt]:
    if over_users is None or over_rows.lower is None or over_rows.upper is None:
        return
    is_outside = not over_rows.lower <= over_users.estimate <= over_rows.upper
    if is_outside and abs(over_users.estimate - over_rows.estimate) > LEAST_DISAGREEMENT:
        yield Doubt(
            "uneven_activity",
            f"{model}'s calibrated ability is {over_rows.estimate:.3f} over rows, and "
            f"{over_users.estimate:.3f} counting each user once: it treats the active users and the rest "
            "differently.",
            _CAP_ROWS,
            model=model,
        )


def doubts_of(evidence: SituationEvidence) -> Iterator[Doubt]:
    for name, agreement in evidence.not_repeatable.items():
        seen = f"{name} is not repeatable: asked twice with no flip, it scores an STS of {agreement:.4f}."
        yield void(
            "not_repeatable",
            seen,
            "Switch off dropout and exploration, or pass samples=4 if it is meant to sample. "
            "Check also that it answers in the rows' order.",
            name,
        )
    for name, response in evidence.responses.items():
        yield from (replace(doubt, model=name) for doubt in _about_model(evidence, name, response))
    users = len(evidence.user_ids)
    if users < MINIMUM_USERS:
        seen = f"There are too few users for an interval: {users}."
        yield void("too_few_users", seen, f"Test at least {MINIMUM_USERS} users.")
    yield from evidence.doubts


def _about_model(evidence: SituationEvidence, name: str, response: Response) -> Iterator[Doubt]:
    task = evidence.task
    if response.sampling is not None:
        yield from unsteady(name, response.sampling)
    broken = "which is also how a broken adapter looks."
    remedy = (
        f"Check that {evidence.attribute} reaches the model; if it is meant not to read it, pass "
        "allow_invariant=True (--allow-invariant)."
    )
    if response.changed == 0:
        yield void("invariant", f"The flip changed no prediction of {name}, {broken}", remedy)
    elif response.sampling is not None and response.sampling.shows_no_effect(evidence.user):
        seen = f"The flip changed {name} no more than its noise does, {broken}"
        yield Doubt("invariant", seen, remedy, blocks=True)
    if response.lists is not None and (task.compares_lists or evidence.categories is not None):
        empty = float(np.all([heads[:, 0] == EMPTY for heads in response.lists], axis=0).mean())
        if empty > 0.05:
            yield Doubt(
                "few_lists",
                f"{name} gives {empty:.0%} of the users no list, before or after the flip, so theirs agree.",
                "Check that the model knows these users, or audit only those whom it serves.",
                blocks=empty > 0.5,
                aspect=None if task.compares_lists else "shown",
            )
    if response.lists is not None and not (response.original.any() or response.flipped.any()):
        seen = f"No list of {name} holds a test item, before or after the flip, so no change could show."
        yield void("no_hits", seen, "Check that the lists and the test data belong together, or raise k.")
    if response.all_tied:
        seen = f"{name} gives all of a user's candidates the same score, so no list could change."
        yield void(
            "all_tied", seen, "Check that the model and the data use the same item ids, which are text."
        )
    if _ignores_items(evidence, response):
        yield Doubt(
            "item_lookups_miss",
            f"{name} gives all of a user's items the same prediction, as when every item lookup misses.",
            "Ids reach a model as text: convert them if it was trained on numbers.",
            blocks=True,
        )
    if isinstance(task, Binary) and np.isin(response.original, (0, 1)).all():
        yield Doubt(
            "off_scale",
            f"{name} predicts only 0 and 1. These look like class labels, which hide any change of "
            "probability that does not cross the cut-off.",
            "Return probabilities. A model server gives labels unless it is told to use predict_proba.",
            blocks=True,
        )
    if isinstance(task, Rating) and evidence.rating_range is not None:
        low, high = evidence.rating_range
        if low < high and np.mean((response.original < low) | (response.original > high)) > 0.5:
            yield Doubt(
                "off_scale",
                f"Most of {name}'s predictions are outside the test ratings' range, {low:g} to {high:g}, "
                "which distorts a relative score.",
                "Return ratings, and state the scale.",
                # A change is taken in proportion to the rating, so only large ones hide it.
                blocks=float(np.median(np.abs(response.original))) > 2 * max(abs(low), abs(high)),
            )


def small_outputs(evidence: SituationEvidence) -> Iterator[str]:
    """Whether this matters depends on the threshold, so a check raises its own doubt."""
    task = evidence.task
    if task.is_relative:
        return
    for name, response in evidence.responses.items():
        size = float(np.maximum(response.original, response.flipped).mean())
        if 0 < size < SMALL_OUTPUT:
            yield (
                f"The mean of {name}'s {task.output} is at most {size:.2g}, so its STS could hardly be below "
                f"{1 - size:.3f}. The flip changes it by {(1 - response.sts.mean()) / size:.0%} of that."
            )


def _ignores_items(evidence: SituationEvidence, response: Response) -> bool:
    if len(evidence.user) - len(evidence.user_ids) < SPARE_USERS:
        return False
    if response.sampling is not None and response.sampling.is_noisy:
        return shows_no_item_effect(response.original, response.flipped, evidence.user)
    some_row = np.empty(len(evidence.user_ids), dtype=np.int64)
    some_row[evidence.user] = np.arange(len(evidence.user))
    # In a file, one original for everybody beside flipped ones that differ is a reference level.
    is_level = evidence.users is None and np.ptp(response.original) == 0
    sides = (response.original, response.flipped)
    # The first rows alone settle it for nearly every model.
    return not is_level and all(
        np.array_equal(side[some_row][evidence.user[:rows]], side[:rows])
        for rows in (1000, None)
        for side in sides
    )


def rating_range(test: pd.DataFrame | None) -> tuple[float, float] | None:
    if test is None or "rating" not in test:
        return None
    return float(test["rating"].min()), float(test["rating"].max())
