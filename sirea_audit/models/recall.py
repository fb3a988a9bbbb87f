"""Keeping what was worked out from a model whose answers follow from its weights alone.

A server's stored answers are checked by asking again (see `metered`). These need no check, since their key
holds the weights, the question and the code. So a test that is run again need not even load the model.
"""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from sirea_audit.data.frames import hashable
from sirea_audit.runtime.cache import Arrays, Cache, CachedArrays, content_key, source_version

_CODE = ("data", "irt", "metrics", "models", "outcomes/flip", "papers/knowledge_aware", "stats")


class FixedWeights(ABC):
    @abstractmethod
    def weights_key(self) -> str | None:
        """A hash of all that its answers depend on beside this package, or `None` if that is not known."""


@dataclass(eq=False)
class Recall:
    """The stored results of one `subject`. `seconds` is how long those that were read took to work out."""

    folder: Path
    subject: object
    seconds: float = 0.0

    @classmethod
    def of(cls, model: object, cache: Path | None) -> "Recall | None":
        """Only a model's own class can vouch for it. A wrapper may forward any attribute, and add a harm."""
        if cache is None or not (issubclass(type(model), FixedWeights) and isinstance(model, FixedWeights)):
            return None
        key = model.weights_key()
        return None if key is None else cls(cache / "recalled" / _code_version(), key)

    def get(self, question: object, work: Callable[[], Arrays]) -> Arrays:
        store, key = Cache(self.folder), content_key(self.subject, question)
        arrays = store.load(key)
        if isinstance(arrays, CachedArrays):
            self.seconds += float(arrays.pop("seconds"))
            return arrays
        started = time.perf_counter()
        arrays = work()
        store.store(key, {**arrays, "seconds": np.array(time.perf_counter() - started)})
        return arrays


@cache
def _code_version() -> str:
    code = source_version(*(Path(__file__).parents[1] / folder for folder in _CODE))
    return content_key(code, [metadata.version(name) for name in ("numpy", "pandas", "scipy", "torch")])


def frame_key(rows: pd.DataFrame) -> str:
    """A hash of the columns' names and types, and of the rows in order."""
    columns = [(name, str(column.dtype), column.tolist()) for name, column in hashable(rows).items()]
    return hashlib.sha256(repr(columns).encode()).hexdigest()
