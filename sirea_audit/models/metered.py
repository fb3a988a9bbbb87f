"""Counting a model's queries, and keeping a costly model's answers so that an interrupted test resumes."""

import math
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.frames import hashable
from sirea_audit.models.checked import CheckedModel
from sirea_audit.models.recall import Recall
from sirea_audit.models.recheck import answers_differ, samples_differ
from sirea_audit.runtime.cache import Arrays, Cache, array_digest, content_key

if TYPE_CHECKING:
    from torch import Tensor

Ask: TypeAlias = Callable[[pd.DataFrame], Arrays]
#: Answers, by the position at which each chunk of rows starts.
Chunks: TypeAlias = dict[int, Arrays]

#: Of the stored answers, one in this many is asked for again.
RECHECKED = 20
#: Samples are compared statistically, which takes this many rows. Fewer are simply asked for afresh.
FEWEST_RECHECKED_SAMPLES = 40
#: Without a `version`, the answers of an interrupted test are kept for this long.
RESUME_SECONDS = 24 * 3600


class StaleAnswers(Exception):
    """The stored answers are another model's, so the test must start again."""

    def __init__(self, *, dropped: bool) -> None:
        self.dropped = dropped


@dataclass(eq=False)
class Meter:
    """One model's queries in one test: a query is a pair that it scores, or a user that it ranks for.

    Answers are stored in `folder`, if there is one.
    """

    folder: Path | None = None
    samples: bool = False
    asked: int = 0
    reused: int = 0
    advance: Callable[[int], None] = lambda steps: None
    #: How often each request was made. Every repeat is a question of its own.
    made: Counter[str] = field(default_factory=Counter)
    #: The requests whose stored samples the model has been seen to agree with.
    confirmed: set[str] = field(default_factory=set)

    def forget(self) -> None:
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class MeteredModel(CheckedModel):
    meter: Meter = field(default_factory=Meter, compare=False)

    @classmethod
    def of(cls, model: CheckedModel, cache: Path | None, test: object, *, samples: bool) -> "MeteredModel":
        """Answers are stored for a model with a `cache_key`, apart from those of any other `test`."""
        key = getattr(model.model, "cache_key", None)
        version = getattr(model.model, "version", None)
        meter = Meter(samples=samples)
        if cache is not None and key is not None:
            identity = model.name, type(model.model).__qualname__, key, version
            meter.folder = cache / "answers" / content_key(identity, test)
            if version is None and _is_old(meter.folder):
                meter.forget()
        recall = None if samples or model.is_on_a_budget else Recall.of(model.model, cache)
        return cls(model.name, model.model, meter=meter, is_on_a_budget=model.is_on_a_budget, recall=recall)

    def finish(self) -> None:
        """An address may serve another model tomorrow, so only a `version` lets answers outlive the test."""
        if getattr(self.model, "version", None) is None:
            self.meter.forget()
        self.meter.folder = None
        self.meter.advance = Meter.advance

    def _batch(self, pairs: pd.DataFrame) -> FloatArray:
        ask = super()._batch
        answers = self._answers(
            pairs, "pairs", lambda rows: {"row": np.arange(len(rows)), "score": ask(rows)}
        )
        return answers["score"]

    def _lists(self, users: pd.DataFrame, k: int) -> pd.DataFrame:
        ask = super()._lists

        def as_arrays(rows: pd.DataFrame) -> Arrays:
            lists = ask(rows, k)
            row = pd.Index(rows["user_id"]).get_indexer(pd.Index(lists["user_id"]))
            return {"row": row, "item": lists["item_id"].to_numpy(str), "score": lists["score"].to_numpy()}

        answers = self._answers(users, k, as_arrays)
        ids = users["user_id"].to_numpy()[answers["row"]]
        return pd.DataFrame(
            {"user_id": ids, "item_id": answers["item"].astype(object), "score": answers["score"]}
        )

    def catalogue(self, users: pd.DataFrame, items: "pd.Index[str]") -> "FloatArray | Tensor":
        scores = super().catalogue(users, items)
        self.meter.asked += len(users)
        self.meter.advance(len(users))
        return scores

    def _answers(self, rows: pd.DataFrame, question: object, ask: Ask) -> Arrays:
        """What `ask` gives for the rows, a chunk at a time. Its `row` is a position among them."""
        meter = self.meter
        size = self._chunk(len(rows))
        request = None
        stored: Chunks = {}
        if meter.folder is not None:
            request = _StoredRequest.of(rows, question, size, Cache(meter.folder))
            meter.made[request.key] += 1
            stored = self._rechecked(request, ask)
        answers: Chunks = {}
        for start in range(0, max(len(rows), 1), size):
            chunk = rows.iloc[start : start + size]
            if start in stored:
                answers[start] = stored[start]
                meter.reused += len(chunk)
            else:
                answers[start] = ask(chunk)
                meter.asked += len(chunk)
                if request is not None:
                    request.store(meter.made[request.key], start, answers[start])
            meter.advance(len(chunk))
        return _joined(answers)

    def _chunk(self, rows: int) -> int:
        """As many rows as keep an adapter's connections busy; for other stored models, a fiftieth."""
        sizes = [getattr(self.model, name, None) for name in ("batch_size", "concurrency")]
        if all(type(size) is int and size > 0 for size in sizes):
            return 4 * int(np.prod(np.array(sizes)))
        return max(rows, 1) if self.meter.folder is None else max(rows // 50, 32)

    def _rechecked(self, request: "_StoredRequest", ask: Ask) -> Chunks:
        """The stored answers, once some have been asked for again: even a `version` may be redeployed.

        A fresh sample is compared with two stored ones, when the first of them is wanted.
        """
        meter = self.meter
        stored = request.load(meter.made[request.key])
        if not meter.samples:
            if stored:
                rows, fresh = self._ask_again(request, request.rows_of(stored), 1, ask)
                self._require_same(not answers_differ(_only(stored, rows), fresh))
            return stored
        if meter.made[request.key] == 1:
            second = request.load(2)
            stored_twice = request.rows_of(stored.keys() & second.keys())
            if len(stored_twice) >= FEWEST_RECHECKED_SAMPLES:
                rows, fresh = self._ask_again(request, stored_twice, FEWEST_RECHECKED_SAMPLES, ask)
                self._require_same(not samples_differ(_only(stored, rows), _only(second, rows), fresh))
                meter.confirmed.add(request.key)
        return stored if request.key in meter.confirmed else {}

    def _ask_again(
        self, request: "_StoredRequest", known: IntArray, fewest: int, ask: Ask
    ) -> tuple[IntArray, pd.DataFrame]:
        """Some of the `known` rows, and the model's answers to them now."""
        count = max(fewest, math.ceil(len(known) / RECHECKED))
        rows = np.sort(np.random.default_rng(int(request.key, 16)).permutation(known)[:count])
        fresh = ask(request.rows.iloc[rows])
        self.meter.asked += len(rows)
        return rows, pd.DataFrame({**fresh, "row": rows[fresh["row"]]})

    def _require_same(self, same: bool) -> None:
        if not same:
            self.meter.forget()
            raise StaleAnswers(dropped=self.meter.folder is not None and not self.meter.folder.exists())


@dataclass(frozen=True, eq=False)
class _StoredRequest:
    """A question about some rows, whose answers are stored in chunks of `size`, apart for each `repeat`."""

    key: str
    rows: pd.DataFrame
    size: int
    cache: Cache

    @classmethod
    def of(cls, rows: pd.DataFrame, question: object, size: int, cache: Cache) -> "_StoredRequest":
        hashes = pd.util.hash_pandas_object(hashable(rows), index=False).to_numpy()
        return cls(
            content_key(question, rows.dtypes.astype(str).to_dict(), array_digest([hashes])),
            rows,
            size,
            cache,
        )

    def load(self, repeat: int) -> Chunks:
        starts = range(0, len(self.rows), self.size)
        chunks = {start: self.cache.load(content_key(self.key, repeat, start, self.size)) for start in starts}
        return {start: chunk for start, chunk in chunks.items() if chunk is not None}

    def store(self, repeat: int, start: int, answers: Arrays) -> None:
        self.cache.store(content_key(self.key, repeat, start, self.size), answers)

    def rows_of(self, starts: Iterable[int]) -> IntArray:
        return np.flatnonzero(np.isin(np.arange(len(self.rows)) // self.size * self.size, list(starts)))


def _only(chunks: Chunks, rows: IntArray) -> pd.DataFrame:
    answers = pd.DataFrame(_joined(chunks))
    return answers[answers["row"].isin(rows)]


def _is_old(folder: Path) -> bool:
    return folder.is_dir() and time.time() - folder.stat().st_mtime > RESUME_SECONDS


def _joined(chunks: Chunks) -> Arrays:
    parts = [{**answer, "row": answer["row"] + at} for at, answer in chunks.items()]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
