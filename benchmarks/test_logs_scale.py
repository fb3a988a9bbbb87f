"""`sirea-audit logs` on 50,000,000 impressions, beside a tenth of them and a bare group-by by user."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

ROWS, USERS, ITEMS, ROW_GROUP = 50_000_000, 1_000_000, 50_000, 1_000_000
COMMAND = "from sirea_audit.cli import main; main()"
PYARROW = (
    "import sys, pyarrow.parquet as pq; "
    "pq.read_table(sys.argv[1], columns=['user_id', 'clicked']).group_by('user_id')"
    ".aggregate([('clicked', 'mean')])"
)
DUCKDB = (
    "import sys, duckdb; "
    "duckdb.read_parquet(sys.argv[1]).aggregate('user_id, avg(clicked)', 'user_id').to_arrow_table()"
)
TURNS = 3


def spelled(prefix, numbers, ids):
    numbers = pa.array(numbers)
    return numbers if ids == "numbers" else pc.binary_join_element_wise(prefix, numbers.cast(pa.string()), "")


def write_files(folder, ids):
    """Rows in no order. Women click at nine tenths of men's rate."""
    rng = np.random.default_rng(0)
    female = rng.random(USERS) < 0.5
    users, items = spelled("u", np.arange(USERS), ids), spelled("i", np.arange(ITEMS), ids)
    pq.write_table(
        pa.table({"user_id": users, "gender": np.where(female, "F", "M")}), folder / "users.parquet"
    )
    genres = np.char.add("genre ", rng.integers(20, size=ITEMS).astype(str))
    pq.write_table(pa.table({"item_id": items, "genre": genres}), folder / "items.parquet")
    writers = {}
    for start in range(0, ROWS, ROW_GROUP):
        user, position = rng.integers(USERS, size=ROW_GROUP), rng.integers(1, 11, ROW_GROUP, dtype=np.int32)
        score = rng.uniform(0.05, 0.25, ROW_GROUP) / position
        table = pa.table(
            {
                "user_id": users.take(user),
                "item_id": items.take(rng.integers(ITEMS, size=ROW_GROUP)),
                "position": position,
                "score": score.astype(np.float32),
                "clicked": (rng.random(ROW_GROUP) < score * (1 - 0.1 * female[user])).astype(np.int8),
            }
        )
        for name in ["whole", *["tenth"] * (start < ROWS // 10)]:
            if name not in writers:
                writers[name] = pq.ParquetWriter(folder / f"{name}.parquet", table.schema)
            writers[name].write_table(table)
    for writer in writers.values():
        writer.close()


def measured(code, *arguments):
    """A process of its own, start-up included. Linux counts `ru_maxrss` in KiB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "cpu": usage.ru_utime + usage.ru_stime, "gib": usage.ru_maxrss / 2**20}


@pytest.mark.parametrize("ids", ["numbers", "text"])
def test_a_large_log_costs_little_more_than_grouping_it(tmp_path, ids):
    write_files(tmp_path, ids)

    def audit(name, *options):
        users = ["--users", tmp_path / "users.parquet", "--by", "gender"]
        return (
            COMMAND,
            "logs",
            tmp_path / f"{name}.parquet",
            *users,
            "--min-ratio",
            0.8,
            "--out",
            tmp_path,
            *options,
        )

    exposure = ["--items", tmp_path / "items.parquet", "--item-groups", "genre", "--min-exposure", 0.8]
    commands = {
        "pyarrow": (PYARROW, tmp_path / "whole.parquet"),
        "DuckDB": (DUCKDB, tmp_path / "whole.parquet"),
        "tenth": audit("tenth"),
        "with categories": audit("whole", *exposure),
        "whole": audit("whole"),
    }
    # The commands take turns and each gives its fastest, since a machine's speed drifts within a minute.
    turns = [{name: measured(*command) for name, command in commands.items()} for _ in range(TURNS)]
    best = {name: min((turn[name] for turn in turns), key=lambda run: run["seconds"]) for name in commands}
    stored = json.loads((tmp_path / "results.json").read_text())
    for file in tmp_path.glob("*.parquet"):
        file.unlink()
    print(f"\nids as {ids}")
    for name, run in best.items():
        print(f"{name:16} {run['seconds']:6.1f} s {run['cpu']:6.1f} s of CPU {run['gib']:5.2f} GiB")

    [ratio] = (figure["value"] for figure in stored["measurements"] if figure["measure"] == "ratio")
    assert ratio["estimate"] == pytest.approx(0.9, abs=0.005)
    assert max(turn[name]["gib"] for turn in turns for name in ("whole", "with categories")) < 2
    assert best["whole"]["seconds"] <= 11 * best["tenth"]["seconds"]
    assert best["whole"]["seconds"] <= 2 * min(best["pyarrow"]["seconds"], best["DuckDB"]["seconds"])
