"""What the report calls tasks and measures, and which data sets are controls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from sirea_audit.measures.audit import CONTROL_PREFIX
from sirea_audit.report.drawing.blocks import Number
from sirea_audit.runtime.files import to_jsonable

Record = TypeVar("Record", bound=Mapping[str, object])

_MEASURES = {"rmse": "RMSE", "mae": "MAE", "ndcg": "nDCG", "mrr": "MRR"}


def task_name(task: str) -> str:
    name, _, options = task.partition("-")
    return ("top-N" if name == "topn" else name) + (f" ({options})" if options else "")


def measure_name(key: str) -> str:
    name, at, depth = key.partition("@")
    return _MEASURES.get(name, name) + at + depth


def accuracy_text(accuracy: Mapping[str, float | None]) -> str:
    return ", ".join(f"{measure_name(key)} {Number(to_jsonable(value))}" for key, value in accuracy.items())


def grouping_name(by: Sequence[str]) -> str:
    return " × ".join(by)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_control(record: Mapping[str, object]) -> bool:
    return str(record.get("dataset")).startswith(CONTROL_PREFIX)


def audited(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not is_control(record)]
