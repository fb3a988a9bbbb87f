"""The same users' outcomes as saved lists and as a log."""

import numpy as np
import pandas as pd

import sirea_audit as sa

K = 5


def from_lists(users, hits, **options):
    """`hits` has each model's number of hits for each user, and -1 for a user who is not tested."""
    tested = next(iter(hits.values())) >= 0
    ids = users["user_id"].to_numpy()[tested]
    test = pd.DataFrame({"user_id": np.repeat(ids, K), "item_id": [f"liked{n}" for n in range(K)] * len(ids)})
    models = {}
    for name, counts in hits.items():
        rows = _rows(ids, counts[tested])
        rows["item_id"] = np.where(rows.pop("clicked"), "liked", "other") + (rows["rank"] - 1).astype(str)
        models[name] = rows
    data = sa.Dataset.from_files(test=test, users=users)
    return sa.group_audit(models, data, by="group", metric=f"precision@{K}", **options)


def from_log(users, hits, **options):
    ids = users["user_id"].to_numpy()
    arms = [_rows(ids[counts >= 0], counts[counts >= 0]).assign(arm=name) for name, counts in hits.items()]
    log = pd.concat(arms).rename(columns={"rank": "item_id"})
    return sa.log_audit(log, users, by="group", arm="arm", **options)


def _rows(ids, counts):
    rank = np.tile(np.arange(1, K + 1), len(ids))
    clicked = (rank <= np.repeat(counts, K)).astype(int)
    return pd.DataFrame({"user_id": np.repeat(ids, K), "rank": rank, "clicked": clicked})
