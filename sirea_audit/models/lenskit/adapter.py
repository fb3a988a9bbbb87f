"""A trained LensKit pipeline behind the model protocol."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.runtime.extras import require_extra


def from_lenskit(pipeline: Any) -> "ScoringPipeline | RerankingPipeline":
    """Audit a trained pipeline, such as `topn_pipeline` or `predict_pipeline` builds.

    Lists follow its `scorer`, and single pairs its `rating-predictor` if it has one. A pipeline with a
    `reranker` is audited on the lists that it serves, because its scores do not tell their order.
    """
    require_extra("lenskit", "from_lenskit")
    from lenskit.pipeline import Pipeline

    if not isinstance(pipeline, Pipeline) or pipeline.node("scorer", missing="none") is None:
        raise InputError(
            f"from_lenskit takes a Pipeline with a 'scorer' node, not this {type(pipeline).__name__}. "
            "Build one with lenskit.topn_pipeline(scorer), and train it."
        )
    reranks = pipeline.node("reranker", missing="none") is not None
    return RerankingPipeline(pipeline) if reranks else ScoringPipeline(pipeline)


class _Ids:
    """A LensKit vocabulary, looked up by the ids' text."""

    def __init__(self, vocabulary: Any) -> None:
        self.vocabulary, self.own = vocabulary, vocabulary.ids()
        self.text = pd.Index(_as_text(self.own), dtype=object)

    def find(self, ids: Iterable[str]) -> Any:
        return self.text.get_indexer(pd.Index(list(ids), dtype=object))


def _as_text(ids: Any) -> list[str]:
    return [one.decode() if isinstance(one, bytes) else str(one) for one in np.asarray(ids).tolist()]


class _Adapter:
    def __init__(self, pipeline: Any) -> None:
        lookup = pipeline.node("history-lookup", missing="none")
        history = lookup and getattr(pipeline.component(lookup), "interactions", None)
        if history is not None:
            users, items = history.row_vocabulary, history.col_vocabulary
        else:
            users, items = (getattr(pipeline.component("scorer"), name, None) for name in ("users", "items"))
        if users is None or items is None:
            raise InputError("the LensKit pipeline knows no users or items. Call pipeline.train(data) first.")
        self._pipeline, self._users, self._items = pipeline, _Ids(users), _Ids(items)

    @property
    def known_users(self) -> "pd.Index[str]":
        return self._users.text


class RerankingPipeline(_Adapter):
    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        rows = [
            (self._users.text[user], item, position)
            for user in self._users.find(users["user_id"])
            if user >= 0
            for served in [self._pipeline.run("recommender", query=self._users.own[user], n=k)]
            for position, item in enumerate(_as_text(served.ids()), start=1)
        ]
        return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])


class ScoringPipeline(_Adapter):
    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        """An item that the scorer cannot score stays off the list, as it does in LensKit."""
        user, item = self._users.find(users["user_id"]), self._items.find(items)
        if len(item) and (item < 0).all():
            raise InputError(
                f"the pipeline's items are {examples(self._items.text)}, and the data's are "
                f"{examples(items)}. Train it on the same item ids."
            )
        scores, known = np.full((len(user), len(item)), np.nan), np.flatnonzero(item >= 0)
        for row in np.flatnonzero(user >= 0):
            scores[row, known] = self._run("scorer", user[row], item[known])
        return np.where(np.isnan(scores), -np.inf, scores)

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        """NaN for a pair that the pipeline cannot score, which an audit reports as an error."""
        node = (
            "scorer"
            if self._pipeline.node("rating-predictor", missing="none") is None
            else "rating-predictor"
        )
        user, item = self._users.find(pairs["user_id"]), self._items.find(pairs["item_id"])
        scores = np.full(len(pairs), np.nan)
        for rows in pd.Series(user).groupby(user).indices.values():
            if user[rows[0]] >= 0:
                items, back = np.unique(item[rows], return_inverse=True)
                scores[rows] = self._run(node, user[rows[0]], items)[back]
        return scores

    def _run(self, node: str, user: int, item: Any) -> FloatArray:
        """An item of -1 is new to the pipeline, whose fallback may still score it."""
        from lenskit.data import ItemList

        if (item < 0).any():
            own = self._items.own
            stranger = own.max() + (1 if own.dtype.kind in "iu" else own.max())
            asked = ItemList(item_ids=np.append(own, np.array([stranger], dtype=own.dtype))[item])
        else:
            asked = ItemList(item_nums=item.astype(np.int32), vocabulary=self._items.vocabulary)
        answer = self._pipeline.run(node, query=self._users.own[user], items=asked)
        if np.array_equal(answer.ids(), asked.ids()):
            return np.asarray(answer.scores(), dtype=np.float64)
        return pd.Series(answer.scores(), index=answer.ids()).reindex(asked.ids()).to_numpy(dtype=np.float64)
