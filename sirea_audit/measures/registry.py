"""Which measures there are. Each file in this folder is imported on first use, and so adds its own."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.measures.base import Measure

#: By the name that a `Rule` knows each by.
MEASURES: dict[str, type["Measure"]] = {}


def known_measures() -> list[type["Measure"]]:
    _import_folder()
    return sorted(MEASURES.values(), key=lambda kind: kind.order)


def measure_named(name: str) -> type["Measure"]:
    """By its name in a rule, or by what `results.json` and the report call it."""
    for kind in known_measures():
        if name in (kind.name, kind.SPEC.key, kind.SPEC.name, kind.SPEC.check or kind.name):
            return kind
    raise InputError(
        f"there is no measure {name!r}. Use one of: {', '.join(kind.name for kind in known_measures())}."
    )


@cache
def _import_folder() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
