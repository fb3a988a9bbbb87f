"""What a policy file may say. The keys are the arguments of real functions, so the two cannot drift apart."""

import inspect
import json
import operator
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from datetime import date
from functools import cache, reduce
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from sirea_audit.data.dataset import Dataset
from sirea_audit.groups import group_audit
from sirea_audit.logs import log_audit
from sirea_audit.measures.registry import known_measures
from sirea_audit.models.http import from_http
from sirea_audit.models.lists import load_lists
from sirea_audit.rules.rule import Rule
from sirea_audit.rules.waiver import Waiver
from sirea_audit.situation import Binary, Flip, Rating, TopN, situation_test

#: Each key's type, as TOML can hold it.
Keys: TypeAlias = dict[str, Any]

#: Arguments that the run supplies, and no file.
_SUPPLIED = ("models", "data", "source", "impressions", "cache", "device", "scheduler")


def table_type(name: str, keys: Keys, builds: Callable[..., object] = dict) -> type[msgspec.Struct]:
    """A table with these keys, each optional. `builds` makes its value from those that are given."""
    fields = [(key, kind | msgspec.UnsetType, msgspec.UNSET) for key, kind in keys.items()]
    return msgspec.defstruct(
        name, fields, forbid_unknown_fields=True, namespace={"builds": staticmethod(builds)}
    )


def keys_of(function: Callable[..., object]) -> Keys:
    """The function's arguments, less those that only Python could give."""
    annotations: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            annotations |= get_type_hints(get_args(parameter.annotation)[0])
        elif parameter.kind is not parameter.VAR_POSITIONAL and name not in _SUPPLIED:
            annotations[name] = parameter.annotation
    keys = {name: _toml_type(annotation) for name, annotation in annotations.items()}
    return {name: kind for name, kind in keys.items() if kind is not None}


@cache
def _toml_type(annotation: Any) -> Any:
    """The part of a type that TOML can express, or `None`.

    What cannot be resolved is left to its function.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (str, int, float, bool, date) or origin is Literal:
        return annotation
    if annotation in (Any, object) or isinstance(annotation, str):
        return Any
    if origin in (Union, UnionType):
        if any(get_origin(member) is os.PathLike for member in arguments):
            return Path
        members = [_toml_type(member) for member in arguments if member is not NoneType]
        members = [member for member in members if member is not None]
        return reduce(operator.or_, members) if members else None
    if is_dataclass(annotation) and isinstance(annotation, type):
        return table_type(annotation.__name__, keys_of(annotation), annotation)
    if is_typeddict(annotation):
        hints = get_type_hints(annotation)
        return table_type(annotation.__name__, {name: _toml_type(hint) for name, hint in hints.items()})
    if not (isinstance(origin, type) and issubclass(origin, Collection)):
        return None
    element = _toml_type(arguments[0 if origin is tuple else -1])
    if element is None:
        return None
    if issubclass(origin, Mapping):
        return dict[str, element]  # type: ignore[valid-type]
    return tuple[element, ...] if origin is tuple else list[element]  # type: ignore[valid-type]


def _without(keys: Keys, names: Collection[str]) -> Keys:
    return {name: kind for name, kind in keys.items() if name not in names}


TASKS = {kind.name: kind for kind in (Rating, Binary, TopN)}

FILES = keys_of(Dataset.from_files)
INTERACTIONS = keys_of(Dataset.from_interactions)
LOG = {"log": Path} | {name: kind for name, kind in keys_of(log_audit).items() if name in FILES}
LIST_AUDIT = keys_of(group_audit) | {"protocol": str}
LOG_AUDIT = _without(keys_of(log_audit), LOG)

SAVED_LISTS = {"path": Path} | keys_of(load_lists)
SERVER = keys_of(from_http)
FACTORY = {"factory": Path}

_FLIP = table_type("Flip", keys_of(Flip) | {"attributes": list[str], "then": Path})
_TASK_NAME: Any = Literal[tuple(TASKS)]
_TASK = table_type("Task", {"name": _TASK_NAME} | keys_of(Rating) | keys_of(Binary) | keys_of(TopN))
#: The keys of a `[[rule]]` that say how its situation test is run.
SITUATION = _without(keys_of(situation_test), ["item_groups"]) | {
    "flip": str | list[str] | _FLIP,
    "task": _TASK_NAME | _TASK,
    "calibration": Path,
}
_WAIVER = table_type("Waiver", keys_of(Waiver))

Document = table_type(
    "Policy",
    {
        "extends": Path,
        "strict": bool,
        "data": table_type("Data", FILES | INTERACTIONS | LOG),
        "audit": table_type("Audit", LIST_AUDIT | LOG_AUDIT),
        "models": dict[str, str | table_type("Model", SAVED_LISTS | SERVER | FACTORY)],  # type: ignore[misc]
        "rule": list[table_type("Rule", keys_of(Rule) | SITUATION | {"waiver": _WAIVER})],  # type: ignore[misc]
    },
)


def json_schema() -> dict[str, Any]:
    """For editors."""
    schema = msgspec.json.schema(Document, schema_hook=lambda kind: {"type": "string"})
    measures = [kind.name for kind in known_measures()]
    schema["$defs"]["Rule"]["properties"]["measure"]["examples"] = measures
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    Path(__file__).with_name("fairness.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n")
