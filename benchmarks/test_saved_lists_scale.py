"""The memory that `groups` needs for saved lists at production size."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

USERS, LENGTH, ITEMS = 200_000, 100, 50_000
#: Linux's own record of the peak: `ru_maxrss` would start from this process's.
MEASURED = """
import atexit, pathlib, time
from sirea_audit.cli import main
peak = lambda: int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
atexit.register(lambda: print(peak(), time.process_time()))
main()
"""


def write(folder, form):
    """Each user has 20 training items and 5 test items. The one hit is first for men and third for women."""
    user = np.arange(USERS)
    items = (user[:, None] * 7919 + np.arange(LENGTH + 24) * 389) % ITEMS
    test = np.column_stack([items[user, 2 * (user % 2)], items[:, LENGTH : LENGTH + 4]])
    for name, chosen in (("test", test), ("train", items[:, LENGTH + 4 :])):
        rows = {"user_id": user.repeat(chosen.shape[1]), "item_id": chosen.ravel()}
        pyarrow.csv.write_csv(pa.table(rows), folder / f"{name}.csv")
    people = {"user_id": user, "gender": np.where(user % 2, "F", "M")}
    pyarrow.csv.write_csv(pa.table(people), folder / "users.csv")
    rank = np.tile(np.arange(1, LENGTH + 1), USERS)
    rows = {"item_id": items[:, :LENGTH].ravel(), "rank": rank, "score": (1 / rank).round(6)}
    if form == "nested":
        entries = pa.StructArray.from_arrays(list(rows.values()), list(rows))
        lists = pa.ListArray.from_arrays(np.arange(USERS + 1) * LENGTH, entries)
        pyarrow.parquet.write_table(pa.table({"user_id": user, "items": lists}), folder / "lists")
    else:
        pyarrow.csv.write_csv(pa.table({"user_id": user.repeat(LENGTH), **rows}), folder / "lists")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("form", ["csv", "nested"])
def test_groups_holds_twenty_million_rows_in_little_memory(benchmark, tmp_path, form):
    write(tmp_path, form)
    arguments = "groups lists --test test.csv --train train.csv --users users.csv --by gender --metric mrr@10"
    command = [sys.executable, "-c", MEASURED, *arguments.split(), "--out", "out"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    done = benchmark.pedantic(subprocess.run, (command,), options, rounds=1)
    (tmp_path / "lists").unlink()
    gib, seconds = map(float, done.stdout.splitlines()[-1].split())
    benchmark.extra_info.update(gib=gib, cpu_seconds=seconds)
    print(f"\n{form}: {USERS:,} users × {LENGTH} items: {gib:.2f} GiB, {seconds:.0f} s of CPU")
    [audit] = json.loads((tmp_path / "out/results.json").read_text())["group_audits"]
    assert audit["gap"]["estimate"] == pytest.approx(2 / 3)
    assert gib < 1.3
