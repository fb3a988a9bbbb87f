import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def scheduler():
    """The address of a real Dask scheduler with two worker processes on loopback."""
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=40,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def example():
    """A small generated data set with ratings, gender and age."""
    from sirea_audit.data import example_dataset

    return example_dataset()


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit code and everything that it printed."""
    from sirea_audit.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return run


@pytest.fixture
def pytester(monkeypatch, pytester):
    """pytester forgets the modules first imported in a run, and compiled ones cannot be imported twice."""

    def forget_audit_files(snapshot):
        for name in {"conftest", "test_audit", "test_more", "test_optional", "test_other"}:
            if name in sys.modules and not str(sys.modules[name].__file__).startswith(str(ROOT)):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_audit_files)
    return pytester
