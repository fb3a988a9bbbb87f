"""The pytest plugin. Until a test asks for `sirea` it imports nothing heavy and writes nothing."""

from typing import TYPE_CHECKING

import pytest

from sirea_audit.plugin.options import Options, add_options
from sirea_audit.plugin.recording import Recorder
from sirea_audit.plugin.reporting import Reporter

if TYPE_CHECKING:
    from sirea_audit.plugin.fixture import Sirea

_RECORDER = pytest.StashKey[Recorder]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sirea_strict: every doubt blocks this test's fairness checks")
    options = Options.of(config)
    recorder = config.stash[_RECORDER] = Recorder(options)
    config.pluginmanager.register(recorder, "sirea-recorder")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(options), "sirea-reporter")


@pytest.fixture(scope="session")
def sirea(pytestconfig: pytest.Config) -> "Sirea":
    """Runs audits with the --sirea-* options, and puts their results and verdicts in the report."""
    from sirea_audit.plugin.fixture import Sirea

    recorder = pytestconfig.stash[_RECORDER]
    return Sirea(recorder.options, recorder.add_result)
