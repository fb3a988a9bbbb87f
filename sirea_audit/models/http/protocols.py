"""What model servers are sent, and where in their answer the predictions are."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np
import pandas as pd

from sirea_audit.errors import InputError, examples


class Wire(Protocol):
    """`k` is the length of the lists asked for, or `None` for scores."""

    def request(self, rows: pd.DataFrame, k: int | None) -> object: ...

    def predictions(self, answer: Any, rows: int, k: int | None) -> Any:
        """One entry a row. An answer of another form raises LookupError, TypeError or ValueError."""

    def expected(self, k: int | None) -> str: ...


def _records(rows: pd.DataFrame) -> list[dict[str, object]]:
    """Plain values: a missing one is `None`, a date text, and a list a list."""
    records: list[dict[str, object]] = json.loads(
        rows.to_json(orient="records", double_precision=15, date_format="iso")
    )
    return records


class Native:
    def request(self, rows: pd.DataFrame, k: int | None) -> object:
        return {"pairs": _records(rows)} if k is None else {"users": _records(rows), "k": k}

    def predictions(self, answer: Any, rows: int, k: int | None) -> Any:
        return answer["scores" if k is None else "lists"]

    def expected(self, k: int | None) -> str:
        return '{"scores": [...]}' if k is None else '{"lists": [...]}'


class KServeV1:
    """Also TensorFlow Serving's row format. It has no place for `k`."""

    def request(self, rows: pd.DataFrame, k: int | None) -> object:
        return {"instances": _records(rows)}

    def predictions(self, answer: Any, rows: int, k: int | None) -> Any:
        return answer["predictions"]

    def expected(self, k: int | None) -> str:
        return '{"predictions": [...]}'


class MLflow(KServeV1):
    def request(self, rows: pd.DataFrame, k: int | None) -> object:
        table = {"columns": list(map(str, rows)), "data": [list(row.values()) for row in _records(rows)]}
        return {"dataframe_split": table} | ({} if k is None else {"params": {"k": k}})


class KServeV2:
    """The Open Inference Protocol: a tensor for each column, marked so that MLServer builds a DataFrame."""

    def request(self, rows: pd.DataFrame, k: int | None) -> object:
        records = _records(rows)
        inputs = [
            _tensor(str(name), rows[name].dtype, [row[str(name)] for row in records]) for name in rows.columns
        ]
        return {"inputs": inputs, "parameters": {"content_type": "pd"} | ({} if k is None else {"k": k})}

    def predictions(self, answer: Any, rows: int, k: int | None) -> Any:
        outputs = {output["name"]: _tensor_rows(output, rows) for output in answer["outputs"]}
        if len(outputs) == 1 and len(only := next(iter(outputs.values()))) != rows:
            return only
        return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]

    def expected(self, k: int | None) -> str:
        return '{"outputs": [...]}'


def _tensor(name: str, dtype: Any, values: list[object]) -> dict[str, object]:
    tensor: dict[str, object] = {"name": name, "shape": [len(values), 1], "data": values}
    if dtype.kind in "biuf":
        kind = {"b": "BOOL", "i": "INT", "u": "UINT", "f": "FP"}[dtype.kind]
        sized = kind if kind == "BOOL" else f"{kind}{8 * dtype.itemsize}"
        return tensor | {"datatype": "FP64" if None in values and kind != "FP" else sized}
    if all(isinstance(value, str) for value in values):
        return tensor | {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    if all(value is None or isinstance(value, str) for value in values):
        return tensor | {"datatype": "BYTES"}
    # A tensor is rectangular, so each list travels as JSON text.
    encoded = [json.dumps(value) for value in values]
    return tensor | {"datatype": "BYTES", "data": encoded, "parameters": {"content_type": "pd_json"}}


def _tensor_rows(output: Any, rows: int) -> list[Any]:
    data, shape = np.array(output["data"], dtype=object).ravel(), output["shape"]
    if (output.get("parameters") or {}).get("content_type") == "pd_json":
        return [json.loads(text) for text in data]
    if math.prod(shape) == rows:
        return list(data)
    table: list[Any] = data.reshape(shape[0], -1).tolist()
    return table


@dataclass(frozen=True)
class Functions:
    encode: Callable[..., object]
    decode: Callable[[Any], Any]

    def request(self, rows: pd.DataFrame, k: int | None) -> object:
        return self.encode(rows) if k is None else self.encode(rows, k)

    def predictions(self, answer: Any, rows: int, k: int | None) -> Any:
        decoded = self.decode(answer)
        return decoded.tolist() if isinstance(decoded, np.ndarray | pd.Series) else decoded

    def expected(self, k: int | None) -> str:
        return "what the protocol's second function turns into a list"


_NAMED: dict[str | None, Wire] = {
    None: Native(),
    "mlflow": MLflow(),
    "kserve-v1": KServeV1(),
    "kserve-v2": KServeV2(),
}


def wire_of(protocol: object) -> Wire:
    if isinstance(protocol, tuple | list) and len(protocol) == 2 and all(map(callable, protocol)):
        return Functions(*protocol)
    if not (isinstance(protocol, str | None) and protocol in _NAMED):
        raise InputError(
            f"unknown protocol {protocol!r}. Use {examples(filter(None, _NAMED))}, or two functions: one "
            "from a DataFrame to the request's JSON, and one from the answer's JSON to a list."
        )
    return _NAMED[protocol]


def to_json(body: object) -> bytes:
    """Strict JSON, from what may hold NumPy values and NaN."""

    def plain(value: Any) -> Any:
        if value is pd.NA or value is pd.NaT:
            return None
        if not hasattr(value, "tolist"):
            raise TypeError(f"a request cannot hold a {type(value).__name__}")
        return value.tolist()

    return body if isinstance(body, bytes) else msgspec.json.encode(body, enc_hook=plain)
