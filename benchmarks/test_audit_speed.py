"""`pytest audits/` as it is now, beside the commit that SIREA_AGAINST names. Run on an idle machine."""

import pytest

from benchmarks.programs import ROOT, compare, other_commit, python

MOST_SLOWDOWN = 1.1


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    """`audits()` runs these audits and then the other commit's, each with its own cache."""
    for extra in ("recbole", "lenskit"):
        pytest.importorskip(extra, reason=f"needs the {extra} extra")
    sources = (ROOT, other_commit(tmp_path_factory.mktemp("other")))
    folders = {source: tmp_path_factory.mktemp("run") for source in sources}

    def run():
        return [
            python(
                *("-m", "pytest", "audits/", "-q", "-p", "no:cacheprovider"),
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
    assert compare(benchmark, [ours], [theirs]) <= MOST_SLOWDOWN


def test_cached(benchmark, audits, cold):
    runs = benchmark.pedantic(lambda: [audits() for _ in range(3)])
    assert compare(benchmark, *zip(*runs, strict=True)) <= MOST_SLOWDOWN
