"""A checkpoint's network behind the model protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.models.recbole.rebuilt import Rebuilt

#: A sequential model holds a vector for every step of every row, and a graph model walks its graph each call.
SEQUENCES_A_CALL = 1_024
ROWS_A_CALL = 50_000


def _interaction(fields: Mapping[str, Tensor]) -> Any:
    from recbole.data.interaction import Interaction

    return Interaction(dict(fields))


def _rows_a_call(network: Any) -> int:
    return SEQUENCES_A_CALL if network.type.name == "SEQUENTIAL" else ROWS_A_CALL


@torch.no_grad()
def predict(network: Any, rows: Any) -> Tensor:
    step = _rows_a_call(network)
    return torch.cat([network.predict(rows[at : at + step]).reshape(-1) for at in range(0, len(rows), step)])


@torch.no_grad()
def predict_all(network: Any, queries: Any, items: Any) -> Tensor:
    """Every item's score for each query. `items` has a row of features for each of RecBole's item numbers."""
    try:
        step = min(SEQUENCES_A_CALL, max(1, 10 * ROWS_A_CALL // len(items)))
        starts = range(0, len(queries), step)
        scores = [network.full_sort_predict(queries[at : at + step]).reshape(-1) for at in starts]
    except NotImplementedError:
        scores = []
        step = max(1, _rows_a_call(network) // len(items))
        for at in range(0, len(queries), step):
            pairs = queries[at : at + step].repeat_interleave(len(items))
            pairs.update(items.repeat(len(pairs) // len(items)))
            scores.append(predict(network, pairs))
    return torch.cat(scores).view(len(queries), -1)


class CheckpointModel:
    """A changed attribute is encoded as RecBole encoded it for some user who really has that value."""

    def __init__(self, rebuilt: Rebuilt, network: Any, data: Dataset, doubts: tuple[Doubt, ...]) -> None:
        source = rebuilt.source
        test = rebuilt.test.inter_feat
        self._network = network
        self._uid = source.uid_field
        self._iid = source.iid_field
        self._ids = {
            kind: pd.Index(source.field2id_token[field])
            for kind, field in (("user", self._uid), ("item", self._iid))
        }
        self._user_fields = dict(source.get_user_feature().interaction)
        self._item_fields = dict(source.get_item_feature().interaction)
        lists = ("token", "float", "token_seq", "float_seq") if rebuilt.kind == "CONTEXT" else ()
        read = {name for kind in lists for name in getattr(network, f"{kind}_field_names")}
        self._context = {name: test[name] for name in read - {*self._user_fields, *self._item_fields}}
        self._test_keys = pd.Index((test[self._uid] * len(self._ids["item"]) + test[self._iid]).numpy())
        self._people = data.users.set_index("user_id").reindex(self._ids["user"])
        # The reader respells some headers, but keeps the columns in their order.
        plain = [name for name in self._user_fields if source.field2type[name].value in ("token", "float")]
        self._field_of = dict(
            zip(self._people.columns, [name for name in plain if name != self._uid], strict=False)
        )
        self.known_users = pd.Index(data.train["user_id"].unique())
        self.doubts = doubts

    def _codes(self, kind: str, ids: "pd.Series[str] | Sequence[str]") -> IntArray:
        wanted = pd.Index(ids)
        codes: IntArray = self._ids[kind].get_indexer(wanted)
        if (codes < 1).any():
            raise InputError(
                f"the checkpoint has no {kind} {examples(wanted[codes < 1].unique())}. Use its own data."
            )
        return codes

    def _donors(self, column: str, values: "pd.Series[Any]", user: IntArray) -> IntArray:
        """For each row, a user who has its value: the user themselves, or else the first who does."""
        known = self._people[column].reset_index(drop=True)
        firsts = known.dropna().drop_duplicates()
        donor = pd.Index(firsts).get_indexer(pd.Index(values))
        unchanged = values.isna().to_numpy() | (known.to_numpy()[user] == values.to_numpy())
        unseen = ~unchanged & (donor < 0)
        if unseen.any():
            raise InputError(
                f"no user in the checkpoint has {column} {examples(values[unseen].unique())}. "
                "Use its own data."
            )
        return np.where(unchanged, user, firsts.index.to_numpy()[donor])

    def _queries(self, users: pd.DataFrame, user: IntArray) -> dict[str, Tensor]:
        """What the network is told about each row's user."""
        rows = {
            field: self._donors(column, users[column], user)
            for column, field in self._field_of.items()
            if column in users
        }
        return {name: values[rows.get(name, user)] for name, values in self._user_fields.items()}

    def score(self, pairs: pd.DataFrame) -> FloatArray:
        user, item = self._codes("user", pairs["user_id"]), self._codes("item", pairs["item_id"])
        batch = self._queries(pairs, user) | {
            name: column[item] for name, column in self._item_fields.items()
        }
        if self._context:
            first = np.flatnonzero(~self._test_keys.duplicated())
            row = self._test_keys[first].get_indexer(pd.Index(user * len(self._ids["item"]) + item))
            if (row < 0).any():
                raise InputError(
                    f"it reads {examples(self._context)} from each interaction, which only the test pairs "
                    "have. Use Binary(), or TopN(candidates='test')."
                )
            batch |= {name: values[first[row]] for name, values in self._context.items()}
        return predict(self._network, _interaction(batch)).numpy()


