"""A RecBole checkpoint's data, split and network, made again as its training run made them."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from sirea_audit.errors import InputError
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.runtime.files import PathLike

_DATASETS = {"SEQUENTIAL": "SequentialDataset", "KNOWLEDGE": "KnowledgeBasedDataset"}


def _fill(matrix: Any, entries: dict[tuple[int, int], float]) -> None:
    matrix._dict.update(entries)


@contextmanager
def old_libraries() -> Iterator[None]:
    """RecBole uses `np.float` and `dok_matrix._update`, which NumPy and SciPy have removed."""
    with ExitStack() as stack:
        for owner, name, value in ((np, "float", float), (sparse.dok_matrix, "_update", _fill)):
            if name not in vars(owner):
                setattr(owner, name, value)
                stack.callback(delattr, owner, name)
        yield


class _Unpickler(pickle.Unpickler):
    """RecBole's Config must be subclassed to run on NumPy 2, and the training script is not at hand."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (AttributeError, ImportError):
            if "config" not in name.lower():
                raise
            return import_module("recbole.config").Config


def _open(path: Path) -> dict[str, Any]:
    try:
        reader = SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)
        with seeded(0):
            stored = torch.load(path, map_location="cpu", pickle_module=reader, weights_only=False)
    except Exception as error:
        raise InputError(
            f"{path}: cannot load the checkpoint: {error}. Give the .pth file that RecBole saved."
        ) from error
    if not (isinstance(stored, dict) and {"config", "state_dict", "best_valid_score"} <= set(stored)):
        raise InputError(
            f"{path}: this is not a RecBole checkpoint. Give the .pth file that its Trainer saved."
        )
    if stored["config"]["MODEL_TYPE"].name == "DECISIONTREE":
        raise InputError(f"{path}: {stored['config']['model']} is a tree ensemble. Use from_estimator.")
    return stored


def _read_source(config: Any) -> tuple[Any, pd.DataFrame | None]:
    """RecBole's data set, and its users as they were before filling, scaling and bucketing."""
    datasets = import_module("recbole.data.dataset")
    raw_users = []
    usual = getattr(datasets, _DATASETS.get(config["MODEL_TYPE"].name, "Dataset"))
    kind: Any = getattr(datasets, f"{config['model']}Dataset", usual)

    class Keeping(kind):
        def _fill_nan(self) -> None:
            raw_users.append(None if self.user_feat is None else self.user_feat.copy())
            super()._fill_nan()

    source = Keeping(config)
    source.__class__ = kind
    return source, raw_users[0]


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """`source` is RecBole's whole data set, and `train`, `valid` and `test` its parts."""

    path: Path
    stored: dict[str, Any]
    source: Any
    train: Any
    valid: Any
    test: Any
    raw_users: pd.DataFrame | None

    @classmethod
    def of(cls, path: Path, data_path: PathLike | None) -> "Rebuilt":
        stored = _open(path)
        config = stored["config"]
        config["device"] = torch.device("cpu")
        config["data_path"] = str(data_path or config["data_path"])
        config["worker"] = 0
        config["single_spec"] = True
        if not any(Path(config["data_path"]).glob(f"{config['dataset']}.*inter")):
            raise InputError(
                f"{path}: its data, {config['dataset']}.inter, is not in {config['data_path']}. "
                "Give the folder of the atomic files as data_path=."
            )
        try:
            with seeded(config["seed"]), old_libraries():
                source, raw_users = _read_source(config)
                train, valid, test = source.build()
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{path}: RecBole cannot read and split its data: {error}. Put all the atomic files that it "
                f"was trained on in {config['data_path']}."
            ) from error
        return cls(path, stored, source, train, valid, test, raw_users)

    @property
    def config(self) -> Any:
        return self.stored["config"]

    @property
    def kind(self) -> str:
        return str(self.config["MODEL_TYPE"].name)

    def network(self, rows: Any) -> Any:
        """The trained network. One that holds a graph or the users' items takes them from `rows`."""
        config = self.config
        try:
            with seeded(config["seed"]), old_libraries():
                network = config.model_class(config, rows)
                network.load_state_dict(self.stored["state_dict"])
        except (ImportError, RuntimeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{self.path}: cannot rebuild {config['model']} from it: {str(error)[:300]}. It needs the "
                "data files that it was trained on, and the packages that RecBole imports for it."
            ) from error
        # Embeddings that the run remembered from its last validation are worked out again.
        others = self.stored.get("other_parameter") or {}
        kept = {name: value for name, value in others.items() if not name.startswith("restore_")}
        network.load_other_parameter(kept)
        for module in network.modules():
            if hasattr(module, "device"):
                module.device = config["device"]
        return network.eval()
