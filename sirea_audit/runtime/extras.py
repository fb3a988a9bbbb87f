"""What is loaded only when it is used: optional dependencies, and the papers' code."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sirea_audit.errors import InputError

_MODULES = {
    "recbole": "recbole",
    "lenskit": "lenskit",
    "dask": "distributed",
    "delta": "deltalake",
    "iceberg": "pyiceberg",
}


def require_extra(extra: str, purpose: str) -> Path:
    """The folder of the extra's package, found without importing it; an error names a missing extra."""
    spec = find_spec(_MODULES[extra])
    if spec is not None and spec.origin is not None:
        return Path(spec.origin).parent
    remedy = f'pip install ".[{extra}]"'
    if extra == "recbole" and sys.version_info >= (3, 12):
        remedy += " && pip install --no-deps recbole==1.2.1"
    raise InputError(f"{purpose} needs the {extra!r} extra. In a clone of sirea-audit, run: {remedy}")


def lazy_export(module: str, name: str, source: str) -> Callable[[str], Any]:
    """A `__getattr__` for `module` that imports `name` from `source` when it is first asked for."""

    def get(attribute: str) -> Any:
        if attribute != name:
            raise AttributeError(f"module {module!r} has no attribute {attribute!r}")
        return getattr(import_module(source), name)

    return get
