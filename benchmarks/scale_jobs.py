"""The work that test_scale.py measures. Each job runs in a process of its own, and prints its figures."""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from sirea_audit import Dataset, Flip, TopN, group_audit, situation_test
from sirea_audit.cli import main

USERS, ITEMS, FACTORS = 100_000, 50_000, 32


class FactorModel:
    def __init__(self, rng):
        self.users = rng.standard_normal((USERS, FACTORS), dtype=np.float32)
        self.items = rng.standard_normal((FACTORS, ITEMS), dtype=np.float32)
        self.shift = 0.2 * rng.standard_normal(FACTORS, dtype=np.float32)

    def score_catalogue(self, users, items):
        women = (users["gender"] == "F").to_numpy()[:, None]
        vectors = self.users[users["user_id"].astype(int)] + women * self.shift
        return (torch.from_numpy(vectors) @ torch.from_numpy(self.items)).numpy()


def seconds(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def ranking():
    """Each user has 20 training items and 5 test items, two of them from the model's own top 10."""
    rng = np.random.default_rng(0)
    model = FactorModel(rng)
    users = pd.DataFrame({"user_id": np.arange(USERS).astype(str), "gender": rng.choice(["F", "M"], USERS)})
    names = np.array([f"{item:05}" for item in range(ITEMS)], dtype=object)

    def bare(block):
        top = np.empty((USERS, 10), dtype=np.int64)
        for at in range(0, USERS, block):
            scores = model.score_catalogue(users.iloc[at : at + block], names)
            top[at : at + block] = torch.topk(torch.from_numpy(scores), 10).indices
        return top

    # The baseline gets the better of two block sizes.
    one_pass, top = min(
        (seconds(lambda block=block: bare(block)) for block in (100, 500)), key=lambda run: run[0]
    )
    chosen = np.column_stack([top[:, [1, 6]], rng.integers(ITEMS, size=(USERS, 23))])
    chosen[:, -1] = np.arange(USERS) % ITEMS
    rows = pd.DataFrame({"user_id": users["user_id"].repeat(25).to_numpy(), "item_id": names[chosen.ravel()]})
    rows = rows.drop_duplicates()
    data = Dataset(rows[rows.index % 25 >= 5], rows[rows.index % 25 < 5], users)
    situation, _ = seconds(lambda: situation_test({"m": model}, data, task=TopN(k=10), flip=Flip("gender")))
    groups, _ = seconds(lambda: group_audit({"m": model}, data, by="gender", metric="ndcg@10"))
    return {"one_pass": one_pass, "situation": situation, "groups": groups}


def check(path):
    def run():
        try:
            main(["check", path, "--task", "rating", "--min-ability", "0.9", "--out", str(Path(path).parent)])
        except SystemExit as stop:
            return stop.code

    return dict(zip(("seconds", "exit"), seconds(run), strict=True))


def peak_gib():
    """Linux's own record is read where there is one: `ru_maxrss` starts from the parent's peak."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


if __name__ == "__main__":
    figures = {"ranking": ranking, "check": check}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(figures | {"gib": peak_gib()}))
