"""RecBole checkpoints of context-aware models such as FM and DeepFM, with the split they were trained on."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError, examples
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import PathLike

#: RecBole rounds its validation score to four places, and a GPU sums in another order.
SCORE_TOLERANCE = 5e-4


@contextmanager
def _old_numpy() -> Iterator[None]:
    """RecBole reads sequences of numbers with `np.float`, which NumPy has removed."""
    added = "float" not in np.__dict__
    np.__dict__.setdefault("float", float)
    try:
        yield
    finally:
        if added:
            del np.__dict__["float"]


def _read_source(config: Any) -> tuple[Any, pd.DataFrame | None]:
    """RecBole's data set, and its users as they were before filling, scaling and bucketing."""
    from recbole.data.dataset import Dataset as Source

    raw_users = []

    class Keeping(Source):
        def _fill_nan(self) -> None:
            raw_users.append(None if self.user_feat is None else self.user_feat.copy())
            super()._fill_nan()

    return Keeping(config), raw_users[0]


def _users_table(source: Any, raw: pd.DataFrame) -> pd.DataFrame:
    columns: dict[str, Any] = {"user_id": source.field2id_token[source.uid_field]}
    for name in raw.columns.drop(source.uid_field):
        if source.field2type[name].value == "float":
            columns[name] = raw[name].to_numpy()
        elif source.field2type[name].value == "token":
            codes = raw[name].fillna(0).to_numpy(dtype=np.int64)
            columns[name] = np.where(
                codes > 0, source.field2id_token[name][codes].astype(object), np.array(None)
            )
    return pd.DataFrame(columns).iloc[1:]


class CheckpointModel:
    """A changed attribute is encoded as RecBole encoded it for some user who really has that value."""

    def __init__(self, network: Any, source: Any, test: Any, data: Dataset) -> None:
        self._network, self._uid, self._iid = network, source.uid_field, source.iid_field
        self._ids = {
            kind: pd.Index(source.field2id_token[field])
            for kind, field in (("user", self._uid), ("item", self._iid))
        }
        self._user_fields = dict(source.user_feat.interaction)
        self._item_fields = {} if source.item_feat is None else dict(source.item_feat.interaction)
        read = {
            *network.token_field_names, *network.float_field_names,
            *network.token_seq_field_names, *network.float_seq_field_names,
        }  # fmt: skip
        self._context = {
            name: test[name] for name in read - {*self._user_fields, *self._item_fields, self._iid}
        }
        self._test_keys = pd.Index((test[self._uid] * len(self._ids["item"]) + test[self._iid]).numpy())
        self._people = data.users.set_index("user_id").reindex(self._ids["user"])
        # The reader respells some headers, but keeps the columns in their order.
        plain = [name for name in self._user_fields if source.field2type[name].value in ("token", "float")]
        self._field_of = dict(
            zip(self._people.columns, [name for name in plain if name != self._uid], strict=True)
        )
        self.known_users = pd.Index(data.train["user_id"].unique())

    def _codes(self, kind: str, ids: "pd.Series[str]") -> IntArray:
        codes: IntArray = self._ids[kind].get_indexer(pd.Index(ids))
        if (codes < 1).any():
            raise InputError(
                f"the checkpoint has no {kind} {examples(ids[codes < 1].unique())}. Use its own data."
            )
        return codes

    def _donors(self, column: str, values: "pd.Series[Any]", user: IntArray) -> IntArray:
        known = self._people[column].reset_index(drop=True)
        firsts = known.dropna().drop_duplicates()
        found = pd.Index(firsts).get_indexer(pd.Index(values))
        own = values.isna().to_numpy() | (known.to_numpy()[user] == values.to_numpy())
        if (unseen := ~own & (found < 0)).any():
            raise InputError(
                f"no user in the checkpoint has {column} {examples(values[unseen].unique())}. "
                "Use its own data."
            )
        return np.where(own, user, firsts.index.to_numpy()[found])

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        user, item = self._codes("user", pairs["user_id"]), self._codes("item", pairs["item_id"])
        rows = {
            field: self._donors(column, pairs[column], user)
            for column, field in self._field_of.items()
            if column in pairs
        }
        batch = {name: values[rows.get(name, user)] for name, values in self._user_fields.items()}
        batch |= {name: values[item] for name, values in self._item_fields.items()} | {
            self._iid: torch.tensor(item)
        }
        if self._context:
            first = np.flatnonzero(~self._test_keys.duplicated())
            found = self._test_keys[first].get_indexer(pd.Index(user * len(self._ids["item"]) + item))
            if (found < 0).any():
                raise InputError(
                    f"it reads {examples(self._context)} from each interaction, which only the test pairs "
                    "have. "
                    "Use Binary(), or TopN(candidates='test')."
                )
            batch |= {name: values[first[found]] for name, values in self._context.items()}
        with torch.no_grad():
            return np.asarray(self._network.predict(batch).reshape(-1))


