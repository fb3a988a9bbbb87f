"""From an entry of `[models]` to a model: saved lists, an object to import, or a server."""

import pkgutil
import re
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.models.http import from_http
from sirea_audit.models.lists import lists_of
from sirea_audit.policy import keys
from sirea_audit.policy.file import require_keys

_IMPORT = re.compile(r"[\w.]+:[\w.]+")


def is_saved(entry: Mapping[str, Any]) -> bool:
    return "path" in entry and (entry["path"].exists() or not _IMPORT.fullmatch(entry["path"].name))


def require_entry(entry: Mapping[str, Any]) -> None:
    if "url" in entry:
        require_keys(entry, keys.SERVER, "a server")
    elif "factory" in entry:
        require_keys(entry, keys.FACTORY, "a factory")
    elif is_saved(entry):
        require_keys(entry, keys.SAVED_LISTS, "a file of lists")
    elif "path" in entry:
        require_keys(entry, ["path"], "an imported model")
    else:
        raise InputError("a model needs the path of its saved lists, a server's url, or a factory.")


def load_model(name: str, entry: Mapping[str, Any], data: Dataset, file_options: Mapping[str, Any]) -> Any:
    if "url" in entry:
        return from_http(**entry)
    if "factory" in entry:
        return imported(entry["factory"])(data)
    if not is_saved(entry):
        return imported(entry["path"])
    options = {**file_options, **entry}
    return lists_of(name, options.pop("path"), data, **options)


def imported(target: Path) -> Any:
    """`FOLDER/module:attribute`.

    The module is looked for in that folder first, and in the current one last.
    """
    if not _IMPORT.fullmatch(target.name):
        raise InputError(f'{target.name!r} names nothing to import. Write it as "module:attribute".')
    folder = str(target.parent)
    package = re.split("[.:]", target.name)[0]
    beside = PathFinder.find_spec(package, [folder])
    loaded = getattr(sys.modules.get(package), "__file__", None)
    if beside and beside.origin and loaded and Path(loaded).resolve() != Path(beside.origin).resolve():
        raise InputError(f"another module called {package!r} is already imported, from {loaded}. Rename one.")
    sys.path[:] = dict.fromkeys([folder, *sys.path, str(Path.cwd())])
    try:
        return pkgutil.resolve_name(target.name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {target.name!r}: {error}.") from error
