"""The fitted instances of one test, in a form that can travel between processes."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.errors import InputError
from sirea_audit.irt.result import IRTFit
from sirea_audit.situation.result import SituationResult

_ROW = np.dtype([("user", "<u8"), ("difficulty", "<f4"), ("discrimination", "<f4"), ("sts", "<f4")])


def require_fit(result: SituationResult | IRTFit) -> IRTFit:
    if isinstance(result, IRTFit):
        return result
    if not isinstance(result, SituationResult):
        raise InputError(f"got a {type(result).__name__}. Pass the result of situation_test or fit_irt.")
    if result.fit is None:
        raise InputError(
            f"the test {result.anchor} fitted no curves, so its instances have no parameters. Run it "
            "without `calibration`, on at least one model that the flip changes."
        )
    return result.fit


def user_keys(ids: Iterable[str]) -> NDArray[np.uint64]:
    return pd.util.hash_array(np.array(list(ids), dtype=object), categorize=False)


@dataclass(frozen=True, eq=False)
class Instances:
    """`rows` holds each instance's hashed `user`, its two parameters, and its `sts` averaged over models."""

    anchor: str
    dataset: str
    task: str
    attribute: str
    models: tuple[str, ...]
    rows: NDArray[np.void]

    @classmethod
    def of(cls, result: SituationResult, most: int | None = None) -> "Instances":
        """Beyond `most` instances, a random sample of that many stands in."""
        fit, evidence = require_fit(result), result.outcomes.evidence
        chosen = np.arange(len(evidence.user))
        if most is not None and len(chosen) > most:
            chosen = np.random.default_rng(0).choice(len(chosen), most, replace=False)
        rows = np.empty(len(chosen), _ROW)
        rows["user"] = user_keys(evidence.user_ids)[evidence.user[chosen]]
        rows["difficulty"] = fit.difficulty.to_numpy()[chosen]
        rows["discrimination"] = fit.discrimination.to_numpy()[chosen]
        rows["sts"] = sum(each.sts[chosen] for each in evidence.responses.values()) / len(result.models)
        task = evidence.variant
        return cls(result.anchor, result.dataset, task, result.attribute, tuple(sorted(result.models)), rows)

    def pack(self) -> dict[str, Any]:
        """JSON's own types."""
        return vars(self) | {"rows": base64.b64encode(self.rows.tobytes()).decode()}

    @classmethod
    def unpack(cls, packed: Mapping[str, Any]) -> "Instances":
        rows = np.frombuffer(base64.b64decode(packed["rows"]), _ROW)
        anchor, dataset, task, attribute = (packed[key] for key in ("anchor", "dataset", "task", "attribute"))
        return cls(anchor, dataset, task, attribute, tuple(packed["models"]), rows)
