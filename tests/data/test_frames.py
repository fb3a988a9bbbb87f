"""A frame of Polars, pyarrow or DuckDB goes wherever a DataFrame does."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sirea_audit as sa
from sirea_audit.data import KnowledgeGraph, example_log
from sirea_audit.data.reading import columnar
from sirea_audit.data.tables import read_table

USERS = pd.DataFrame({"user_id": range(4), "gender": pd.Categorical(["F", "M", "F", "M"])})
TEST = pd.DataFrame({"user_id": range(4), "item_id": "a", "timestamp": datetime(2020, 3, 14, tzinfo=UTC)})
ITEMS = pd.DataFrame({"item_id": ["a", "b"], "genres": [["Drama", "War"], ["Comedy"]]})


@pytest.fixture(params=["pyarrow", "reader", "polars", "duckdb"])
def foreign(request, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 3)

    def convert(frame):
        table = pa.Table.from_pandas(frame, preserve_index=False)
        if request.param == "polars":
            return pytest.importorskip("polars").from_arrow(table)
        if request.param == "duckdb":
            return pytest.importorskip("duckdb").from_arrow(table)
        return table.to_reader(max_chunksize=1) if request.param == "reader" else table

    return convert


def test_a_data_set(foreign):
    train = TEST.assign(item_id="b")
    data = sa.Dataset(foreign(train), foreign(TEST), foreign(USERS), items=foreign(ITEMS))
    assert data.test.to_numpy().tolist() == [[user, "a", 1_584_144_000] for user in "0123"]
    assert data.users["gender"].tolist() == ["F", "M", "F", "M"]
    assert data.items["genres"].tolist() == [["Drama", "War"], ["Comedy"]]
    assert data.fingerprint == sa.Dataset(train, TEST, USERS).fingerprint


@pytest.mark.parametrize("entry", [str, lambda item: {"item_id": item}])
def test_saved_lists(foreign, entry):
    lists = USERS[["user_id"]].assign(items=[[*map(entry, items)] for items in ("ba", "ab", "ba", "a")])
    data = sa.Dataset.from_files(test=TEST, users=USERS)
    for make in (foreign, lambda frame: {"model": foreign(frame)}):
        assert sa.group_audit(make(lists), data, by="gender", metric="mrr").scores["model"].tolist() == [
            0.5,
            1,
            0.5,
            1,
        ]


def test_the_lists_that_a_model_returns(foreign):
    class Model:
        def recommend(self, users, k):
            return foreign(users[["user_id"]].assign(item_id="a", rank=1))

    data = sa.Dataset.from_files(test=TEST, users=USERS)
    assert sa.group_audit({"m": Model()}, data, by="gender", metric="mrr").scores["m"].tolist() == [1] * 4


def test_predictions(foreign):
    rows = pd.DataFrame({"user_id": range(4), "item_id": "a", "original": 4, "flipped": [4, 4, 3, 3]})
    assert sa.score_predictions(foreign(rows), task=sa.Rating()).scores["model"].tolist() == [
        1,
        1,
        0.75,
        0.75,
    ]


def test_a_log(foreign, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_ROWS", 200)
    log, users = example_log(users=40)
    result = sa.log_audit(foreign(log.drop(columns="arm")), foreign(users), by="gender")
    assert result.overall("model").estimate == pytest.approx(log.groupby("user_id")["clicked"].mean().mean())


def test_responses(foreign):
    scores = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.9, (12, 3)), columns=["a", "b", "c"])
    fit = sa.fit_irt(foreign(scores.assign(id=range(12))))
    assert fit.ability.to_dict() == pytest.approx(sa.fit_irt(scores).ability.to_dict())


def test_a_graph(foreign):
    triples = pd.DataFrame({"head": ["Alien"], "relation": "genre", "tail": "horror"})
    graph = KnowledgeGraph(
        foreign(triples), foreign(pd.DataFrame({"item_id": [7], "entity": "Alien"})), "ours"
    )
    assert (graph.links["item_id"].tolist(), graph.triples["tail"].tolist()) == (["7"], ["horror"])


def test_an_error_names_the_row(foreign):
    with pytest.raises(sa.InputError, match="row 4: item_id"):
        read_table(foreign(TEST.assign(item_id=["a", "b", "c", None])), what="test", required=["item_id"])


def test_a_single_column_is_no_table():
    with pytest.raises(sa.InputError, match="ChunkedArray"):
        read_table(pa.chunked_array([[1]]), what="test", required=["item_id"])
