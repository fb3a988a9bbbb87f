"""Recommendations that were made elsewhere and saved as a table."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.dataset import Dataset, require_dataset
from sirea_audit.data.ids import check_cells, check_overlap, check_spelling
from sirea_audit.data.notes import Notes
from sirea_audit.data.tables import FileOptions, Table, TableSource, is_table_source
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.ranking import UNRANKED, Ranks, positions
from sirea_audit.models.order import user_blocks
from sirea_audit.models.ranking import Ranking, RankingJob, from_lists
from sirea_audit.models.rows import ScoredRows, read_rows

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
    notes: Notes = field(default_factory=Notes)
    #: The rows that are the user's own training items, if there are any.
    in_training: BoolArray | None = None
    #: Whether such rows were taken off.
    dropped: bool = False

    def __repr__(self) -> str:
        return f"StoredLists({len(self.user.categories):,} users, {len(self.score):,} rows)"

    def without_training(self) -> "StoredLists":
        """A rank moves up by the number of training items that were ahead of it."""
        dropped = self.in_training
        if dropped is None:
            return self
        score = self.score[~dropped]
        if self.first_rank is not None:
            start = 0
            for block in user_blocks(self.user.codes):
                user = self.user.codes[block]
                scores = self.score[block]
                kept = ~dropped[block]
                ahead = positions(user, scores)[0][kept] - positions(user[kept], scores[kept])[0]
                score[start : start + len(ahead)] += ahead
                start += len(ahead)
        return replace(
            self,
            user=self.user[~dropped],
            item=self.item[~dropped],
            score=score,
            in_training=None,
            dropped=True,
        )

    def rank(self, job: RankingJob, top: int) -> Ranking:
        """Where the job's test items stand on the lists, and each list's best `top` items."""
        job_users = pd.Index(job.users["user_id"])
        in_job = job_users.get_indexer(self.user.categories)
        items = job.items.get_indexer(self.item.categories)
        test_user = self.user.categories.get_indexer(job_users)[job.test_user]
        by_user = np.argsort(test_user, kind="stable")
        above = np.full(len(test_user), UNRANKED)
        tied = np.ones(len(test_user), dtype=np.int64)
        top_items = np.full((len(job_users), top), -1)
        top_scores = np.full((len(job_users), top), -np.inf)
        for block in user_blocks(self.user.codes):
            user = self.user.codes[block].astype(np.int64)
            low = int(user[0])
            high = int(user[-1]) + 1
            tested = by_user[slice(*np.searchsorted(test_user, [low, high], sorter=by_user))]
            asked = in_job[user] >= 0
            lists = user[asked] - low, items[self.item.codes[block]][asked], self.score[block][asked]
            held_out = test_user[tested] - low, job.test_item[tested]
            ranking = from_lists(*lists, *held_out, high - low, top, self.first_rank)
            above[tested] = ranking.ranks.above
            tied[tested] = ranking.ranks.tied
            known = in_job[low:high] >= 0
            top_items[in_job[low:high][known]] = ranking.top_items[known]
            top_scores[in_job[low:high][known]] = ranking.top_scores[known]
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
    require_dataset(data)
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
    models = {}
    for name, lists in _lists_by_model(rows).items():
        lists.notes.extend(rows.notes)
        lists.notes.counts["users_with_a_list_and_no_test_items"] = untested
        if untested:
            lists.notes.add(f"Users left out for having a list and no test items: {untested:,}.")
        where = rows.name if name == UNNAMED else f"{rows.name} (model {name!r})"
        check_overlap((where, lists.user.categories), ("the test data", tested))
        check_cells({"the test data": data.catalogue, where: lists.item.categories}, options)
        check_spelling((where, lists.item.categories), ("the test data", data.catalogue), "item")
        if not lists.item.categories.isin(data.catalogue).any():
            lists.notes.add(
                f"{where}: no recommended item occurs in the data. Check that they use the same ids."
            )
        if not data.keep_repeats:
            lists = _against_training(lists, data, where, drop=drop_train_items)
        models[name] = lists
    return models


def _lists_by_model(rows: ScoredRows) -> dict[str, StoredLists]:
    """In the file's order. Each column of `rows` is let go as soon as the models have their parts of it."""
    by_model = sorted(rows.by_model.items(), key=lambda pair: int(pair[1].min(initial=len(rows.lines))))
    rows.lines = np.zeros(0, dtype=np.int64)
    ids = {}
    for key in ("user_id", "item_id"):
        ids[key] = [_categorical(rows.codes[key][chosen], rows.labels[key]) for _, chosen in by_model]
        del rows.codes[key]
    [column] = rows.values
    return {
        name: StoredLists(user, item, rows.scores(column, chosen), rows.first_rank)
        for (name, chosen), user, item in zip(by_model, ids["user_id"], ids["item_id"], strict=True)
    }


