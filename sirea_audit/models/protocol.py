"""What a model is. Nothing here needs subclassing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

#: Begins the id of an item that a language model made up.
INVENTED = "invented: "


class ScoresPairs(Protocol):
    def score(self, pairs: pd.DataFrame, /) -> ArrayLike:
        """One finite number for each row of `user_id`, `item_id` and the user's attributes."""


class ScoresCatalogue(Protocol):
    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str], /) -> ArrayLike:
        """A users × items array. Minus infinity keeps an item off that user's list."""


class Recommends(Protocol):
    def recommend(self, users: pd.DataFrame, k: int, /) -> pd.DataFrame:
        """Up to `k` rows a user, of `user_id`, `item_id`, and `rank` or `score`."""


Model: TypeAlias = Callable[[pd.DataFrame], ArrayLike] | ScoresPairs | ScoresCatalogue | Recommends


def ranked_lists(user_ids: Iterable[str], lists: Iterable[Iterable[object]]) -> pd.DataFrame:
    """What `recommend` returns, from each user's items, best first."""
    rows = [
        (user, str(item), rank)
        for user, items in zip(user_ids, lists, strict=True)
        for rank, item in enumerate(items, start=1)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])
