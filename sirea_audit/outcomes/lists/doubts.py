"""Signs that a model's lists could not show a difference between groups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy import sparse, special

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Caveat
from sirea_audit.doubts import Doubt, void
from sirea_audit.models.checked import CheckedModel, own_doubts
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.sensitivity import SensitivityProbe
from sirea_audit.outcomes.lists.held_out import HeldOut
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.outcomes.lists.ranks import FoldRequest
from sirea_audit.outcomes.lists.utility import ModelUtility

#: Two users' lists count as the same if they share this much, so that it hardly matters whose is whose.
_SAME_LISTS = 0.9
_FEWEST_HITS = 10
_SAME_IDS = "Check that the model and the test data use the same user and item ids."
_BROKEN = "which is also how a broken adapter looks."


def about_lists(name: str, served: ModelUtility) -> Iterator[Doubt]:
    covered = float(np.nanmean(served.coverage))
    if served.all_tied:
        seen = f"{name} gives all of a user's candidates the same score, {_BROKEN}"
        yield void("all_tied", seen, _SAME_IDS, name)
    elif covered < 0.5:
        seen = (
            f"{name} has a list for only {covered:.1%} of the tested users. The rest score 0 in every group."
        )
        remedy = "Give every tested user a list, or test only those whom it serves."
        yield Doubt("few_lists", seen, remedy, blocks=True, model=name)


def nothing_left_off(name: str, served: ModelUtility, held_out: HeldOut) -> Iterator[Doubt]:
    """A list that holds every candidate differs only in its order, which some measures do not see."""
    coded = held_out.coded
    metric = held_out.settings.metric
    candidates = len(coded.items) - (0 if coded.header.keep_repeats else served.profile[served.list_user])
    is_whole = np.mean(np.count_nonzero(served.top_items >= 0, axis=1) >= candidates) > 0.5
    is_uncut = metric.k is None and served.trial_utility.min(initial=1) == 1
    doubt = Doubt(
        "out_of_reach",
        f"Under {metric}, {name}'s lists hold all of a user's candidates, so they could lack nothing.",
        f"Cut the lists well short of the {len(coded.items):,} items, with the metric's @k.",
        blocks=True,
        model=name,
    )
    if metric.name in ("recall", "precision") and (is_whole or is_uncut):
        yield replace(doubt, aspect=None if is_whole else "outcome")
    elif is_whole and held_out.has_categories:
        yield replace(doubt, aspect="shown")


def about_model(
    request: FoldRequest, served: ModelUtility, coded: CodedInteractions, caveats: Iterable[Caveat]
) -> Iterator[Doubt]:
    name = request.name
    model = request.subject
    yield from own_doubts(name, model)
    if isinstance(model, StoredLists):
        yield from islice(chain(_by_chance(name, served, coded), _suit_anyone(name, model, served, coded)), 1)
        yield from _unordered(name, model, served)
    elif not request.trains:
        probe = SensitivityProbe(
            CheckedModel(name, model), coded.users.iloc[np.unique(served.list_user)], coded.items
        )
        yield from probe.lookup_doubts(lambda: coded.frame(np.arange(len(coded.user))))
        yield from probe.spelling_doubts(caveats)


def _unordered(name: str, lists: StoredLists, served: ModelUtility) -> Iterator[Doubt]:
    """Saved lists with one score throughout count as shuffled, so no harm in their order could show."""
    if served.all_tied or lists.first_rank is not None:
        return
    same_user = lists.user.codes[1:] == lists.user.codes[:-1]
    if same_user.any() and not np.any(same_user & (lists.score[1:] != lists.score[:-1])):
        is_cut = len(lists.score) > len(lists.user.categories) * served.top_items.shape[1]
        yield Doubt(
            "all_tied",
            f"Each list of {name} has one score throughout, so it has no order, and counts as shuffled.",
            "Save the real scores, or give --order rows (order=) if each list is written from its best item.",
            blocks=True,
            model=name,
            aspect=None if is_cut else "outcome",
        )


def _by_chance(name: str, served: ModelUtility, coded: CodedInteractions) -> Iterator[Doubt]:
    """Saved lists that do no better than random ones, as when their ids are not the data's."""
    known = int(coded.item.max()) + 1
    filled = served.top_items >= 0
    listed = np.unique(served.top_items[filled])
    like_indices = (listed >= known).any() and all(item.isdecimal() for item in coded.items[listed])
    wanted = coded.matrix(slice(coded.training_rows, None))
    user = np.broadcast_to(served.list_user[:, None], filled.shape)[filled]
    hits = int(np.sum(wanted[user, served.top_items[filled]]))
    by_chance = float(np.diff(wanted.indptr)[user].sum()) / len(coded.items)
    # Where chance alone fills much of a list, a good model is hardly better.
    # One list for everybody is the same under any user ids.
    personal = len(listed) > filled.sum(axis=1).max()
    telling = like_indices or (personal and _FEWEST_HITS <= by_chance < len(user) / 4)
    if telling and hits < 2 * by_chance and (not hits or special.pdtrc(hits - 1, 1.5 * by_chance) > 0.001):
        yield Doubt(
            "no_better_than_chance",
            f"The lists of {name} hold {hits:,} held-out items, where random ones would hold "
            f"{by_chance:,.0f}. They may hold a model's own indices, or belong to other users.",
            "Map them back to the data's item and user ids.",
            # With no hit at all, `no_hits` speaks for the utility.
            aspect=None if hits else "shown",
            blocks=True,
            model=name,
        )


