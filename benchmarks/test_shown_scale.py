"""What exposure and leakage add to a group audit of 100,000 users × 50,000 items with 1,000 categories."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd

USERS, ITEMS, CATEGORIES, FACTORS = 100_000, 50_000, 1_000, 32


class FactorModel:
    def __init__(self, rng):
        self.users = rng.standard_normal((USERS, FACTORS), dtype=np.float32)
        self.items = rng.standard_normal((FACTORS, ITEMS), dtype=np.float32)
        self.users[::2] += 0.2 * rng.standard_normal(FACTORS, dtype=np.float32)

    def score_catalogue(self, users, items):
        return self.users[users["user_id"].astype(int)] @ self.items


def measure():
    """Each user has 20 training items and 5 test items, and each item two categories. Seconds of CPU."""
    from scale_jobs import peak_gib

    import sirea_audit as sa
    from sirea_audit.report.parts import to_part

    rng = np.random.default_rng(0)
    model, names = FactorModel(rng), np.array([f"{item:05}" for item in range(ITEMS)], dtype=object)
    users = pd.DataFrame({"user_id": np.arange(USERS).astype(str), "gender": np.resize(["F", "M"], USERS)})
    chosen = rng.integers(ITEMS, size=(USERS, 25))
    chosen[:, -1] = np.arange(USERS) % ITEMS
    rows = pd.DataFrame({"user_id": users["user_id"].repeat(25).to_numpy(), "item_id": names[chosen.ravel()]})
    rows = rows.drop_duplicates()
    kinds = [f"c{first}|c{second}" for first, second in rng.integers(CATEGORIES, size=(ITEMS, 2))]
    items = pd.DataFrame({"item_id": names, "kinds": kinds})
    data = sa.Dataset(rows[rows.index % 25 >= 5], rows[rows.index % 25 < 5], users, items=items)
    assert data.fingerprint
    seconds = {}

    def timed(name, work, *arguments, **options):
        started, result = time.process_time(), None
        with suppress(sa.AuditFailed, sa.AuditInconclusive):
            result = work(*arguments, **options)
        seconds[name] = seconds.get(name, 0) + time.process_time() - started
        return result

    for name, item_groups in (("without", None), ("with", "kinds")):
        result = timed(name, sa.group_audit, {"m": model}, data, by="gender", item_groups=item_groups)
        timed(name, to_part, result)
        timed(name, sa.assert_group_gap, result, "m", at_most=0.05)
    timed("ratio", sa.assert_group_ratio, result, "m", at_least=0.8)
    timed("exposure", sa.assert_exposure, result, "m", at_least=0.65)
    timed("leakage", sa.assert_leakage, result, "m", at_most=0.75)
    return {"seconds": seconds, "gib": peak_gib(), "auc": result.leakage("m").loc["lists", "estimate"]}


def test_the_new_measures_reuse_the_one_ranking_pass(benchmark):
    def job():
        return subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=True).stdout

    found = json.loads(benchmark.pedantic(job, rounds=1).splitlines()[-1])
    without = found["seconds"].pop("without")
    ratio = sum(found["seconds"].values()) / without
    benchmark.extra_info.update(found, without=without, ratio=ratio)
    print(f"\nwithout them {without:.1f} s of CPU; with them {found}; ratio {ratio:.2f}")
    assert ratio <= 1.5
    assert found["gib"] < 3


if __name__ == "__main__":
    print(json.dumps(measure()))
