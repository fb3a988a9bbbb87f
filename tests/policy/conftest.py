import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

USERS = 2000


@pytest.fixture
def folder(pytester):
    """Each user has one test item, so a group's nDCG is the share of its users whose list starts with it.

    That is 0.8 for everyone in `live.csv` and `same.csv`. In `unfair.csv` it is 0.4 for women.
    """
    number = np.arange(USERS)
    users = pd.DataFrame(
        {
            "user_id": number,
            "gender": np.where(number % 2, "M", "F"),
            "plan": np.where(number % 4 < 2, "a", "b"),
        }
    )
    users.to_csv("users.csv", index=False)
    users[["user_id"]].assign(item_id="hit").to_csv("test.csv", index=False)
    items = pd.DataFrame({"item_id": ["hit", "miss"], "genre": ["drama", "horror"]})
    items.to_csv("items.csv", index=False)
    fifth = number // 4 % 5
    hits = {"live": fifth < 4, "same": fifth < 4, "unfair": fifth < np.where(number % 2, 4, 2)}
    for name, hit in hits.items():
        lists = users[["user_id"]].assign(item_id=np.where(hit, "hit", "miss"), rank=1)
        lists.to_csv(f"{name}.csv", index=False)
    arms = [
        users[["user_id"]].assign(item_id="hit", arm=arm, clicked=hits[name].astype(int))[
            number // 20 % 2 == half
        ]
        for half, (arm, name) in enumerate({"control": "live", "treatment": "unfair"}.items())
    ]
    pd.concat(arms).to_csv("log.csv", index=False)
    return pytester.path


@pytest.fixture
def run(folder, cli):
    """Runs a policy's text, and gives the exit code, what was printed, and the checks."""

    def run(text, *options, parent=None):
        if parent is not None:
            Path("company.fairness.toml").write_text(parent)
            text = 'extends = "company.fairness.toml"\n' + text
        Path("release.fairness.toml").write_text(text)
        code, printed = cli("run", "release.fairness.toml", "--out", "out", *options)
        results = Path("out/results.json")
        return code, printed, json.loads(results.read_text())["checks"] if results.exists() else None

    return run
