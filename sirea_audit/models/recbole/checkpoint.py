"""RecBole checkpoints, with the split that they were trained on."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sirea_audit.data.dataset import Dataset
from sirea_audit.data.tables import TableSource
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import PathLike

if TYPE_CHECKING:
    from sirea_audit.models.recbole.rebuilt import Rebuilt
    from sirea_audit.models.recbole.served import CheckpointModel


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


def _interactions(rebuilt: "Rebuilt", rows: Any) -> pd.DataFrame:
    source, config = rebuilt.source, rebuilt.config
    fields = {"user_id": source.uid_field, "item_id": source.iid_field}
    ids = {name: source.field2id_token[field][rows[field].numpy()] for name, field in fields.items()}
    frame = pd.DataFrame({name: tokens.astype(object) for name, tokens in ids.items()})
    label = config["LABEL_FIELD"]
    if label in rows and np.isin(rows[label].numpy(), (0, 1)).all():
        frame["liked"] = rows[label].numpy() == 1
        frame["rating"] = frame["liked"].astype(float)
    return frame


def _sequence_starts(rebuilt: "Rebuilt") -> dict[str, Any]:
    """What comes before each user's first target: RecBole keeps it only inside that row's lists."""
    rows = rebuilt.source.inter_feat
    suffix = rebuilt.config["LIST_SUFFIX"]
    uid = rebuilt.source.uid_field
    first = rows[np.unique(rows[uid].numpy(), return_index=True)[1]]
    lists = {name.removesuffix(suffix): first[name] for name in first.columns if name.endswith(suffix)}
    row, step = lists[rebuilt.source.iid_field].nonzero().T
    return {name: values[row, step] for name, values in lists.items()} | {uid: first[uid][row]}


def _dataset(rebuilt: "Rebuilt", users: TableSource | None, items: TableSource | None) -> Dataset:
    config = rebuilt.config
    seen = [rebuilt.train.inter_feat, rebuilt.valid.inter_feat]
    if rebuilt.kind == "SEQUENTIAL":
        seen.insert(0, _sequence_starts(rebuilt))
    train = pd.concat([_interactions(rebuilt, rows) for rows in seen], ignore_index=True).dropna(axis=1)
    test = _interactions(rebuilt, rebuilt.test.inter_feat)

    def with_users(people: TableSource) -> Dataset:
        return Dataset.from_files(train=train, test=test, users=people, items=items, name=config["dataset"])

    if rebuilt.raw_users is None or len(rebuilt.raw_users.columns) == 1:
        file = Path(config["data_path"]) / f"{config['dataset']}.user"
        if users is None and not file.exists():
            raise InputError(
                f"{rebuilt.path}: it was trained without user features, and there is no {file}. "
                "Give the users' attributes as users=."
            )
        return with_users(file if users is None else users)
    data = with_users(_users_table(rebuilt.source, rebuilt.raw_users))
    if users is None:
        return data
    more = with_users(users).users.set_index("user_id").drop(columns=data.users.columns, errors="ignore")
    return replace(data, users=data.users.join(more, on="user_id"))


def from_recbole(
    checkpoint: PathLike,
    *,
    trust_pickle: bool = False,
    data_path: PathLike | None = None,
    users: TableSource | None = None,
    items: TableSource | None = None,
) -> "tuple[CheckpointModel, Dataset]":
    """A trained RecBole model, and the data split as in its training; validation rows count as training.

    General, context-aware, sequential and knowledge-aware models all serve group audits. A flip reaches
    only those that read user features. A split that cannot be confirmed is a blocking doubt.

    Args:
        checkpoint: The `.pth` file that RecBole's trainer saved.
        trust_pickle: A checkpoint is a pickle, which can run any code, so it is loaded only if this is true.
        data_path: The folder of the atomic files, if they have moved.
        users: Attributes that the model was not trained on. If it read none, the default is the `.user` file.
        items: A table of the items, for titles and `item_groups`.

    Examples:
        >>> model, data = from_recbole("saved/FM.pth", trust_pickle=True)
        >>> sorted(data.users)
        ['age', 'gender', 'user_id']
    """
    path = Path(checkpoint)
    if trust_pickle is not True:
        raise InputError(
            f"{path}: a RecBole checkpoint is a pickle, and loading one can run any code. "
            "If you trust where it came from, pass trust_pickle=True."
        )
    require_extra("recbole", "reading a RecBole checkpoint")
    from sirea_audit.models.recbole import served
    from sirea_audit.models.recbole.rebuilt import Rebuilt
    from sirea_audit.models.recbole.split_check import REMEDY, confirm_split

    rebuilt = Rebuilt.of(path, data_path)
    data = _dataset(rebuilt, users, items)
    network = rebuilt.network(rebuilt.train)
    confirmed, evidence = confirm_split(rebuilt, network)
    doubts = () if confirmed else (Doubt("unconfirmed_split", evidence, REMEDY, blocks=True),)
    kinds = {"CONTEXT": served.CheckpointModel, "SEQUENTIAL": served.SequentialCheckpoint}
    model = kinds.get(rebuilt.kind, served.RankingCheckpoint)(rebuilt, network, data, doubts)
    return model, replace(data, notes=(*data.notes, evidence))
