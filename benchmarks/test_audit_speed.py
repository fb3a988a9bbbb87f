"""`pytest audits/` as it is now, beside the first release's. Run on an idle machine."""

import os
from pathlib import Path

import pytest

from benchmarks.programs import ROOT, compare, first_release, python


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    """`audits(*options)` runs these audits and then the first release's, each with its own cache."""
    for extra in ("recbole", "lenskit"):
        pytest.importorskip(extra, reason=f"needs the {extra} extra")
    folders = {
        source: tmp_path_factory.mktemp("run")
        for source in (ROOT, first_release(tmp_path_factory.mktemp("old")))
    }

    def run(*options):
        return [
            python(
                *("-m", "pytest", "audits/", "-q", "-p", "no:cacheprovider", *options),
                *(f"--sirea-cache={folder / 'cache'}", f"--sirea-report={folder / 'report'}"),
                source=source,
            )
            for source, folder in folders.items()
        ]

    return run


@pytest.fixture(scope="module")
def cold(audits):
    return audits()


def test_cold(benchmark, cold):
    ours, theirs = benchmark.pedantic(lambda: cold)
    assert compare(benchmark, [ours], [theirs]) <= 1.25


def test_cached(benchmark, audits, cold):
    runs = benchmark.pedantic(lambda: [audits() for _ in range(3)])
    assert compare(benchmark, *zip(*runs, strict=True)) <= 0.7


@pytest.mark.skipif("SIREA_ML_1M" not in os.environ, reason="set SIREA_ML_1M to MovieLens-1M's folder")
def test_cold_on_movielens_1m(benchmark, audits):
    options = "--sirea-dataset=ml-1m", f"--sirea-data={Path(os.environ['SIREA_ML_1M']).resolve()}"
    ours, theirs = benchmark.pedantic(audits, options)
    assert compare(benchmark, [ours], [theirs]) <= 0.5