class RankingCheckpoint(CheckpointModel):
    """A general or knowledge-aware model."""

    def score_catalogue(self, users: pd.DataFrame, items: Sequence[str]) -> FloatArray:
        queries = _interaction(self._queries(users, self._codes("user", users["user_id"])))
        scores = predict_all(self._network, queries, _interaction(self._item_fields))
        return scores[:, self._codes("item", items)].numpy()


class SequentialCheckpoint(RankingCheckpoint):
    """It continues a user's `history` column, or else what comes before their first test item."""

    def __init__(self, rebuilt: Rebuilt, network: Any, data: Dataset, doubts: tuple[Doubt, ...]) -> None:
        super().__init__(rebuilt, network, data, doubts)
        test = rebuilt.test.inter_feat
        config = rebuilt.config
        tested, first = np.unique(test[self._uid].numpy(), return_index=True)
        self._tested = pd.Index(tested)
        self._first = dict(test[first].interaction)
        self._list = self._iid + config["LIST_SUFFIX"]
        self._length = config["ITEM_LIST_LENGTH_FIELD"]
        self._reversed = config["INVERSE_ITEM_SEQ"] if config["transform"] == "inverse_itemseq" else None
        self.known_users = self._ids["user"][tested]

    def _queries(self, users: pd.DataFrame, user: IntArray) -> dict[str, Tensor]:
        row = self._tested.get_indexer(pd.Index(user))
        if (row < 0).any():
            raise InputError(
                f"the checkpoint has no sequence to continue for {examples(users['user_id'][row < 0])}. "
                "Use its own data."
            )
        queries = {name: values[row] for name, values in self._first.items()}
        if "history" in users:
            queries |= self._sequences(users["history"])
        if self._reversed is not None:
            steps = torch.arange(queries[self._list].shape[1])
            back = queries[self._length][:, None] - 1 - steps
            queries[self._reversed] = queries[self._list].gather(1, torch.where(back >= 0, back, steps))
        return queries | super()._queries(users, user)

    def _sequences(self, histories: "pd.Series[Any]") -> dict[str, Tensor]:
        longest = self._first[self._list].shape[1]
        recent = [list(history)[-longest:] for history in histories]
        lengths = torch.tensor([len(history) for history in recent])
        if not lengths.all():
            raise InputError("a sequential model cannot continue an empty history. Leave those users out.")
        lists = torch.zeros(len(recent), longest, dtype=torch.int64)
        codes = self._codes("item", [item for history in recent for item in history])
        lists[torch.arange(longest) < lengths[:, None]] = torch.from_numpy(codes)
        return {self._list: lists, self._length: lengths}
