"""A trained LensKit pipeline behind the model protocol."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, examples
from sirea_audit.models.protocol import ranked_lists
from sirea_audit.runtime.extras import require_extra


def from_lenskit(pipeline: Any) -> "ScoringPipeline | ServingPipeline":
    """A trained LensKit pipeline, audited on the lists that it serves.

    Single pairs go to its `rating-predictor` if it has one, and otherwise to its `scorer`.

    Args:
        pipeline: As `topn_pipeline`, `predict_pipeline` or a builder makes it, with integer or text ids.

    Examples:
        >>> import pandas as pd
        >>> from sirea_audit.models import from_lenskit
        >>> from lenskit import topn_pipeline
        >>> from lenskit.basic import PopScorer
        >>> from lenskit.data import from_interactions_df
        >>> pipeline = topn_pipeline(PopScorer())
        >>> pipeline.train(from_interactions_df(pd.DataFrame({"user_id": [1, 2], "item_id": [5, 6]})))
        >>> from_lenskit(pipeline).known_users.tolist()
        ['1', '2']
    """
    require_extra("lenskit", "from_lenskit")
    from lenskit.pipeline import Pipeline

    if not isinstance(pipeline, Pipeline) or not (_has(pipeline, "scorer") or _has(pipeline, "recommender")):
        raise InputError(
            "from_lenskit takes a Pipeline with a 'scorer' or 'recommender' node, not this "
            f"{type(pipeline).__name__}. Build one with lenskit.topn_pipeline(scorer), and train it."
        )
    return ScoringPipeline(pipeline) if _ranks_by_score(pipeline) else ServingPipeline(pipeline)


def _has(pipeline: Any, node: str) -> bool:
    return pipeline.node(node, missing="none") is not None


def _list_node(pipeline: Any) -> Any:
    """The node whose list is served, or `None`."""
    names = [name for name in ("recommender", "reranker", "ranker") if _has(pipeline, name)]
    return pipeline.node(names[0]) if names else None


def _ranks_by_score(pipeline: Any) -> bool:
    """Whether its list is the best-scored unseen items: only LensKit's stock parts, wired as usual."""

    def source(node: Any, name: str) -> Any:
        return None if node is None else pipeline.node_input_connections(node).get(name)

    def stock(node: Any, *kinds: str) -> Any:
        part = None if node is None else pipeline.component(node)
        return part if type(part).__module__.startswith("lenskit.") and type(part).__name__ in kinds else None

    last = _list_node(pipeline)
    if last is None:
        return True
    scorer = pipeline.node("scorer", missing="none")
    if scorer is None or stock(last, "TopNRanker") is None or source(last, "items") is not scorer:
        return False
    candidates = source(scorer, "items")
    if candidates is None or getattr(pipeline.component(candidates), "__name__", None) != "fallback_on_none":
        return False
    node = source(candidates, "fallback")
    selector = stock(node, "TrainingItemsCandidateSelector", "UnratedTrainingItemsCandidateSelector")
    return (
        selector is not None
        and getattr(selector.config, "exclude", "query") in ("query", "history", "all")
        and stock(source(node, "query"), "UserTrainingHistoryLookup") is not None
    )


class _Ids:
    """A LensKit vocabulary, looked up by the ids' text."""

    def __init__(self, vocabulary: Any) -> None:
        self.vocabulary = vocabulary
        self.native = vocabulary.ids()
        self.text = pd.Index(_as_text(self.native), dtype=object)

    def find(self, ids: Iterable[str]) -> Any:
        return self.text.get_indexer(pd.Index(list(ids), dtype=object))


def _as_text(ids: Any) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in np.asarray(ids).tolist()]


class _Adapter:
    def __init__(self, pipeline: Any) -> None:
        lookup = pipeline.node("history-lookup", missing="none")
        history = lookup and getattr(pipeline.component(lookup), "interactions", None)
        if history is not None:
            users, items = history.row_vocabulary, history.col_vocabulary
        else:
            scorer = pipeline.component("scorer") if _has(pipeline, "scorer") else None
            users, items = (getattr(scorer, name, None) for name in ("users", "items"))
        if users is None or items is None:
            raise InputError("the LensKit pipeline knows no users or items. Call pipeline.train(data) first.")
        self._pipeline = pipeline
        self._users = _Ids(users)
        self._items = _Ids(items)

    @property
    def known_users(self) -> "pd.Index[str]":
        return self._users.text

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        """NaN for a pair that the pipeline cannot score, which an audit reports as an error."""
        node = "rating-predictor" if _has(self._pipeline, "rating-predictor") else "scorer"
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
            native = self._items.native
            stranger = native.max() + (1 if native.dtype.kind in "iu" else native.max())
            asked = ItemList(item_ids=np.append(native, np.array([stranger], dtype=native.dtype))[item])
        else:
            asked = ItemList(item_nums=item.astype(np.int32), vocabulary=self._items.vocabulary)
        answer = self._pipeline.run(node, query=self._users.native[user], items=asked)
        if np.array_equal(answer.ids(), asked.ids()):
            return np.asarray(answer.scores(), dtype=np.float64)
        return pd.Series(answer.scores(), index=answer.ids()).reindex(asked.ids()).to_numpy(dtype=np.float64)


class ServingPipeline(_Adapter):
    def recommend(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        node = _list_node(self._pipeline)
        known = [user for user in self._users.find(users["user_id"]) if user >= 0]
        served = (self._pipeline.run(node, query=self._users.native[user], n=k) for user in known)
        return ranked_lists(self._users.text[known], (_as_text(items.ids()) for items in served))


class ScoringPipeline(_Adapter):
    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        """An item that the scorer cannot score stays off the list, as it does in LensKit."""
        user, item = self._users.find(users["user_id"]), self._items.find(items)
        if len(item) and (item < 0).all():
            raise InputError(
                f"the pipeline's items are {examples(self._items.text)}, and the data's are "
                f"{examples(items)}. Train it on the same item ids."
            )
        scores = np.full((len(user), len(item)), np.nan)
        known = np.flatnonzero(item >= 0)
        for row in np.flatnonzero(user >= 0):
            scores[row, known] = self._run("scorer", user[row], item[known])
        return np.where(np.isnan(scores), -np.inf, scores)
