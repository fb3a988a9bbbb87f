"""Recommendations that were made elsewhere and saved as a table."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from sirea_audit.arrays import FloatArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.ids import check_overlap, check_spelling
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_batches
from sirea_audit.errors import InputError
from sirea_audit.metrics.ranking import UNRANKED
from sirea_audit.scoring.ranking import Ranking, RankingJob, from_lists

UNNAMED = "model"


@dataclass(frozen=True, eq=False)
class StoredLists:
    """One model's lists. `score` is the negative of the rank if `first_rank`, 0 or 1, is given."""

    user: pd.Categorical
    item: pd.Categorical
    score: FloatArray
    first_rank: int | None

    def rank(self, job: RankingJob, top: int) -> Ranking:
        user = pd.Index(job.users["user_id"]).get_indexer(self.user.categories)[self.user.codes]
        item = job.items.get_indexer(self.item.categories)[self.item.codes]
        user, item, score = user[user >= 0], item[user >= 0], self.score[user >= 0]
        ranking = from_lists(user, item, score, job.test_user, job.test_item, len(job.users), top)
        if self.first_rank is None:
            return ranking
        # An item at rank 3 is third even where the file leaves out the rows before it.
        found, width = ranking.ranks, len(job.items)
        row = pd.Index(user * width + item).get_indexer(
            pd.Index(job.test_user.astype(np.int64) * width + job.test_item)
        )
        stated = (-np.append(score, 0)[row]).astype(np.int64) - self.first_rank - (found.tied - 1)
        above = np.where(found.above == UNRANKED, UNRANKED, np.maximum(found.above, stated))
        return replace(ranking, ranks=replace(found, above=above))


def read_lists(
    source: TableSource, data: Dataset, **options: Unpack[FileOptions]
) -> tuple[dict[str, StoredLists], Dataset]:
    """Each model's lists, and the data set with notes and counts on how they were read."""
    table = _read(source, options)
    frame, notes = table.frame, list(table.notes)
    order = "rank" if "rank" in frame else "score"
    values = frame[order].to_numpy()
    faults = {
        f"{order} is missing or infinite. Fill it in, or delete the row": ~np.isfinite(values),
        "model is blank. Name the model in every row": frame["model"].isna().to_numpy(),
        "this item is already on this user's list. Keep one row, or add a model column": (
            frame.duplicated(["model", "user_id", "item_id"]).to_numpy()
        ),
    }
    if order == "rank":
        remedy = "Number each list from 1, or call the column score if higher is better"
        faults[f"rank is not a place on a list. {remedy}"] = (values < 0) | (values > 10_000_000)
    for fault, faulty in faults.items():
        if faulty.any():
            raise InputError(f"{table.where(int(faulty.argmax()))}: {fault}.")
    if order == "rank" and "score" in frame:
        notes.append(f"{table.name}: has both rank and score, and the lists follow rank.")

    models, tested = {}, data.test["user_id"].unique()
    for name, rows in frame.groupby("model", sort=False, observed=True).indices.items():
        user, item = (
            pd.Categorical(frame[c].iloc[rows]).remove_unused_categories() for c in ("user_id", "item_id")
        )
        where = table.name if name == UNNAMED else f"{table.name} (model {name!r})"
        check_overlap(user.categories, tested, left_name=where, right_name="the test data")
        check_spelling(
            item.categories, data.catalogue, left_name=where, right_name="the test data", kind="item"
        )
        if not item.categories.isin(data.catalogue).any():
            notes.append(
                f"{where}: no recommended item occurs in the data. Check that they use the same ids."
            )
        own, first_rank = values[rows], None
        if order == "rank" and np.all(own % 1 == 0):
            first_rank = min(int(own.min()), 1)
        models[str(name)] = StoredLists(user, item, -own if order == "rank" else own, first_rank)
    if untested := int(np.sum(~frame["user_id"].cat.categories.isin(tested))):
        notes.append(f"Users left out for having a list and no test items: {untested:,}.")
    counts = {**data.counts, "users_with_a_list_and_no_test_items": untested}
    return models, replace(data, notes=(*data.notes, *notes), counts=counts)


def _read(source: TableSource, options: FileOptions) -> Table:
    """The whole table, with its text as categoricals."""
    batches = []
    for batch in read_batches(
        source,
        what="recommendations",
        required=["user_id", "item_id"],
        optional=["model", "rank", "score"],
        numeric=["rank", "score"],
        rest="ignore",
        **options,
    ):
        if "rank" not in batch.frame and "score" not in batch.frame:
            raise InputError(
                f"{batch.name}: has no score or rank column, so its lists have no order. Add one."
            )
        model = pd.Series(batch.frame.get("model", UNNAMED), index=batch.frame.index, dtype=object)
        batches.append(replace(batch, frame=batch.frame.assign(model=model.astype("category"))))
    columns = {
        name: np.concatenate(parts) if name in ("rank", "score") else union_categoricals(parts)
        for name in batches[0].frame
        for parts in [[batch.frame[name] for batch in batches]]
    }
    lines = np.concatenate([batch.lines for batch in batches if batch.lines is not None])
    return replace(batches[-1], frame=pd.DataFrame(columns), lines=lines)