def _suit_anyone(
    name: str, lists: StoredLists, served: ModelUtility, coded: CodedInteractions
) -> Iterator[Doubt]:
    """Saved lists that differ between users, and yet suit a random other user as well as their own.

    Popular items make such lists far better than random ones, whoever they are filed under. Nothing can be
    told where there are few hits, or where most users want the same items.
    """
    row, rank = np.nonzero(served.top_items >= 0)
    item = served.top_items[row, rank]
    count = len(served.list_user)
    listed = sparse.csr_array((np.ones(len(row)), (row, item)), shape=(count, len(coded.items)))
    wanted, seen = (
        coded.matrix(rows)[served.list_user].astype(np.float64)
        for rows in (slice(coded.training_rows, None), slice(coded.training_rows))
    )
    # The share of the lists that held each item, before any was dropped, and of the users who want it.
    could_hold: FloatArray | int = count - seen.sum(axis=0) if lists.dropped else count
    on_lists = listed.sum(axis=0) / np.maximum(could_hold, 1)
    wanted_by = wanted.sum(axis=0) / count
    hits: FloatArray = np.asarray((listed * wanted).sum(axis=1))
    hits_of_anyone = wanted @ on_lists
    differ = len(item) > 0 and on_lists[item].mean() < _SAME_LISTS
    if not differ or hits_of_anyone.sum() < _FEWEST_HITS:
        return
    if np.average(wanted_by, weights=on_lists * wanted_by) > 0.5:
        return
    # Lists that leave out each user's own training items were made for those users.
    if not lists.dropped and (listed * seen).sum() < (seen @ on_lists).sum() / 2 - _FEWEST_HITS:
        return
    gain = hits - hits_of_anyone
    is_proven = gain.mean() > 3 * gain.std() / np.sqrt(count)
    if not is_proven and hits.sum() < 1.25 * hits_of_anyone.sum():
        yield Doubt(
            "no_better_than_chance",
            f"The lists of {name} differ between users, and hold {hits.sum():,.0f} held-out items, where "
            f"those of random other users would hold {hits_of_anyone.sum():,.0f}. They may be under other "
            "users' ids.",
            "Check how the lists were joined to the user ids.",
            blocks=True,
            model=name,
        )
