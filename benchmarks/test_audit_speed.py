"""What runs on every commit, beside the commit that SIREA_AGAINST names. Run on an idle machine."""

import pytest

from benchmarks.programs import COMMAND, ROOT, compare, other_commit, python
from benchmarks.test_scale import write_predictions

MOST_SLOWDOWN = 1.1
PYTEST = ("-m", "pytest", "audits/", "-q", "-p", "no:cacheprovider")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return ROOT, other_commit(tmp_path_factory.mktemp("other"))


@pytest.fixture(scope="module")
def audits(sources, tmp_path_factory):
    """`audits()` runs these audits and then the other commit's, each with its own cache."""
    for extra in ("recbole", "lenskit"):
        pytest.importorskip(extra, reason=f"needs the {extra} extra")
    folders = {source: tmp_path_factory.mktemp("run") for source in sources}

    def run():
        return [
            python(
                *PYTEST,
                f"--sirea-cache={folder / 'cache'}",
                f"--sirea-report={folder / 'report'}",
                source=source,
            )
            for source, folder in folders.items()
        ]

    return run


@pytest.fixture(scope="module")
def cold(audits):
    return audits()


def ratio_in_turns(benchmark, both, turns=3):
    """`both()` runs this commit and then the other."""
    runs = benchmark.pedantic(lambda: [both() for _ in range(turns)])
    return compare(benchmark, *zip(*runs, strict=True))


def test_cold(benchmark, cold):
    assert ratio_in_turns(benchmark, lambda: cold, turns=1) <= MOST_SLOWDOWN


def test_cached(benchmark, audits, cold):
    assert ratio_in_turns(benchmark, audits) <= MOST_SLOWDOWN


def test_check_of_two_million_instances(benchmark, sources, tmp_path):
    path = tmp_path / "predictions.parquet"
    write_predictions(path, 2_000_000)
    check = ("-c", COMMAND, "check", path, "--task=rating", "--min-ability=0.9", f"--out={tmp_path / 'out'}")

    def both():
        return [python(*check, source=source) for source in sources]

    assert ratio_in_turns(benchmark, both) <= MOST_SLOWDOWN


def test_the_scaffolds_challenge(benchmark, sources, tmp_path_factory):
    """Each commit challenges the scaffold that it writes."""
    folders = {source: tmp_path_factory.mktemp("scaffold") for source in sources}
    for source, folder in folders.items():
        python("-c", COMMAND, "init", source=source, cwd=folder)

    def both():
        return [
            python(*PYTEST, "--sirea-challenge", source=source, cwd=folder)
            for source, folder in folders.items()
        ]

    assert ratio_in_turns(benchmark, both, turns=2) <= MOST_SLOWDOWN
