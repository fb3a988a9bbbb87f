"""The model that each real server serves. Every kind of column counts, so one that arrives changed shows."""

import numpy as np
import pandas as pd

ITEMS = np.array([f"i{n}" for n in range(1, 121)])


def scores(rows):
    item = rows["item_id"].str[1:].astype(int)
    lean = (rows["gender"] == "F") * 0.4 * np.sin(item) + pd.isna(rows["job"]) * 0.2
    person = rows["user_id"].str.len() / 10 + pd.to_numeric(rows["age"]).fillna(99) / 100
    return (2 + lean + person + np.cos(item * rows["history"].map(len))).to_numpy(dtype=float)


def lists(users, k):
    every = scores(users.merge(pd.DataFrame({"item_id": ITEMS}), how="cross"))
    return ITEMS[np.argsort(-every.reshape(len(users), -1), axis=1)[:, :k]]


def predict(rows, k=10):
    return scores(rows) if "item_id" in rows else lists(rows, k)
