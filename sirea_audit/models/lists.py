"""Recommendations that were made elsewhere and saved as a table."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.ids import check_cells, check_overlap, check_spelling
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.ranking import UNRANKED, Ranks, positions
from sirea_audit.models.order import user_blocks
from sirea_audit.models.ranking import Ranking, RankingJob, from_lists
from sirea_audit.models.rows import read_rows

UNNAMED = "model"


@dataclass(frozen=True, eq=False, repr=False)
class StoredLists:
    """One model's lists, sorted by user. `score` is the negative of the rank if the file has ranks.

    `first_rank` is 0 or 1 for ranks that are whole numbers.
    """

    user: "pd.Categorical[str]"
    item: "pd.Categorical[str]"
    score: FloatArray
    first_rank: int | None
    _: KW_ONLY
    notes: tuple[str, ...] = ()
    cautions: tuple[Caution, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    #: The rows that are the user's own training items, if there are any.
    in_training: BoolArray | None = None

    def __repr__(self) -> str:
        return f"StoredLists({len(self.user.categories):,} users, {len(self.score):,} rows)"

    def without_training(self) -> "StoredLists":
        """A rank moves up by the number of training items that were ahead of it."""
        if (dropped := self.in_training) is None:
            return self
        score, done = self.score[~dropped], 0
        for block in user_blocks(self.user.codes) if self.first_rank is not None else ():
            user, own, kept = self.user.codes[block], self.score[block], ~dropped[block]
            ahead = positions(user, own)[0][kept] - positions(user[kept], own[kept])[0]
            score[done : done + len(ahead)] += ahead
            done += len(ahead)
        return replace(
            self, user=self.user[~dropped], item=self.item[~dropped], score=score, in_training=None
        )

    def rank(self, job: RankingJob, top: int) -> Ranking:
        users = pd.Index(job.users["user_id"]).get_indexer(self.user.categories)
        items = job.items.get_indexer(self.item.categories)
        own = self.user.categories.get_indexer(pd.Index(job.users["user_id"]))[job.test_user]
        by_user = np.argsort(own, kind="stable")
        above, tied = np.full(len(own), UNRANKED), np.ones(len(own), dtype=np.int64)
        top_items, top_scores = np.full((len(job.users), top), -1), np.full((len(job.users), top), -np.inf)
        for block in user_blocks(self.user.codes):
            user, item = self.user.codes[block].astype(np.int64), items[self.item.codes[block]]
            low, high = int(user[0]), int(user[-1]) + 1
            rows = by_user[slice(*np.searchsorted(own, [low, high], sorter=by_user))]
            asked = users[user] >= 0
            lists = user[asked] - low, item[asked], self.score[block][asked]
            found = from_lists(*lists, own[rows] - low, job.test_item[rows], high - low, top, self.first_rank)
            above[rows], tied[rows] = found.ranks.above, found.ranks.tied
            known = users[low:high] >= 0
            top_items[users[low:high][known]] = found.top_items[known]
            top_scores[users[low:high][known]] = found.top_scores[known]
        return Ranking(Ranks(job.test_user, above, tied, len(job.users)), top_items, top_scores)


def load_lists(
    source: TableSource,
    data: Dataset,
    *,
    order: str | None = None,
    drop_train_items: bool = False,
    **options: Unpack[FileOptions],
) -> dict[str, StoredLists]:
    """Saved recommendations, as the models of a `group_audit`: one for each value of a `model` column.

    Args:
        source: A file, a folder of part files or a DataFrame. It has a row for each user and item, with a
            `rank` or a `score`, or a row for each user, with a list of items.
        data: The data set that the lists will be judged on.
        order: What orders a list, where the file leaves that open: "rank", "score" or "rows".
        drop_train_items: Take each user's training items off their list, as is done for a model's scores.
        **options: How the file is written, as for `Dataset.from_files`.

    Examples:
        >>> from sirea_audit import Dataset, group_audit
        >>> users = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]})
        >>> data = Dataset.from_files(test=pd.DataFrame({"user_id": [1, 2], "item_id": "a"}), users=users)
        >>> saved = pd.DataFrame({"user_id": [1, 2], "items": [["b", "a"], ["a", "b"]]})
        >>> result = group_audit(load_lists(saved, data), data, by="gender", metric="mrr")
        >>> result.scores["model"].tolist()
        [0.5, 1.0]
    """
    if not isinstance(data, Dataset):
        raise InputError(f"data is a {type(data).__name__}. Pass a Dataset, from Dataset.from_files(...).")
    if drop_train_items and (data.keep_repeats or not len(data.train)):
        raise InputError(
            "--drop-train-items (drop_train_items=) needs training rows, and cannot go with --keep-repeats. "
            "Give --train, or leave it out."
        )
    rows = read_rows(
        source,
        what="recommendations",
        orders=[["rank"], ["score"]],
        no_order=_no_order,
        order=order,
        items=data.catalogue,
        options=options,
    )
    tested = data.test["user_id"].unique()
    untested = int(np.sum(~rows.labels["user_id"].isin(tested)))
    notes = (
        *rows.notes,
        *[f"Users left out for having a list and no test items: {untested:,}."] * bool(untested),
    )
    counts = {"users_with_a_list_and_no_test_items": untested}
    owned = dict(
        sorted(rows.by_model().items(), key=lambda named: int(named[1].min(initial=len(rows.lines))))
    )
    # Each of the file's columns is let go as soon as the models have their parts of it.
    first_rank, (column,), rows = (
        rows.first_rank,
        rows.values,
        replace(rows, lines=np.zeros(0, dtype=np.int64)),
    )
    users, items = (
        {name: _categorical(codes[own], rows.labels[key]) for name, own in owned.items()}
        for key in ("user_id", "item_id")
        for codes in [rows.codes.pop(key)]
    )
    models = {}
    for name, own in owned.items():
        lists = StoredLists(
            users[name],
            items[name],
            rows.scores(column, own),
            first_rank,
            notes=notes,
            cautions=rows.cautions,
            counts=counts,
        )
        where = rows.name if name == UNNAMED else f"{rows.name} (model {name!r})"
        check_overlap((where, lists.user.categories), ("the test data", tested))
        check_cells({"the test data": data.catalogue, where: lists.item.categories}, options)
        check_spelling((where, lists.item.categories), ("the test data", data.catalogue), "item")
        if not lists.item.categories.isin(data.catalogue).any():
            remark = f"{where}: no recommended item occurs in the data. Check that they use the same ids."
            lists = replace(lists, notes=(*lists.notes, remark))
        if not data.keep_repeats:
            lists = _against_training(lists, data, where, drop=drop_train_items)
        models[name] = lists
    return models


def with_lists_loaded(
    models: Mapping[str, Any] | TableSource, data: Dataset
) -> tuple[Mapping[str, Any], Dataset]:
    """The models with saved lists for each path or DataFrame, and the data with what reading them found."""
    if isinstance(models, str | os.PathLike | pd.DataFrame):
        models = load_lists(models, data)
    if not isinstance(models, Mapping):
        return models, data
    loaded = {name: _loaded(name, model, data) for name, model in models.items()}
    for name, lists in loaded.items():
        if isinstance(lists, StoredLists):
            own = (replace(one, model=name) if one.model else one for one in lists.cautions)
            data = replace(
                data,
                notes=tuple(dict.fromkeys((*data.notes, *lists.notes))),
                cautions=(*data.cautions, *own),
                counts={**data.counts, **lists.counts},
            )
    return loaded, data


def _loaded(name: str, model: Any, data: Dataset) -> Any:
    if not isinstance(model, str | os.PathLike | pd.DataFrame):
        return model
    found = load_lists(model, data)
    if len(found) > 1 and name not in found:
        raise InputError(
            f"the lists given for {name!r} are those of the models {examples(found, 10)}. Use one of those "
            "names, or pass the table itself in place of the mapping."
        )
    return found[name] if name in found else next(iter(found.values()))


def _no_order(table: Table) -> InputError:
    return InputError(
        f"{table.name}: has no score or rank column, so its lists have no order. Name it with --column "
        "score=HEADER (columns=), or give --order rows (order=) if each list is written from its best item."
    )


def _categorical(codes: IntArray, labels: "pd.Index[str]") -> "pd.Categorical[str]":
    """With no unused category."""
    used = np.zeros(len(labels), dtype=bool)
    used[codes] = True
    codes = codes if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[codes]
    return pd.Categorical.from_codes(codes, labels[used], validate=False)


def _against_training(lists: StoredLists, data: Dataset, where: str, *, drop: bool) -> StoredLists:
    """Count the users' own training items on their lists, and either drop them or raise a doubt."""
    seen = _in_training(lists, data.train)
    if not (count := int(np.count_nonzero(seen))):
        return lists
    found = f"{where}: {count:,} of {len(seen):,} recommendations are the user's own training items"
    lists = replace(lists, in_training=seen)
    if drop:
        lists, caution = lists.without_training(), Caution(f"{found}, and were taken off the lists.")
    else:
        caution = Caution(
            f"{found}, on the lists of {len(np.unique(lists.user.codes[seen])):,} users. They are judged as "
            "served: they cannot be hits, and push the others down, which can hide a gap.",
            code="training_items_listed",
            model=UNNAMED,
            remedy="If they would not be served, give --drop-train-items (drop_train_items=True). If users "
            "come back to items, give --keep-repeats (keep_repeats=True).",
        )
    return replace(lists, notes=(*lists.notes, caution.message), cautions=(*lists.cautions, caution))


def _in_training(lists: StoredLists, train: pd.DataFrame) -> BoolArray:
    user = lists.user.categories.get_indexer(pd.Index(train["user_id"]))
    item = lists.item.categories.get_indexer(pd.Index(train["item_id"]))
    width, seen = len(lists.item.categories), np.zeros(len(lists.score), dtype=bool)
    pairs = np.sort((user.astype(np.int64) * width + item)[(user >= 0) & (item >= 0)])
    for block in user_blocks(lists.user.codes) if len(pairs) else ():
        listed = lists.user.codes[block].astype(np.int64) * width + lists.item.codes[block]
        seen[block] = pairs[np.searchsorted(pairs, listed).clip(max=len(pairs) - 1)] == listed
    return seen
