"""Signs that a model's lists could not show a difference between groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from sirea_audit.core.doubts import Doubt, void
from sirea_audit.core.measures import GAP, RATIO
from sirea_audit.groups.evidence import ModelUtility
from sirea_audit.groups.interactions import CodedInteractions
from sirea_audit.scoring.checked import CheckedModel, own_doubts
from sirea_audit.scoring.lists import StoredLists
from sirea_audit.scoring.reliance import Reliance

_SAME_IDS = "Check that the model and the test data use the same user and item ids."
_BROKEN = "which is also how a broken adapter looks."


def about_lists(name: str, served: ModelUtility) -> Iterator[Doubt]:
    if not served.trial_utility.any():
        seen = f"{name} finds no held-out item for anyone, {_BROKEN}"
        yield replace(void("no_hits", seen, _SAME_IDS, name), measures=(GAP.key, RATIO.key))
    if served.all_tied:
        seen = f"{name} gives all of a user's candidates the same score, {_BROKEN}"
        yield void("all_tied", seen, _SAME_IDS, name)
    elif (covered := float(np.nanmean(served.coverage))) < 0.5:
        seen = (
            f"{name} has a list for only {covered:.1%} of the tested users. The rest score 0 in every group."
        )
        remedy = "Give every tested user a list, or test only those whom it serves."
        yield Doubt("few_lists", seen, remedy, blocks=True, model=name)


def about_model(
    name: str, model: Any, served: ModelUtility, coded: CodedInteractions, *, trains: bool
) -> Iterator[Doubt]:
    yield from own_doubts(name, model)
    if isinstance(model, StoredLists):
        yield from _as_if_indices(name, served, coded)
    elif not trains:
        yield from Reliance(
            CheckedModel(name, model), coded.users.iloc[served.list_user], coded.items
        ).lookup_doubts()


def _as_if_indices(name: str, served: ModelUtility, coded: CodedInteractions) -> Iterator[Doubt]:
    """Saved lists of whole numbers, some of which the data lack, that do no better than random ones."""
    known, filled = int(coded.item.max()) + 1, served.top_items >= 0
    listed = np.unique(served.top_items[filled])
    if not (listed >= known).any() or not all(item.isdecimal() for item in coded.items[listed]):
        return
    wanted = coded.matrix(slice(coded.training_rows, None))
    user = np.broadcast_to(served.list_user[:, None], filled.shape)[filled]
    hits = int(np.sum(wanted[user, served.top_items[filled]]))
    by_chance = float(np.diff(wanted.indptr)[user].sum()) / len(coded.items)
    if hits and special.pdtrc(hits - 1, 1.5 * by_chance) > 0.001 and hits < 2 * by_chance:
        yield Doubt(
            "no_better_than_chance",
            f"The lists of {name} hold {hits:,} held-out items, where random ones would hold "
            f"{by_chance:,.0f}, and they name items that the data lack. They may hold a model's own indices.",
            "Map the indices back to the data's item and user ids.",
            blocks=True,
            model=name,
        )