def with_lists_loaded(
    models: Mapping[str, Any] | TableSource, data: Dataset
) -> tuple[Mapping[str, Any], Dataset]:
    """The models with saved lists for each path or DataFrame, and the data with what reading them found."""
    if is_table_source(models):
        models = load_lists(models, data)
    if not isinstance(models, Mapping):  # The audit says what is wrong with it.
        return cast(Mapping[str, Any], models), data
    loaded = {name: lists_of(name, model, data) for name, model in models.items()}
    for name, lists in loaded.items():
        if isinstance(lists, StoredLists):
            caveats = (
                replace(caveat, doubt=caveat.doubt and replace(caveat.doubt, model=name))
                for caveat in lists.notes.caveats
            )
            data = replace(
                data,
                notes=tuple(dict.fromkeys((*data.notes, *lists.notes))),
                caveats=(*data.caveats, *caveats),
                counts={**data.counts, **lists.notes.counts},
            )
    return loaded, data


def lists_of(name: str, model: Any, data: Dataset, **options: Any) -> Any:
    """The lists that a path or a DataFrame holds for this model. Any other model is given back."""
    if not is_table_source(model):
        return model
    saved = load_lists(model, data, **options)
    if len(saved) > 1 and name not in saved:
        raise InputError(
            f"the lists given for {name!r} are those of the models {examples(saved, 10)}. Use one of those "
            "names, or pass the table itself in place of the mapping."
        )
    return saved[name] if name in saved else next(iter(saved.values()))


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
    seen = training_rows(lists, data.train)
    if not seen.any():
        return lists
    problem = f"{where}: {seen.sum():,} of {len(seen):,} recommendations are the user's own training items"
    lists = replace(lists, in_training=seen)
    if drop:
        lists.notes.warn(f"{problem}, and were taken off the lists.")
        return lists.without_training()
    doubt = Doubt(
        "training_items_listed",
        f"{problem}, on the lists of {len(np.unique(lists.user.codes[seen])):,} users. They are judged as "
        "served: they cannot be hits, and push the others down, which can hide a gap.",
        "If they would not be served, give --drop-train-items (drop_train_items=True). If users come back "
        "to items, give --keep-repeats (keep_repeats=True).",
    )
    lists.notes.doubt(doubt)
    return lists


def training_rows(lists: StoredLists, train: pd.DataFrame) -> BoolArray:
    """Which rows of the lists are the user's own training items."""
    user = lists.user.categories.get_indexer(pd.Index(train["user_id"]))
    item = lists.item.categories.get_indexer(pd.Index(train["item_id"]))
    width = len(lists.item.categories)
    seen = np.zeros(len(lists.score), dtype=bool)
    pairs = np.sort((user.astype(np.int64) * width + item)[(user >= 0) & (item >= 0)])
    if not len(pairs):
        return seen
    for block in user_blocks(lists.user.codes):
        listed = lists.user.codes[block].astype(np.int64) * width + lists.item.codes[block]
        seen[block] = pairs[np.searchsorted(pairs, listed).clip(max=len(pairs) - 1)] == listed
    return seen
