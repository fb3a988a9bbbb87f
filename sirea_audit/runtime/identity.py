"""The key of a trainer's cached results: its `cache_key`, its attributes and its code."""

import dis
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from sirea_audit.runtime.cache import content_key, source_version
from sirea_audit.runtime.shipping import is_installed


def trainer_key(trainer: object) -> str | None:
    """`None` for a trainer with no `cache_key`, or that holds or reads something that cannot be pickled."""
    cache_key = getattr(trainer, "cache_key", None)
    if cache_key is None:
        return None
    try:
        return content_key(cache_key, _CodeHasher().hash(trainer))
    except Exception:
        return None


class _CodeHasher(NumpyHasher):  # type: ignore[misc]
    """A pickle only names a class or a function, so its hash would miss an edit. This one looks inside.

    The user's own code is hashed as bytecode, with every global that it names, and so on through their
    helpers, constants and modules. A comment, or an edit elsewhere in the file, then changes nothing. An
    installed package's class or function is hashed as the file that defines it.
    """

    def reducer_override(self, value: object) -> Any:
        parts = _parts(value)
        # The parts are written after the value has been noted, so code that names itself is no loop.
        return NotImplemented if parts is None else (list, (), None, iter(parts))


def _parts(value: object) -> list[object] | None:
    """What to hash in place of a value, or `None` if its pickle will do."""
    match value:
        case CodeType():
            constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in value.co_consts]
            return [value.co_code, value.co_names, value.co_varnames, constants]
        case FunctionType():
            return _function_parts(value)
        case type() if value.__module__ != "builtins":
            return _class_parts(value)
        case ModuleType():
            return [value.__name__]
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case MappingProxyType():
            return [dict(value)]
        case staticmethod() | classmethod():
            return [value.__func__]
    # `functools.cache` makes no function, and pickles by name.
    return [value.__wrapped__] if hasattr(type(value), "cache_info") else None  # type: ignore[attr-defined]


def _function_parts(function: FunctionType) -> list[object]:
    file = _installed_file(function.__globals__.get("__name__", ""))
    if file is not None:
        return [function.__qualname__, _file_version(file), getattr(function, "__wrapped__", None)]
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    reached = [*cells, *named.values(), *_own_imports(function)]
    members = {
        f"{module.__name__}.{name}": vars(module)[name]
        for module in _own_modules(reached, names)
        for name in names
        if name in vars(module)
    }
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, named, members]


def _class_parts(kind: type) -> list[object]:
    file = _installed_file(kind.__module__)
    if file is not None:
        return [kind.__qualname__, _file_version(file), kind.__bases__]
    members = {
        name: member
        for name, member in vars(kind).items()
        if (isinstance(member, FunctionType) or not name.startswith(("__", "_abc_")))
        # Since Python 3.14 annotations are a function, which holds the class's line number.
        and not name.startswith("__annotate")
    }
    return [kind.__qualname__, kind.__bases__, members]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _own_imports(function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that a function imports when it is called."""
    for code in _codes(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        # The number of leading dots is loaded two steps before the import.
        for dots, step in zip(steps, steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = resolve_name("." * dots.argval + step.argval, function.__globals__.get("__package__"))
                if _is_own_package(name.partition(".")[0]):
                    yield import_module(name)


def _is_own_package(name: str) -> bool:
    """Told without importing it, which for an installed one may take seconds."""
    if name in sys.modules:
        return _installed_file(name) is None
    spec = find_spec(name)
    return (
        spec is not None and name not in sys.stdlib_module_names and not is_installed(name, spec.origin or "")
    )


def _own_modules(values: list[object], names: list[str]) -> list[ModuleType]:
    """The user's modules among the values, and their submodules with one of these names."""
    modules = [v for v in values if isinstance(v, ModuleType) and _installed_file(v.__name__) is None]
    for module in modules:
        submodules = (sys.modules.get(f"{module.__name__}.{name}") for name in names)
        modules.extend(filter(None, submodules))
    return modules


def _installed_file(module_name: str) -> Path | None:
    """`None` for the user's own module. A module that is built into Python has the interpreter's."""
    if module_name in sys.builtin_module_names:
        return Path(sys.executable)
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file) if file is not None and is_installed(module_name, file) else None


@cache
def _file_version(file: Path) -> str:
    return source_version(file) if file.suffix == ".py" else file.name
