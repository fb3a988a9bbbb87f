"""Timing whole programs, and getting another commit's source to time them against."""

import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
COMMAND = "from sirea_audit.cli import main; main()"


class Timed(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str


def other_commit(folder: Path) -> Path:
    """Unpack the commit that the environment variable SIREA_AGAINST names."""
    if "SIREA_AGAINST" not in os.environ:
        pytest.skip("set SIREA_AGAINST to the commit to compare with")
    archive = subprocess.check_output(["git", "archive", os.environ["SIREA_AGAINST"]], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def python(*arguments, source: Path = ROOT, cwd: Path | None = None) -> Timed:
    """Run Python with the package in `source`. The CPU time includes that of its workers."""
    # An installed package has its bytecode, so the first run may write it.
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    ended = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd or source,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
    return Timed(time.perf_counter() - started, sum(os.times()[2:4]) - cpu, ended.stdout)


def compare(benchmark, ours: list[Timed], theirs: list[Timed]) -> float:
    """Record and print the best of each side's runs, and return the ratio of their wall times."""
    figures = {}
    for clock in ("seconds", "cpu_seconds"):
        own, other = (min(getattr(run, clock) for run in runs) for runs in (ours, theirs))
        figures[clock] = {"ours": round(own, 2), "theirs": round(other, 2), "ratio": round(own / other, 3)}
    benchmark.extra_info.update(figures)
    print(f"\n{benchmark.name}: {figures}")
    return figures["seconds"]["ratio"]
