"""For each user, the few items that a lift could bring to the head of their list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.lists import StoredLists
from sirea_audit.models.ranking import BLOCK_CELLS, RankingJob, catalogue_scores
from sirea_audit.repairs.lifts import Basis, ListRows
from sirea_audit.repairs.serving import (
    DEPTH,
    SeenItems,
    best_items,
    gives_scores,
    recommended_rows,
    saved_rows,
)

#: From a model's scores, the best of all items are kept for this many times the list's length.
_OF_ALL = 3
#: The most items that are kept of a saved list, or for all the categories together.
_MOST = 200


@dataclass(frozen=True, eq=False)
class Candidates:
    """A row a user, the best first.

    `item` is a position in `items`, or -1, whose `base` is minus infinity.
    """

    basis: Basis
    items: "pd.Index[str]"
    item: IntArray
    base: FloatArray
    #: Which are the user's own training items. Only a model's own lists can hold those.
    seen: BoolArray
    #: The best items as the model returns them, before the seen ones are hidden.
    best: IntArray


def candidates_of(
    name: str,
    model: Any,
    data: Dataset,
    users: pd.DataFrame,
    *,
    k: int,
    depth: int,
    categories: Sequence[Sequence[str]],
) -> Candidates:
    """`categories` hold the ids of the items that may need a large lift. `best` goes down to `depth`."""
    if isinstance(model, StoredLists):
        rows = saved_rows(model, None)
        user = pd.Index(users["user_id"]).get_indexer(model.user.categories)[rows.user]
        kept = user >= 0
        rows = ListRows(users, rows.items, user[kept], rows.item[kept], rows.score[kept], rows.seen[kept])
        return _of_rows(rows, k, depth)
    checked = CheckedModel(name, model)
    if gives_scores(checked):
        return _of_scores(checked, RankingJob.prepare(data, users, data.test.iloc[:0]), k, depth, categories)
    return _of_rows(recommended_rows(checked, users, DEPTH * k, SeenItems(data)), k, depth)


def _of_rows(rows: ListRows, k: int, depth: int) -> Candidates:
    width = max(k, min(int(rows.position.max(initial=0)) + 1, _MOST))
    item, base = rows.head(rows.item, width, -1), rows.head(rows.base(rows.basis), width, -np.inf)
    seen, best = rows.head(rows.seen, width, False), rows.head(rows.item, depth, -1)
    return Candidates(rows.basis, rows.items, item, base, seen, best)


def _of_scores(
    model: CheckedModel, job: RankingJob, k: int, depth: int, categories: Sequence[Sequence[str]]
) -> Candidates:
    members = [np.flatnonzero(job.items.isin(ids)) for ids in categories]
    blocks = _blocks(model, job, k, depth, [columns for columns in members if len(columns)])
    item, base, best = map(np.concatenate, zip(*blocks, strict=True))
    width = max(k, int(np.sum(item >= 0, axis=1).max()))
    item, base = item[:, :width], base[:, :width]
    return Candidates("score", job.items, item, base, np.zeros(item.shape, dtype=bool), best)


def _blocks(
    model: CheckedModel, job: RankingJob, k: int, depth: int, members: Sequence[IntArray]
) -> Iterator[tuple[IntArray, FloatArray, IntArray]]:
    """Each user's best unseen items, of all and of each category."""
    size, of_each = max(1, BLOCK_CELLS // len(job.items)), int(np.clip(_MOST // max(len(members), 1), 1, k))
    for start in range(0, len(job.users), size):
        scores = catalogue_scores(model, job.users.iloc[start : start + size], job.items)
        seen = job.seen[start : start + size]
        heads = [best_items(scores, _OF_ALL * k, seen.nonzero())]
        for columns in members:
            head = best_items(scores.take(columns, axis=1), of_each, seen[:, columns].nonzero())
            heads.append(np.where(head >= 0, columns[head], -1))
        item = np.sort(np.concatenate(heads, axis=1), axis=1)
        item[:, 1:][item[:, 1:] == item[:, :-1]] = -1
        base = np.where(item >= 0, np.take_along_axis(scores, item, axis=1), -np.inf)
        order = np.argsort(-base, axis=1, kind="stable")
        best = best_items(scores, depth)
        yield np.take_along_axis(item, order, 1), np.take_along_axis(base, order, 1), best
