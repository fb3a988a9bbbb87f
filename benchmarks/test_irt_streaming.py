"""A fit of 20,000,000 × 5 from Parquet, beside the same fit in memory. Each runs in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sirea_audit.irt import simulate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")

PARTS, ROWS = 20, 1_000_000
USERS = {
    "no ids": None,
    "a million users": lambda rng, start: rng.integers(ROWS, size=ROWS),
    "a user a row": lambda rng, start: start + np.arange(ROWS),
}

MEASURE = """
import json, sys, time
from pathlib import Path
import numpy as np, pandas as pd
from sirea_audit.cli import main
from sirea_audit.irt import fit_irt

way, folder, out = sys.argv[1:]
fit_irt(np.random.default_rng(0).random((100, 5)), device="cpu")
source = folder
if way == "memory":
    source = pd.read_parquet(folder)
    source = source.set_index("user_id") if "user_id" in source else source
started = time.perf_counter(), time.process_time()
if way == "command":
    try:
        main(["fit", folder, "--out", out, "--device", "cpu"])
    except SystemExit as stop:
        assert stop.code == 0
else:
    fit = fit_irt(source, device="cpu")
figures = {"seconds": time.perf_counter() - started[0], "cpu_seconds": time.process_time() - started[1]}
figures["gib"] = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
if way != "command":
    instances = np.concatenate([part.iloc[:, -3:].to_numpy() for part in fit.instance_parts()])
    np.savez(Path(out, way), abilities=fit.to_frame().iloc[:, 1:].to_numpy(), instances=instances)
print(json.dumps(figures))
"""


def write_parts(folder, users):
    folder.mkdir()
    rng = np.random.default_rng(0)
    scores = simulate(models=5, instances=2 * ROWS, draws=True).responses
    for number in range(PARTS):
        part = pa.Table.from_pandas(scores.sample(ROWS, random_state=rng), preserve_index=False)
        if users is not None:
            part = part.append_column("user_id", pa.array(users(rng, number * ROWS)))
        pq.write_table(part, folder / f"part-{number:02}.parquet")


@pytest.mark.parametrize("ids", USERS)
def test_a_streamed_fit_is_small_quick_and_the_same(benchmark, tmp_path, ids):
    write_parts(tmp_path / "parts", USERS[ids])

    def measure(way):
        output = subprocess.check_output([sys.executable, "-c", MEASURE, way, tmp_path / "parts", tmp_path])
        return {name: round(value, 2) for name, value in json.loads(output.splitlines()[-1]).items()}

    figures = {"streamed": benchmark.pedantic(measure, ("streamed",))}
    figures |= {way: measure(way) for way in ("memory", "command")}
    with np.load(tmp_path / "streamed.npz") as streamed, np.load(tmp_path / "memory.npz") as whole:
        abilities = np.abs(streamed["abilities"] - whole["abilities"]).max()
        instances = np.abs(streamed["instances"] - whole["instances"]).max(axis=1)
    figures["differences"] = [float(value) for value in (abilities, *np.quantile(instances, [0.9999, 1]))]
    benchmark.group = "Beta-IRT, 20,000,000 × 5"
    benchmark.extra_info.update(figures)
    print(f"\n{benchmark.name}: {figures}")
    assert max(figures["streamed"]["gib"], figures["command"]["gib"]) <= 1.5
    assert figures["streamed"]["seconds"] <= 2 * figures["memory"]["seconds"]
    assert abilities < 1e-6
    assert np.quantile(instances, 0.9999) < 1e-4
