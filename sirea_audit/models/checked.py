"""Calls to someone else's model: batched, and with every answer checked."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.frames import as_dataframe
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, ModelError, user_examples
from sirea_audit.models.answers import aligned, as_numbers
from sirea_audit.models.protocol import INVENTED
from sirea_audit.models.recall import Recall
from sirea_audit.runtime.cache import Arrays

if TYPE_CHECKING:
    from torch import Tensor

BATCH_ROWS = 100_000
_ONE_USER = re.compile("(u|user|customer|member)_?(ids?|idx|index)?|query|history", re.IGNORECASE)


def name_pairs(pairs: pd.DataFrame) -> str:
    rows = pairs[["user_id", "item_id"]].head(3).to_numpy()
    return "; ".join(f"user {user!r}, item {item!r}" for user, item in rows)


def differs(first: FloatArray, second: FloatArray, *, rounding: float = 0) -> BoolArray:
    """Where two sets of predictions differ by more than single precision's rounding, and than `rounding`."""
    if np.array_equal(first, second):
        return np.zeros(first.shape, dtype=bool)
    sizes = first[np.isfinite(first)]
    typical = 0.0
    if sizes.size:
        # One partition is several times as quick as `median`, which makes three.
        np.abs(sizes, out=sizes).partition(sizes.size // 2)
        typical = float(sizes[sizes.size // 2])
    least = max(1e-5 * typical, rounding)
    is_close = np.empty(first.shape, dtype=bool)
    for start in range(0, len(first), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        is_close[rows] = np.isclose(first[rows], second[rows], rtol=1e-5, atol=least)
    return ~is_close


def own_doubts(name: str, model: object) -> tuple[Doubt, ...]:
    """Those that an adapter has about its model, whatever the audit."""
    doubts = getattr(model, "doubts", ())
    if not isinstance(doubts, tuple):
        return ()
    return tuple(replace(doubt, model=name) for doubt in doubts if isinstance(doubt, Doubt))


@dataclass(frozen=True)
class CheckedModel:
    """A user's model under its name. A fault in a call or an answer is a `ModelError` that names it."""

    name: str
    model: Any
    #: Where it answers in words: each block of users asked, and their titles and invented titles.
    recorded: list[tuple[pd.DataFrame, IntArray]] = field(default_factory=list, repr=False, compare=False)
    #: Whether the audit has a budget of queries, or stops as soon as it can.
    is_on_a_budget: bool = field(default=False, kw_only=True)
    recall: Recall | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        model = self.model
        if isinstance(model, type):
            raise InputError(f"model {self.name!r} is the class {model.__name__}. Pass an instance of it.")
        if hasattr(model, "get_params") and hasattr(model, "fit"):
            raise InputError(
                f"model {self.name!r} is a scikit-learn estimator, whose score() is not a prediction. "
                "Wrap it in sirea_audit.models.from_estimator(estimator)."
            )
        if not (self.scores_pairs or self.scores_catalogue or self.recommends):
            raise InputError(
                f"model {self.name!r} is a {type(model).__name__}, which gives no predictions. Pass a "
                "function of a DataFrame of pairs, an object with a score, score_catalogue or recommend "
                "method, or an adapter from sirea_audit.models."
            )

    def _has(self, method: str) -> bool:
        return callable(getattr(self.model, method, None))

    @property
    def predicts_pairs(self) -> bool:
        """Whether `pairs` can be called."""
        return self._has("score") or (callable(self.model) and not self.recommends)

    @property
    def scores_pairs(self) -> bool:
        """Whether its lists may be made from `pairs`."""
        return self.predicts_pairs and not self._serves_lists

    @property
    def scores_catalogue(self) -> bool:
        return self._has("score_catalogue") and not self._serves_lists

    @property
    def recommends(self) -> bool:
        return self._has("recommend")

    @cached_property
    def _serves_lists(self) -> bool:
        """Its own lists outrank its scores, unless `recommend` is some other method, such as one user's."""
        try:
            first, *_ = signature(self.model.recommend).bind("users", "k").arguments
        except (AttributeError, TypeError, ValueError):
            return False
        return not _ONE_USER.fullmatch(first)

    @property
    def answers_in_words(self) -> bool:
        return getattr(self.model, "answers_in_words", False) is True

    @property
    def is_costly(self) -> bool:
        return any(getattr(self.model, name, None) is not None for name in ("cache_key", "concurrency"))

    @property
    def is_spared(self) -> bool:
        """Whether it is asked as little as can be, beyond the audit's own questions."""
        return self.is_on_a_budget or self.is_costly

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return own_doubts(self.name, self.model)

    def unknown(self, user_ids: Iterable[str]) -> list[str]:
        """Those of the users that the model says it has never seen."""
        known = getattr(self.model, "known_users", None)
        if known is None:
            return []
        known = {str(user) for user in known}
        return [user for user in user_ids if user not in known]

    def recalled(self, question: Callable[[], object], work: Callable[[], Arrays]) -> Arrays:
        """What `work` gets from this model, which is kept if its weights are fixed.

        `question` gives all else that the result depends on.
        """
        return work() if self.recall is None else self.recall.get(question(), work)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InputError as error:
            raise ModelError(f"model {self.name!r}: {error}") from error
        except (Exception, SystemExit) as error:
            hint = " Ids reach a model as text." if isinstance(error, LookupError | TypeError) else ""
            raise ModelError(
                f"model {self.name!r} raised {type(error).__name__}: {error}. "
                f"Correct the model or its adapter.{hint}"
            ) from error

    def _numbers(self, answer: Any) -> FloatArray:
        try:
            return as_numbers(answer)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"model {self.name!r} did not return numbers ({error}). Return one number a row."
            ) from error

    def pairs(self, pairs: pd.DataFrame) -> FloatArray:
        if not self.predicts_pairs:
            raise InputError(
                f"model {self.name!r} cannot score single pairs. Test it on TopN() over the whole "
                "catalogue, or give it a score(pairs) method."
            )
        scores = np.empty(len(pairs))
        for start in range(0, len(pairs), BATCH_ROWS):
            scores[start : start + BATCH_ROWS] = self._batch(pairs.iloc[start : start + BATCH_ROWS])
        return scores

    def _batch(self, pairs: pd.DataFrame) -> FloatArray:
        function = self.model.score if self._has("score") else self.model
        answer = self._call(function, pairs.reset_index(drop=True))
        values = self._numbers(self._call(aligned, answer, pairs))
        if values.shape not in ((len(pairs),), (len(pairs), 1)):
            got = f"{len(values):,} predictions" if values.ndim == 1 else f"an array of shape {values.shape}"
            raise ModelError(
                f"model {self.name!r} returned {got} for {len(pairs):,} rows, which begin: "
                f"{name_pairs(pairs)}. Return one number a row, in the rows' order."
            )
        values = values.reshape(-1)
        bad = ~np.isfinite(values)
        if bad.any():
            raise ModelError(
                f"model {self.name!r} returned NaN or infinity for {bad.sum():,} of {len(pairs):,} rows, "
                f"first: {name_pairs(pairs[bad])}. Give every pair a prediction. "
                "Ids reach a model as text, and some users or items may be new to it."
            )
        return values

    def catalogue(self, users: pd.DataFrame, items: "pd.Index[str]") -> "FloatArray | Tensor":
        """The model's own array, or tensor on a card: the caller checks it, and leaves it as it was."""
        answer = self._call(self.model.score_catalogue, users.reset_index(drop=True), items)
        scores: FloatArray | Tensor = answer
        if not getattr(answer, "is_cuda", False):
            scores = self._numbers(self._call(aligned, answer, users, items))
        if scores.shape != (len(users), len(items)):
            raise ModelError(
                f"model {self.name!r} returned shape {tuple(scores.shape)} from score_catalogue for "
                f"{len(users):,} users and {len(items):,} items. Return a row a user and a column an item."
            )
        return scores

    def lists(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        """Rows of `user_id`, `item_id` and `score`, where a rank has become its negative."""
        lists = self._lists(users, k)
        if self.answers_in_words:
            self.recorded.append((users, _tally(users["user_id"], lists)))
        return lists

    def _lists(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        answer = as_dataframe(self._call(self.model.recommend, users.reset_index(drop=True), k))
        columns = set(answer.columns) if isinstance(answer, pd.DataFrame) else set()
        if not ({"user_id", "item_id"} <= columns and {"rank", "score"} & columns):
            raise ModelError(
                f"model {self.name!r} must return from recommend() a DataFrame of user_id, item_id, and "
                f"rank or score; it returned {sorted(map(str, columns)) or type(answer).__name__}."
            )
        lists = pd.DataFrame(answer[["user_id", "item_id"]].astype(str)).reset_index(drop=True)
        lists["score"] = (
            -self._numbers(answer["rank"]) if "rank" in columns else self._numbers(answer["score"])
        )
        faults = {
            "a NaN or infinite rank or score": ~np.isfinite(lists["score"]),
            "a user who was not asked for": ~lists["user_id"].isin(users["user_id"]),
            "an item twice on one list": lists.duplicated(["user_id", "item_id"]),
        }
        for fault, rows in faults.items():
            if rows.any():
                raise ModelError(
                    f"model {self.name!r} returned {fault}: {name_pairs(lists[rows])}. "
                    "Correct its recommend()."
                )
        return lists


def require_named(models: object) -> Mapping[str, Any]:
    """The caller's models, once they are known to be a non-empty mapping from names."""
    if not isinstance(models, Mapping) or not models:
        raise InputError("there is no model to audit. Pass a mapping such as {'candidate': model}.")
    if not all(isinstance(name, str) and name for name in models):
        raise InputError(f"models are named by text, but the names are {list(models)!r}.")
    return models


def unknown_users(models: Iterable[CheckedModel], user_ids: Iterable[str], policy: str) -> set[str]:
    """The test users to leave out because some model has never seen them."""
    if policy not in ("error", "exclude"):
        raise InputError(f"unknown_users is {policy!r}. Use 'error' or 'exclude'.")
    user_ids = list(user_ids)
    excluded: set[str] = set()
    for model in models:
        unknown = model.unknown(user_ids)
        if unknown and (policy == "error" or len(unknown) == len(user_ids)):
            raise ModelError(
                f"model {model.name!r} has never seen {len(unknown):,} of the {len(user_ids):,} test "
                f"users: {user_examples(unknown)}. Check that it was trained on this data, or pass "
                "unknown_users='exclude' to leave them out and count them."
            )
        excluded.update(unknown)
    return excluded


def _tally(user_ids: "pd.Series[str]", lists: pd.DataFrame) -> IntArray:
    """A row a user: how many titles their list has, and how many of those are invented."""
    user = pd.Index(user_ids).get_indexer(pd.Index(lists["user_id"]))
    invented = np.array([item.startswith(INVENTED) for item in lists["item_id"]], dtype=bool)
    return np.column_stack([np.bincount(rows, minlength=len(user_ids)) for rows in (user, user[invented])])
