"""What the report calls groupings, and which data sets are controls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from sirea_audit.outcomes.origin import CONTROL_PREFIX

Record = TypeVar("Record", bound=Mapping[str, object])


def grouping_name(by: Sequence[str]) -> str:
    return " × ".join(by)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_control(record: Mapping[str, object]) -> bool:
    return str(record.get("dataset")).startswith(CONTROL_PREFIX)


def audited(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not is_control(record)]
