"""Recommendations that were made elsewhere and saved as a table."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.ids import check_overlap, check_spelling
from sirea_audit.data.tables import FileOptions, Table, TableSource
from sirea_audit.errors import InputError
from sirea_audit.scoring.ranking import Ranking, RankingJob, from_lists
from sirea_audit.scoring.rows import read_rows


@dataclass(frozen=True, eq=False)
class StoredLists:
    """One model's lists. `score` is the negative of the rank if `first_rank`, 0 or 1, is given."""

    user: "pd.Categorical[str]"
    item: "pd.Categorical[str]"
    score: FloatArray
    first_rank: int | None

    def rank(self, job: RankingJob, top: int) -> Ranking:
        user = pd.Index(job.users["user_id"]).get_indexer(self.user.categories)[self.user.codes]
        item = job.items.get_indexer(self.item.categories)[self.item.codes]
        user, item, score = user[user >= 0], item[user >= 0], self.score[user >= 0]
        return from_lists(
            user, item, score, job.test_user, job.test_item, len(job.users), top, self.first_rank
        )


def read_lists(
    source: TableSource, data: Dataset, **options: Unpack[FileOptions]
) -> tuple[dict[str, StoredLists], Dataset]:
    """Each model's lists, and the data set with notes and counts on how they were read."""
    rows = read_rows(
        source, what="recommendations", orders=[["rank"], ["score"]], no_order=_no_order, options=options
    )
    models, notes, tested = {}, list(rows.notes), data.test["user_id"].unique()
    (order,), first_rank = rows.values, rows.first_rank
    for name, own in sorted(rows.by_model().items(), key=lambda named: int(named[1].min())):
        user, item = (
            pd.Categorical.from_codes(rows.codes[c][own], rows.labels[c]).remove_unused_categories()
            for c in ("user_id", "item_id")
        )
        where = rows.name if name == "model" else f"{rows.name} (model {name!r})"
        check_overlap(user.categories, tested, left_name=where, right_name="the test data")
        check_spelling(
            item.categories, data.catalogue, left_name=where, right_name="the test data", kind="item"
        )
        if not item.categories.isin(data.catalogue).any():
            notes.append(
                f"{where}: no recommended item occurs in the data. Check that they use the same ids."
            )
        models[name] = StoredLists(user, item, rows.scores(order, own), first_rank)
    if untested := int(np.sum(~rows.labels["user_id"].isin(tested))):
        notes.append(f"Users left out for having a list and no test items: {untested:,}.")
    counts = {**data.counts, "users_with_a_list_and_no_test_items": untested}
    return models, replace(data, notes=(*data.notes, *notes), counts=counts)


def _no_order(table: Table) -> InputError:
    return InputError(f"{table.name}: has no score or rank column, so its lists have no order. Add one.")
