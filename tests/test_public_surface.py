"""public_surface.txt lists what the manual shows. Removing a line needs an upgrade step in CHANGELOG.md."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from sirea_audit import recover, simulate
from sirea_audit.cli import app
from sirea_audit.cli.common import EXIT_CODES
from sirea_audit.measures.result import AuditResult
from sirea_audit.plugin.fixture import Sirea
from sirea_audit.plugin.options import add_options
from tests.helpers import result_with

MODULES = [
    "",
    ".analysis",
    ".data",
    ".groups",
    ".irt",
    ".logs",
    ".models",
    ".repairs",
    ".situation",
    ".strategies",
]
RESULTS = {
    "GroupResult",
    "IRTFit",
    "LogResult",
    "Recovery",
    "Repair",
    "RepairResult",
    "Simulation",
    "SituationResult",
    "Calibration",
    "Cluster",
}
#: Shared between layers, and not promised to users.
TASK = {"accuracy", "bound", "instance", "is_relative", "output", "resolved", "settings", "sts"}
INTERNAL = {
    "Binary": {"labels", *TASK},
    "Dataset": {"checked", "every_user_id", "caveats", "kept_items", "pseudonym_key", "rare_values"},
    "Flip": {"alternatives", "changed_by_then", "groups", "placebo", "settings", "thresholds"},
    "GroupResult": {"heading", "outcomes"},
    "IRTFit": {"heading"},
    "LogResult": {"heading", "outcomes"},
    "Recovery": {"heading"},
    "Repair": {"basis", "depth", "items", "k", "lifts", "lists_seen_items", "to_json"},
    "RepairResult": {"holdout", "rules"},
    "Rule": {"evaluate", "measures", "models_in"},
    "SituationResult": {"heading", "outcomes"},
    "Splits": {"settings", "split"},
    "KnowledgeGraph": {"training_hash"},
    "Rating": TASK,
    "TopN": {"compares_lists", "measure", *TASK},
}


def parameters(name, function):
    """A line a parameter, so that adding a keyword adds a line."""
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        place = position if one.kind is one.POSITIONAL_OR_KEYWORD else one.kind.name.lower()
        if one.name not in {"self", *INTERNAL.get(function.__name__, ())}:
            yield f"{name}({one.name}: {place}{'' if one.default is one.empty else ', optional'})"


def members(name, owner):
    yield name
    if not inspect.isclass(owner):
        yield from parameters(name, owner)
    elif not issubclass(owner, Exception):
        # Results are returned, never built by users, so their constructors are not promised.
        if owner.__name__ not in RESULTS and owner is not Sirea:
            yield from parameters(name, owner)
        fields = (
            [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
        )
        inherited = vars(AuditResult) if issubclass(owner, AuditResult) else ()
        for key in {*fields, *inherited, *vars(owner)} - INTERNAL.get(owner.__name__, set()):
            if not key.startswith("_"):
                yield f"{name}.{key}"
                if inspect.isfunction(value := getattr(owner, key, None)) or inspect.ismethod(value):
                    yield from parameters(f"{name}.{key}", value)


def surface():
    described = set()
    for suffix in MODULES:
        module = import_module(f"sirea_audit{suffix}")
        for key in module.__all__:
            value, name = getattr(module, key), f"{module.__name__}.{key}"
            yield from [name] if value in described else members(name, value)
            described.add(value)
    yield from members("fixture sirea", Sirea)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (
            f"sirea-audit {name} {flag}" for one in command.params for flag in one.opts + one.secondary_opts
        )
    yield from (f"exit {code}: {verdict}" for verdict, code in EXIT_CODES.items())
    add_options(parser := pytest.Parser(_ispytest=True))
    yield from (f"pytest {option.names()[0]}" for option in parser.getgroup("sirea").options)
    yield from (f"ini {key}" for key in parser._inidict)


def test_the_public_surface_is_the_pinned_one():
    assert sorted(set(surface())) == Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_results_display_as_tables_in_a_notebook():
    assert "&lt;script&gt;" in result_with(**{"<script>": [0.9, 0.8]})._repr_html_()
    assert "<td>discrimination</td>" in recover(simulate())._repr_html_()
