"""Models of the `implicit` library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.errors import InputError, user_examples
from sirea_audit.models.protocol import Recommends, ranked_lists

#: implicit fills a list that has run out of items with the lowest single-precision score.
_PADDING = np.finfo(np.float32).min


@dataclass(frozen=True, eq=False, repr=False)
class _Implicit:
    model: Any
    user_items: Any
    known_users: "pd.Index[str]"
    items: "pd.Index[str]"

    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        rows = self.known_users.get_indexer(pd.Index(users["user_id"]))
        rows = rows[rows >= 0]
        columns, scores = self.model.recommend(rows, self.user_items[rows], N=min(k, len(self.items)))
        served = (columns >= 0) & (scores > _PADDING)
        item_ids = self.items.to_numpy()[columns]
        return ranked_lists(self.known_users[rows], map(compress, item_ids, served))


def _ids(name: str, given: Any, size: int, axis: str) -> "pd.Index[str]":
    if isinstance(given, Mapping):
        raise InputError(f"{name} is a mapping. Pass the ids in the order of the matrix's {axis}.")
    ids = pd.Index(list(map(str, given)), dtype=object)
    if len(ids) != size or not ids.is_unique:
        raise InputError(
            f"{name} has {ids.nunique():,} different ids in {len(ids):,} "
            f"({user_examples(ids)}), and user_items "
            f"has {size:,} {axis}. Pass one id for each, in order."
        )
    return ids


def from_implicit(
    model: Any, user_items: Any, *, user_ids: Iterable[object], item_ids: Iterable[object]
) -> Recommends:
    """A fitted model of the `implicit` library, audited on the lists that its `recommend` serves.

    Args:
        model: ALS, BPR, logistic factorisation, a nearest-neighbour model or an approximate one.
        user_items: The sparse users × items matrix that it was fitted on.
        user_ids: The id of each row of the matrix. If the ids are the row numbers, `range(rows)`.
        item_ids: The id of each column.

    Examples:
        >>> import pandas as pd
        >>> from scipy import sparse
        >>> from sirea_audit.models import from_implicit
        >>> from implicit.nearest_neighbours import ItemItemRecommender
        >>> plays = sparse.csr_matrix([[1.0, 1, 0], [1, 0, 0], [0, 0, 1]])
        >>> fitted = ItemItemRecommender()
        >>> fitted.fit(plays, show_progress=False)
        >>> model = from_implicit(fitted, plays, user_ids=[7, 8, 9], item_ids=["a", "b", "c"])
        >>> model.recommend(pd.DataFrame({"user_id": ["8"]}), 1)["item_id"].tolist()
        ['b']
    """
    kind = type(model).__name__
    if not (hasattr(model, "recommend") and hasattr(model, "similar_items")) or isinstance(model, type):
        raise InputError(f"a {kind} is not a model of the implicit library. Pass a fitted one.")
    if not hasattr(user_items, "tocsr"):
        raise InputError(f"user_items is a {type(user_items).__name__}. Pass the matrix given to fit().")
    matrix = sparse.csr_matrix(user_items)
    inner = getattr(model, "model", model)
    parts = [getattr(inner, name, None) for name in ("user_factors", "item_factors", "similarity")]
    users, items, neighbours = (None if part is None else part.shape[0] for part in parts)
    if items is None and neighbours is None:
        raise InputError(f"this {kind} is not fitted. Call fit(user_items) first.")
    fitted = users or matrix.shape[0], items or neighbours
    if fitted != matrix.shape:
        raise InputError(
            f"this {kind} was fitted on {fitted[0]:,} users and {fitted[1]:,} items, and user_items has the "
            f"shape {matrix.shape}. Fit it on this matrix, with a row for each user."
        )
    rows, columns = matrix.shape
    return _Implicit(
        model,
        matrix,
        _ids("user_ids", user_ids, rows, "rows"),
        _ids("item_ids", item_ids, columns, "columns"),
    )