def _confirm_split(path: Path, stored: dict[str, Any], network: Any, source: Any, valid: Any) -> str:
    """Recompute the stored validation score: on a wrong split the model would meet its training rows."""
    from sklearn import metrics

    config = stored["config"]
    measures = {
        "auc": metrics.roc_auc_score,
        "logloss": metrics.log_loss,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    name, mode = str(config["valid_metric"]).lower(), config["eval_args"]["mode"]
    labelled = (mode["valid"] if isinstance(mode, dict) else mode) == "labeled"
    if not (labelled and name in measures and len(valid) and np.isfinite(stored["best_valid_score"])):
        return f"{path.name}: the split was rebuilt from the seed, and no validation score could confirm it."
    rows = source.join(valid.inter_feat[:])
    with torch.no_grad():
        scores = torch.cat(
            [network.predict(rows[at : at + 50_000]).reshape(-1) for at in range(0, len(rows), 50_000)]
        )
    found = float(measures[name](rows[config["LABEL_FIELD"]].numpy(), scores.numpy()))
    if abs(found - stored["best_valid_score"]) > SCORE_TOLERANCE:
        raise InputError(
            f"{path}: the rebuilt split gives a validation {name} of {found:.4f}, and the checkpoint "
            "recorded "
            f"{stored['best_valid_score']:.4f}, so this is not the split that it was trained on. Check that "
            "the data files are unchanged, and that training called init_seed just before create_dataset."
        )
    return f"{path.name}: the split was rebuilt from the seed, and repeats the recorded validation {name}."


def _interactions(source: Any, part: Any, label: str) -> pd.DataFrame:
    rows = part.inter_feat
    fields = {"user_id": source.uid_field, "item_id": source.iid_field}
    frame = pd.DataFrame(
        {name: source.field2id_token[f][rows[f].numpy()].astype(object) for name, f in fields.items()}
    )
    if label in rows and np.isin(rows[label].numpy(), (0, 1)).all():
        frame["liked"] = rows[label].numpy() == 1
        frame["rating"] = frame["liked"].astype(float)
    return frame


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
        stored = torch.load(path, map_location="cpu", pickle_module=reader, weights_only=False)
    except Exception as error:
        raise InputError(
            f"{path}: cannot load the checkpoint: {error}. Give the .pth file that RecBole saved."
        ) from error
    if not (isinstance(stored, dict) and {"config", "state_dict", "best_valid_score"} <= set(stored)):
        raise InputError(
            f"{path}: this is not a RecBole checkpoint. Give the .pth file that its Trainer saved."
        )
    if stored["config"]["MODEL_TYPE"].name != "CONTEXT":
        raise InputError(
            f"{path}: {stored['config']['model']} does not read user features, so no flip can reach it. "
            "Use a context-aware model such as FM or DeepFM, or train_knowledge_aware."
        )
    return stored


def from_recbole(
    checkpoint: PathLike, *, trust_pickle: bool = False, data_path: PathLike | None = None
) -> tuple[CheckpointModel, Dataset]:
    """A context-aware model, and the data split as in its training; validation rows count as training.

    A checkpoint is a pickle, which can run any code, so it is loaded only with `trust_pickle=True`.
    `data_path` is the folder of the atomic files, if they have moved.
    """
    path = Path(checkpoint)
    if trust_pickle is not True:
        raise InputError(
            f"{path}: a RecBole checkpoint is a pickle, and loading one can run any code. "
            "If you trust where it came from, pass trust_pickle=True."
        )
    require_extra("recbole", "reading a RecBole checkpoint")
    with seeded(0):
        stored = _open(path)
    config = stored["config"]
    config["device"], config["data_path"] = torch.device("cpu"), str(data_path or config["data_path"])
    if not any(Path(config["data_path"]).glob(f"{config['dataset']}.*inter")):
        raise InputError(
            f"{path}: its data, {config['dataset']}.inter, is not in {config['data_path']}. "
            "Give the folder of the atomic files as data_path=."
        )
    with seeded(config["seed"]), _old_numpy():
        source, raw_users = _read_source(config)
        if raw_users is None:
            raise InputError(
                f"{path}: the model was trained without user features. Add them to load_col, and retrain."
            )
        train, valid, test = source.build()
        try:
            module = import_module(f"recbole.model.context_aware_recommender.{config['model'].lower()}")
            network = getattr(module, config["model"])(config, train)
            network.load_state_dict(stored["state_dict"])
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"{path}: cannot rebuild {config['model']} from it: {str(error)[:300]}. It must be one of "
                "RecBole's own models, with the data files that it was trained on."
            ) from error
        network.load_other_parameter(stored.get("other_parameter"))
        note = _confirm_split(path, stored, network.eval(), source, valid)
    seen, held, unseen = (_interactions(source, part, config["LABEL_FIELD"]) for part in (train, valid, test))
    data = Dataset.from_files(
        train=pd.concat([seen, held], ignore_index=True),
        test=unseen,
        users=_users_table(source, raw_users),
        name=config["dataset"],
    )
    return CheckpointModel(network, source, test.inter_feat, data), replace(data, notes=(*data.notes, note))
