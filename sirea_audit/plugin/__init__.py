"""The pytest plugin. Until a test asks for `sirea` it imports nothing heavy and writes nothing.

Three objects take part in a run. In each process that runs tests, `AuditCollector` notes which tests are
audits, and `Recorder` attaches their results and checks to pytest's own reports, which pytest-xdist
carries. In the controlling process, `Reporter` gathers those and ends the run. No part of pytest is patched.
"""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from sirea_audit.plugin.collection import MARKERS, AuditCollector, holds_audits, is_policy
from sirea_audit.plugin.failures import hide_users_in
from sirea_audit.plugin.options import PluginOptions, add_options, report_folder
from sirea_audit.plugin.outside import watch_the_run
from sirea_audit.plugin.recording import Recorder
from sirea_audit.plugin.reporting import Reporter

if TYPE_CHECKING:
    from sirea_audit.plugin.fixture import Sirea

_RECORDER = pytest.StashKey[Recorder]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """The challenge needs every check and model in one process, so it turns pytest-xdist off."""
    if config.getoption("sirea_challenge") and hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0
        config.option.dist = "no"
        config.option.tx = []
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    watch_the_run(config)
    for marker, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")
    options = PluginOptions.of(config)
    collector = AuditCollector()
    recorder = config.stash[_RECORDER] = Recorder(options, collector)
    config.pluginmanager.register(collector, "sirea-collection")
    config.pluginmanager.register(recorder, "sirea-recorder")
    if options.challenge:
        from sirea_audit.plugin.challenge import Challenger

        config.pluginmanager.register(Challenger(options, collector, config), "sirea-reporter")
    elif not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporter(options, collector), "sirea-reporter")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_policy(file_path):
        return None
    from sirea_audit.plugin.policies import PolicyCollector

    options = parent.config.stash[_RECORDER].options
    return PolicyCollector.from_parent(parent, path=file_path, options=options)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    watch_the_run(early_config)
    try:
        yield
    except Exception as error:
        broken = getattr(error, "path", None)
        if isinstance(broken, Path) and holds_audits(broken.parent) != "no":
            from sirea_audit.report.stale import replace_with_error

            hide_users_in(error)
            message = f"{broken.name} could not be imported, so no audit ran: see the log."
            replace_with_error(report_folder(early_config), "pytest", message)
        raise


@pytest.fixture(scope="session")
def sirea(pytestconfig: pytest.Config) -> "Sirea":
    """Runs audits with the --sirea-* options, and puts their results and verdicts in the report."""
    from sirea_audit.plugin.fixture import Sirea

    recorder = pytestconfig.stash[_RECORDER]
    return Sirea(recorder.options, recorder.add_result)
