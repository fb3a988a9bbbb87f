"""The page's examples run, and its SQL gives our scores."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.repairs.test_repair import DATA, EASE, parity, repaired
from tests.test_manual import blocks

BLOCKS = blocks("docs/how-to/providers-and-repair.md")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(text for language, text in BLOCKS if language == "python"), {})
    assert json.loads(Path("repair.json").read_text())["lifts"][0]["category"] == "studio=east"


@pytest.mark.parametrize("reads", [[], ["gender"]])
def test_the_sql_gives_our_scores(reads, tmp_path):
    mended = repaired(EASE, parity("thriller", "comedy"), reads=reads)
    mended.save(tmp_path / "repair.json")
    stored, users = json.loads((tmp_path / "repair.json").read_text()), DATA.users.head(100)
    pairs = pd.MultiIndex.from_product([users["user_id"], DATA.catalogue], names=["user_id", "item_id"])
    before, ours = (model.score_catalogue(users, DATA.catalogue).ravel() for model in (EASE, mended.model))
    tables = {
        "scores": pairs.to_frame().assign(score=before),
        "users": users,
        "lifts": pd.DataFrame(stored["lifts"]).drop(columns="by"),
        "members": pd.DataFrame(stored["items"].items(), columns=["category", "item_id"]).explode("item_id"),
    }
    sql = dict(BLOCKS)["sql"]
    with closing(sqlite3.connect(":memory:")) as database:
        for name, table in tables.items():
            table.to_sql(name, database, index=False)
        theirs = pd.read_sql(sql, database, index_col=["user_id", "item_id"], params=stored)
    assert set(stored["items"]) == {"genres=thriller", "genres=comedy"}
    np.testing.assert_allclose(theirs["score"][pairs], ours, rtol=0, atol=1e-12)
