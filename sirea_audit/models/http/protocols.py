"""What model servers are sent, and where in their answer the predictions are."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from sirea_audit.errors import InputError


@dataclass(frozen=True)
class Wire:
    """A protocol. `k` is the length of the lists asked for, or `None` for scores.

    `predictions(answer, rows)` gives one entry a row. For an answer that is not of the form `expected`, it
    raises LookupError, TypeError or ValueError.
    """

    request: Callable[[pd.DataFrame, int | None], object]
    predictions: Callable[[Any, int], Any]
    expected: str
    #: `None` for the caller's own functions.
    name: str | None = None
    #: Another form of the request, for the servers of this protocol that cannot use the first.
    other_request: Callable[[pd.DataFrame, int | None], object] | None = None


def _records(rows: pd.DataFrame) -> list[dict[str, object]]:
    """Plain values: a missing one is `None`, a date text, and a list a list."""
    return list(json.loads(rows.to_json(orient="records", double_precision=15, date_format="iso")))


def _columns(rows: pd.DataFrame) -> dict[str, list[object]]:
    records = _records(rows)
    return {name: [row[name] for row in records] for name in map(str, rows)}


def _native(rows: pd.DataFrame, k: int | None) -> object:
    return {"pairs": _records(rows)} if k is None else {"users": _records(rows), "k": k}


def _instances(rows: pd.DataFrame, k: int | None) -> object:
    """An instance a row, for TensorFlow Serving and custom KServe predictors. There is no place for `k`."""
    return {"instances": _records(rows)}


def _instance_of_columns(rows: pd.DataFrame, k: int | None) -> object:
    """KServe's stock runtimes make a DataFrame of each instance, which a row of single values cannot be."""
    return {"instances": [_columns(rows)]}


def _dataframe_split(rows: pd.DataFrame, k: int | None) -> object:
    table = {"columns": list(map(str, rows)), "data": [list(row.values()) for row in _records(rows)]}
    return {"dataframe_split": table} | ({} if k is None else {"params": {"k": k}})


def _tensors(output_name: str | None, rows: pd.DataFrame, k: int | None) -> object:
    """The Open Inference Protocol: a tensor for each column, marked so that the server builds a DataFrame."""
    columns = _columns(rows)
    request: dict[str, object] = {
        "inputs": [_tensor(str(name), rows[name].dtype, columns[str(name)]) for name in rows],
        "parameters": {"content_type": "pd"} | ({} if k is None else {"k": k}),
    }
    if output_name is not None:
        # MLServer gives `predict_proba` only to those who ask for it.
        request["outputs"] = [{"name": output_name}]
    return request


def _outputs(answer: Any, rows: int) -> list[Any]:
    outputs = {output["name"]: _tensor_rows(output, rows) for output in answer["outputs"]}
    return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]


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
    data = np.array(output["data"], dtype=object).ravel()
    shape = output["shape"]
    if (output.get("parameters") or {}).get("content_type") == "pd_json":
        return [json.loads(text) for text in data]
    if math.prod(shape) == rows:
        return list(data)
    table: list[Any] = data.reshape(shape[0], -1).tolist()
    return table


def _under_key(name: str, request: Callable[[pd.DataFrame, int | None], object], key: str) -> Wire:
    return Wire(request, lambda answer, rows: answer[key], f'{{"{key}": [...]}}', name)


def _of_functions(encode: Callable[..., object], decode: Callable[[Any], Any]) -> Wire:
    def predictions(answer: Any, rows: int) -> Any:
        decoded = decode(answer)
        return decoded.tolist() if isinstance(decoded, np.ndarray | pd.Series) else decoded

    expected = "what the protocol's second function turns into a list"
    return Wire(lambda rows, k: encode(rows) if k is None else encode(rows, k), predictions, expected)


_NAMED = {
    "mlflow": _under_key("mlflow", _dataframe_split, "predictions"),
    "kserve-v1": replace(
        _under_key("kserve-v1", _instances, "predictions"), other_request=_instance_of_columns
    ),
}


def wire_of(protocol: object, *, lists: bool, output_name: str | None) -> Wire:
    if protocol == "kserve-v2":
        return Wire(partial(_tensors, output_name), _outputs, '{"outputs": [...]}', "kserve-v2")
    if protocol is None:
        return _under_key("native", _native, "lists" if lists else "scores")
    if isinstance(protocol, tuple | list) and len(protocol) == 2 and all(map(callable, protocol)):
        return _of_functions(*protocol)
    if not (isinstance(protocol, str) and protocol in _NAMED):
        raise InputError(
            f"unknown protocol {protocol!r}. Use 'mlflow', 'kserve-v1', 'kserve-v2', or two functions: one "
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
