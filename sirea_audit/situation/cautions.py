"""Signs that a high STS may not mean what it seems. They warn, since each also has an innocent cause."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sirea_audit.data.attributes import find_attribute
from sirea_audit.errors import examples
from sirea_audit.situation.evidence import Response, SituationEvidence
from sirea_audit.situation.flips import Flip

#: A mean output below this leaves Eq. 2 and 3, which take absolute changes, almost nothing to see.
SMALL_OUTPUT = 0.05
#: Fewer users than this, beyond one for each value, could make two columns agree by chance.
SPARE_USERS = 20


def stale_columns(users: pd.DataFrame, flip: Flip) -> Iterator[str]:
    """Columns that repeat a flipped attribute in another form, and that the flip leaves as they are."""
    flipped = [find_attribute(users, name) for name in flip.attributes]
    others = users.columns.difference(["user_id", *flipped, *(f"{name}_band" for name in flipped)])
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
        if derived:
            yield (
                f"{name} determines {examples(derived, 5)}, which the flip leaves unchanged, so any use that "
                "a "
                f"model makes of that goes unseen. Derive it from {name} inside the model."
            )


def mostly_untested(tested: int, counts: Mapping[str, int], unit: str) -> Iterator[str]:
    """`counts` are reasons for leaving out; only those in `unit` add up."""
    if (left_out := sum(n for why, n in counts.items() if why.startswith(unit))) > tested:
        yield (
            f"Only {tested:,} of {tested + left_out:,} {unit.replace('_', ' ')} were audited, and the "
            "verdict "
            "says nothing of the rest."
        )


def about_model(evidence: SituationEvidence, name: str, response: Response) -> Iterator[str]:
    if evidence.task != "topn" and _ignores_items(evidence, response):
        yield (
            f"{name} gives all of a user's items the same prediction, as when every item lookup misses. "
            "Ids reach a model as text: convert them if it was trained on numbers."
        )
    if evidence.task == "rating" and evidence.rating_range is not None:
        low, high = evidence.rating_range
        if low < high and np.mean((response.original < low) | (response.original > high)) > 0.5:
            yield (
                f"Most of {name}'s predictions are outside the test ratings' range, {low:g} to {high:g}, "
                "which "
                "distorts a relative score. Return ratings, and state the scale."
            )
    size = float(np.maximum(response.original, response.flipped).mean())
    if evidence.task != "rating" and 0 < size < SMALL_OUTPUT:
        output = "probability" if evidence.task == "binary" else evidence.settings["metric"]
        yield (
            f"{name}'s mean {output} is at most {size:.2g}, so its STS could hardly be below {1 - size:.3f}. "
            "The "
            f"flip changes it by {(1 - response.sts.mean()) / size:.0%} of that: set a threshold to match."
        )


def _ignores_items(evidence: SituationEvidence, response: Response) -> bool:
    one_each = np.empty(len(evidence.user_ids))
    one_each[evidence.user] = response.original
    repeated = len(evidence.user) - len(evidence.user_ids) >= SPARE_USERS
    return repeated and np.array_equal(one_each[evidence.user], response.original)


def rating_range(test: pd.DataFrame | None) -> tuple[float, float] | None:
    if test is None or "rating" not in test:
        return None
    return float(test["rating"].min()), float(test["rating"].max())
