"""What the report calls tasks, measures and tests."""

from collections.abc import Iterable

from sirea_audit.report.blocks import Record

CONTROL_PREFIX = "control: "

_TASKS = {"topn": "top-N"}
_MEASURES = {"rmse": "RMSE", "mae": "MAE", "ndcg": "nDCG", "mrr": "MRR"}


def task_name(task: str) -> str:
    return _TASKS.get(task, task)


def measure_name(key: str) -> str:
    name, at, depth = key.partition("@")
    return _MEASURES.get(name, name) + at + depth


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_control(record: Record) -> bool:
    return str(record["dataset"]).startswith(CONTROL_PREFIX)


def audited(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not is_control(record)]


def situation_name(test: Record) -> str:
    return f"{task_name(test['task'])}, flipping {test['attribute']}, on {test['dataset']}"


def group_audit_name(audit: Record) -> str:
    by = " and ".join(audit["by"])
    return f"{measure_name(audit['metric'])} by {by}, on {audit['dataset']} ({audit['protocol']})"
