"""Time and memory at production size, as ratios within one run."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest


def job(*arguments):
    started = time.perf_counter()
    command = [sys.executable, Path(__file__).with_name("scale_jobs.py"), *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1]) | {"with_start_up": time.perf_counter() - started}


def write_predictions(path, instances):
    """Five models, 20 instances a user, 50,000 items, rows in no order."""
    rng = np.random.default_rng(0)
    row = rng.permutation(5 * instances)
    model, instance = np.divmod(row, instances)
    original = rng.uniform(1, 5, instances)[instance]
    change = rng.normal(0, 0.03, instances)[instance] * (1 + model / 4) + rng.normal(0, 0.02, len(row))
    columns = {
        "model": pa.array(list("abcde")).take(model),
        "user_id": pa.array(instance // 20).cast(pa.string()),
        "item_id": pa.array(instance * 7919 % 50_000).cast(pa.string()),
        "original": original.round(5),
        "flipped": (original + change).round(5),
    }
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(pa.table(columns), path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_check_grows_linearly(benchmark, tmp_path, suffix):
    """The sizes take three turns, and each gives its median run: a machine's speed drifts within a minute."""
    runs = {tmp_path / f"{instances}.{suffix}": [] for instances in (200_000, 2_000_000)}
    for path in runs:
        write_predictions(path, int(path.stem))

    def take_turns():
        for path, its in runs.items():
            its.append(job("check", path))

    benchmark.pedantic(take_turns, rounds=3)
    for path in runs:
        path.unlink()
    small, large = (sorted(its, key=lambda run: run["seconds"])[1] for its in runs.values())
    ratios = {key: large[key] / small[key] for key in ("with_start_up", "seconds")}
    benchmark.extra_info.update(small=small, large=large, ratios=ratios)
    print(f"\n{suffix}: 200,000 instances {small}\n2,000,000 instances {large}\nratios {ratios}")
    assert small["exit"] == large["exit"] == 0
    assert max(ratios.values()) <= 11
    assert large["gib"] < 3


def test_ranking_costs_little_more_than_the_model(benchmark):
    found = benchmark.pedantic(job, ("ranking",), rounds=1)
    # A situation test needs the model's scores twice: as the users are, and flipped.
    ratios = {
        "situation": found["situation"] / (2 * found["one_pass"]),
        "groups": found["groups"] / found["one_pass"],
    }
    benchmark.extra_info.update(found | ratios)
    print(f"\n100,000 users × 50,000 items: {found}\nratios {ratios}")
    assert max(ratios.values()) <= 2
    assert found["gib"] < 3
