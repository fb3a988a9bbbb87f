"""Counting a model's queries, and keeping a costly model's answers so that an interrupted test resumes."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.tables import hashable
from sirea_audit.models.checked import CheckedModel, differs
from sirea_audit.runtime.cache import Arrays, Cache, array_digest, content_key

if TYPE_CHECKING:
    from torch import Tensor

#: Of the stored answers, one in this many is asked for again.
RECHECKED = 20
#: Without a `version`, the answers of an interrupted test are kept for this long.
RESUME_SECONDS = 24 * 3600


class StaleAnswers(Exception):
    """The stored answers are another model's, so the test must start again."""

    def __init__(self, *, dropped: bool) -> None:
        self.dropped = dropped


@dataclass(eq=False)
class Meter:
    """One model's queries in one test: a query is a pair that it scores, or a user that it ranks for.

    Answers are stored in `folder`, if there is one. Those of a model that `samples` cannot be rechecked.
    """

    folder: Path | None = None
    samples: bool = False
    asked: int = 0
    reused: int = 0
    advance: Callable[[int], None] = lambda steps: None
    #: How often each request was made. Every repeat is a question of its own.
    made: Counter[str] = field(default_factory=Counter)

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
        return cls(model.name, model.model, meter=meter)

    @property
    def is_versioned(self) -> bool:
        return getattr(self.model, "version", None) is not None

    @property
    def is_costly(self) -> bool:
        return any(getattr(self.model, name, None) is not None for name in ("cache_key", "concurrency"))

    def finish(self) -> None:
        """An address may serve another model tomorrow, so only a `version` lets answers outlive the test."""
        if not self.is_versioned:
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

    def _answers(self, rows: pd.DataFrame, question: object, ask: Callable[[pd.DataFrame], Arrays]) -> Arrays:
        """What `ask` gives for the rows, a chunk at a time. Its `row` is a position among them."""
        meter, size = self.meter, self._chunk(len(rows))
        starts, cache = range(0, max(len(rows), 1), size), Cache(meter.folder)
        keys = [""] * len(starts) if meter.folder is None else self._keys(rows, question, starts)
        stored = {at: found for at, key in zip(starts, keys, strict=True) if (found := cache.load(key))}
        if stored and not meter.samples:
            self._recheck(rows, stored, size, ask)
        answers = {}
        for at, key in zip(starts, keys, strict=True):
            chunk = rows.iloc[at : at + size]
            if at in stored:
                answers[at], meter.reused = stored[at], meter.reused + len(chunk)
            else:
                answers[at] = cache.get_or_build(key, lambda: ask(chunk))  # noqa: B023 (called at once)
                meter.asked += len(chunk)
            meter.advance(len(chunk))
        return _joined(answers)

    def _chunk(self, rows: int) -> int:
        """As many rows as keep an adapter's connections busy; for other stored models, a fiftieth."""
        sizes = [getattr(self.model, name, None) for name in ("batch_size", "concurrency")]
        if all(type(size) is int and size > 0 for size in sizes):
            return 4 * int(np.prod(np.array(sizes)))
        return max(rows, 1) if self.meter.folder is None else max(rows // 50, 32)

    def _keys(self, rows: pd.DataFrame, question: object, starts: range) -> Sequence[str]:
        hashes = pd.util.hash_pandas_object(hashable(rows), index=False).to_numpy()
        request = content_key(question, rows.dtypes.astype(str).to_dict(), array_digest([hashes]))
        self.meter.made[request] += 1
        return [content_key(request, self.meter.made[request], at, starts.step) for at in starts]

    def _recheck(
        self, rows: pd.DataFrame, stored: dict[int, Arrays], size: int, ask: Callable[[pd.DataFrame], Arrays]
    ) -> None:
        known = np.concatenate([np.arange(at, min(at + size, len(rows))) for at in stored])
        chosen = np.sort(np.random.default_rng(0).permutation(known)[: -(-len(known) // RECHECKED)])
        old, new = _joined(stored), ask(rows.iloc[chosen])
        self.meter.asked += len(chosen)
        kept = np.flatnonzero(np.isin(old["row"], chosen))
        then = pd.DataFrame({name: values[kept] for name, values in old.items()})
        now = pd.DataFrame({**new, "row": chosen[new["row"]]})
        labels = sorted(set(now.columns) - {"score"})
        both = then.merge(now, on=labels, how="outer")
        if differs(both["score_x"].to_numpy(), both["score_y"].to_numpy()).any():
            self.meter.forget()
            raise StaleAnswers(dropped=self.meter.folder is not None and not self.meter.folder.exists())


def _is_old(folder: Path) -> bool:
    return folder.is_dir() and time.time() - folder.stat().st_mtime > RESUME_SECONDS


def _joined(chunks: dict[int, Arrays]) -> Arrays:
    """The answers of chunks, by the position at which each starts."""
    parts = [{**answer, "row": answer["row"] + at} for at, answer in chunks.items()]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
