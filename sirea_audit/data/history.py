"""Giving a sequential model each user's past."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from sirea_audit.data.dataset import Dataset, require_dataset
from sirea_audit.errors import InputError, require_count


def with_history(data: Dataset, last: int | None = None) -> Dataset:
    """The data with a `history` column in its users: a list of their training items, oldest first.

    The column reaches a model with the attributes, and a flip leaves it as it is. Rows with one timestamp,
    or without any, keep the order of the training data. A user with no training row has an empty list.

    Args:
        data: The data set. Its test rows are never part of a history.
        last: Keep only this many of each user's latest items.

    Examples:
        >>> import pandas as pd
        >>> from sirea_audit.data import Dataset
        >>> train = pd.DataFrame({"user_id": "a", "item_id": ["x", "y", "z"], "timestamp": [30, 10, 20]})
        >>> test = pd.DataFrame({"user_id": ["a", "b"], "item_id": "w"})
        >>> data = Dataset(train, test, pd.DataFrame({"user_id": ["a", "b"], "gender": ["F", "M"]}))
        >>> with_history(data, last=2).users["history"].tolist()
        [['z', 'x'], []]
    """
    require_dataset(data)
    if last is not None:
        require_count("last", last)
    if "history" in data.users:
        raise InputError(
            f"the users of {data.name} already have a history column, which reaches the model as it is. "
            "To make one from the training data, drop or rename that column first."
        )
    if len(data.train) == 0:
        raise InputError(f"{data.name} has no training rows to make histories from. Give them with train=.")
    train = data.train
    notes = data.notes
    if "timestamp" in train:
        train = train.sort_values("timestamp", kind="stable")
    else:
        notes += ("The training data have no timestamp, so each history follows the order of the rows.",)
    user = pd.Index(data.users["user_id"]).get_indexer(pd.Index(train["user_id"]))
    order = np.argsort(user, kind="stable")
    items = train["item_id"].to_numpy()[order].tolist()
    spans = pairwise(np.searchsorted(user[order], np.arange(len(data.users) + 1)).tolist())
    histories = [items[max(start, end - last) if last else start : end] for start, end in spans]
    column = pd.Series(histories, index=data.users.index, dtype=object)
    return replace(data, users=data.users.assign(history=column), notes=notes)
