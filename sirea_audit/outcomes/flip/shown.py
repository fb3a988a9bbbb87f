"""What a situation test's lists show the same users under each value of the attribute."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.doubts import Doubt
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.shares import FlipShares
from sirea_audit.outcomes.shown import Attention, Shown
from sirea_audit.outcomes.table import no_categories

#: The two sides of a file that does not say what each user was flipped to.
SIDES = ("the original value", "the flipped value")


def flip_shares(evidence: SituationEvidence, response: Response, attention: Attention) -> FlipShares:
    if evidence.categories is None or response.lists is None:
        raise no_categories()
    lists = [response.lists[0], *(response.every_list or response.lists[1:])]
    names, code = _values(evidence)
    known = code[0] >= 0
    users = int(known.sum())
    rows = (code[:, known] * users + np.arange(users)).ravel()
    stacked = np.concatenate([of_side[known] for of_side in lists])
    shown = Shown.of_lists(evidence.categories, rows, stacked, len(names) * users, attention)
    is_exact = all(np.array_equal(lists[0], of_side) for of_side in lists[1:])
    real = Grouping((evidence.attribute,), names, code[0, known])
    return FlipShares(shown, real, evidence.history, is_exact=is_exact)


def _values(evidence: SituationEvidence) -> tuple[tuple[str, ...], IntArray]:
    """The attribute's values, and each user's own and then under each alternative. Unknown is -1."""
    groups = evidence.groups
    users = len(evidence.user_ids)
    if groups is not None and evidence.alternatives:
        code, names = pd.factorize(np.concatenate([groups, *evidence.alternatives]), sort=True)
        return tuple(names), code.reshape(-1, users)
    if groups is not None and _given_values(evidence) == 2:
        code, names = pd.factorize(groups, sort=True)
        return tuple(names), np.array([code, 1 - code])
    return SIDES, np.repeat([[0], [1]], users, axis=1)


def _given_values(evidence: SituationEvidence) -> int:
    return 0 if evidence.groups is None else pd.Series(evidence.groups).nunique()


def list_doubts(evidence: SituationEvidence) -> Iterator[Doubt]:
    has_direction = evidence.alternatives or _given_values(evidence) in (1, 2)
    if evidence.categories is not None and not has_direction:
        yield Doubt(
            "flip_direction_unknown",
            "The file does not say which value each user was flipped to, so what one group loses of a "
            "category cancels what another gains.",
            "Add a group column with each user's original value, and give one file for each pair of values.",
            blocks=True,
            aspect="shown",
        )


def too_few_candidates(response: Response, model: str, least: float) -> Iterator[Doubt]:
    """A list that holds all of its candidates can only be reordered."""
    if 0 < least <= 1 - response.replaceable:
        yield Doubt(
            "out_of_reach",
            f"The users have so few candidates that a flip could replace only {response.replaceable:.0%} of "
            f"{model}'s lists.",
            "Score every candidate of either list, or lower k.",
            blocks=True,
            model=model,
        )
