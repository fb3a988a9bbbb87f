"""Sending models to other processes, which cannot import the audit file that defines them."""

import pickle
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from sirea_audit.errors import InputError

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_installed(module_name: str, file: str) -> bool:
    """Whether a module is a package's or Python's, and not the user's own."""
    return (
        file.startswith(_LIBRARIES) or "site-packages" in file or module_name.split(".")[0] == "sirea_audit"
    )


def _local_modules() -> dict[str, ModuleType]:
    """The loaded Python modules that were not installed."""
    modules = {}
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and module.__name__ == name and name != "__main__":
            file = str(vars(module).get("__file__"))
            if file.endswith(".py") and not is_installed(name, file):
                modules[name] = module
    return modules


def own_modules() -> list[str]:
    return sorted({name.partition(".")[0] for name in _local_modules()})


def not_importable(names: list[str]) -> list[str]:
    return [name for name in names if name not in sys.modules and find_spec(name) is None]


@contextmanager
def by_value(absent: Collection[str] = ()) -> Iterator[None]:
    """Have pickles carry the code of the files that pytest loaded, and of the `absent` packages."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in _local_modules().items()
        if name not in already
        and (name.partition(".")[0] in absent or type(module.__loader__).__module__.startswith("_pytest."))
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def pack(value: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"a model cannot be sent to the Dask workers: {error}. Have it open its files, locks and "
            "connections when it is called, or run without a scheduler."
        ) from error


def unpack(packed: bytes) -> Any:
    try:
        return pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"a Dask worker cannot load a model: {error}. Give the workers the same packages and code as "
            "this machine, or run without a scheduler."
        ) from error
