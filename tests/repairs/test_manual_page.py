"""The page's examples run, and its SQL gives our scores."""

import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.repairs.test_repair import DATA, EASE, Recommending, parity, repaired
from tests.test_manual import blocks

BLOCKS = blocks("docs/how-to/providers-and-repair.md")
SEEN = pd.MultiIndex.from_frame(DATA.train[["user_id", "item_id"]])


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(text for language, text in BLOCKS if language == "python"), {})
    assert json.loads(Path("repair.json").read_text())["lifts"][0]["category"] == "studio=east"


def served_by_sql(mended, scores):
    stored = json.loads(mended.repair.to_json())
    assert set(stored["items"]) == {"genres=thriller", "genres=comedy"}
    tables = {
        "scores": scores,
        "users": DATA.users,
        "lifts": pd.DataFrame(stored["lifts"]).drop(columns="by"),
        "members": pd.DataFrame(stored["items"].items(), columns=["category", "item_id"]).explode("item_id"),
    }
    with closing(sqlite3.connect(":memory:")) as database:
        # Not every build of SQLite has it.
        database.create_function("LN", 1, math.log)
        for name, table in tables.items():
            table.to_sql(name, database, index=False)
        return pd.read_sql(dict(BLOCKS)["sql"], database, params=stored)


@pytest.mark.parametrize("reads", [[], ["gender"]])
def test_the_sql_gives_our_scores(reads):
    mended, users = repaired(EASE, parity("thriller", "comedy"), reads=reads), DATA.users.head(100)
    pairs = pd.MultiIndex.from_product([users["user_id"], DATA.catalogue], names=["user_id", "item_id"])
    before, ours = (model.score_catalogue(users, DATA.catalogue).ravel() for model in (EASE, mended.model))
    theirs = served_by_sql(mended, pairs.to_frame().assign(score=before)).set_index(pairs.names)
    np.testing.assert_allclose(theirs["score"][pairs], ours, rtol=0, atol=1e-12)


def test_the_sql_gives_our_lists_where_the_repair_was_fitted_on_ranks():
    saved = Recommending(EASE).recommend(DATA.users, 60)
    saved = saved[~saved.set_index(["user_id", "item_id"]).index.isin(SEEN)]
    saved = saved.assign(rank=saved.groupby("user_id").cumcount() + 1, score=1000 / saved["rank"])
    mended = repaired(saved, parity("thriller", "comedy"), reads=["gender"])
    assert mended.repair.basis == "rank"
    users = DATA.users["user_id"].head(100)
    theirs = served_by_sql(mended, saved[saved["user_id"].isin(users)].drop(columns="rank"))
    theirs = theirs.sort_values("score", ascending=False).groupby("user_id")["item_id"].agg(list)
    ours = mended.lists().groupby("user_id")["item_id"].agg(list)
    assert [items[:10] for items in theirs[users]] == list(ours[users])
