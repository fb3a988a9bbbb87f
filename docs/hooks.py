"""MkDocs hooks that write the reference from the code, in place of a page's `<!-- generate: ... -->`."""

import inspect
import json
import pkgutil
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import typer.main

from sirea_audit.cli import app
from sirea_audit.plugin.collection import MARKERS
from sirea_audit.plugin.options import add_options

SURFACE = Path(__file__).parents[1] / "tests" / "public_surface.txt"
#: The page of the API reference for each part of the package.
PAGE_OF = {
    "data": "data",
    "models": "models",
    "situation": "situation",
    "groups": "groups",
    "outcomes": "situation",
    "measures": "groups",
    "logs": "groups",
    "repairs": "groups",
    "rules": "assertions",
    "errors": "assertions",
    "stats": "assertions",
    "plugin": "fixture",
    "irt": "irt",
    "strategies": "irt",
    "analysis": "analysis",
    "classical": "models",
    "knowledge_aware": "models",
    "datasets": "data",
    "protocols": "groups",
}


@dataclass
class Public:
    """A public function or class, under the shortest name that imports it."""

    name: str
    value: object
    members: list[str] = field(default_factory=list)
    #: By member, and under "" for the function or the constructor itself.
    parameters: dict[str, list[str]] = field(default_factory=dict)

    @property
    def page(self):
        return PAGE_OF[self.value.__module__.replace(".papers.", ".").split(".")[1]]


def public_names():
    lines = SURFACE.read_text().replace("fixture sirea", "sirea_audit.plugin.fixture.Sirea").splitlines()
    paths = [re.match(r"([\w.]+)(?:\((\w+))?", line).groups() for line in lines if "sirea_audit." in line]
    owners = {}
    for path, parameter in paths:
        parent, _, last = path.rpartition(".")
        name, member = (parent, last) if parent in owners else (path, "")
        owner = owners.setdefault(name, Public(name, pkgutil.resolve_name(name)))
        if parameter:
            owner.parameters.setdefault(member, []).append(parameter)
        elif member:
            owner.members.append(member)
    shortest = {}
    for owner in sorted(owners.values(), key=lambda one: one.name.count(".")):
        first = shortest.setdefault(owner.value, owner)
        first.members = first.members or owner.members
        first.parameters = first.parameters or owner.parameters
    return list(shortest.values())


def api(page):
    def functions_first(one):
        return not inspect.isfunction(one.value), one.name.rpartition(".")[2]

    for one in sorted((one for one in public_names() if one.page == page), key=functions_first):
        # A field is described in its class's docstring; a method or a property may have its own.
        members = [
            member
            for member in one.members
            if hasattr(value := inspect.getattr_static(one.value, member, None), "__get__") and value.__doc__
        ]
        options = {"members": members, "inherited_members": members}
        if inspect.isclass(one.value) and "" in one.parameters:
            all_public = set(inspect.signature(one.value).parameters) == set(one.parameters[""])
            options["merge_init_into_class"] = all_public
        yield f"::: {one.name}\n    options: {json.dumps(options)}\n"


def _row(*cells):
    return "| " + " | ".join(cells) + " |"


def _code(text):
    return f"`{text.strip()}`"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command, info_name=f"sirea-audit {name}")
        arguments = {
            one.name: one.name.upper() if one.required else one.metavar
            for one in command.params
            if one.param_type_name == "argument"
        }
        usage = " ".join(["sirea-audit", name, *arguments.values(), "[OPTIONS]"])
        yield f"## {name}\n\n```\n{usage}\n```\n\n{command.help}\n"
        yield "| Argument | Meaning |\n|---|---|"
        for one in command.params:
            if record := one.get_help_record(context):
                shown = arguments.get(one.name, record[0])
                yield _row(_code(shown), record[1].replace("|", "\\|").replace("[", "\\["))
        yield ""


def pytest_options():
    add_options(parser := pytest.Parser(_ispytest=True))
    yield "| Option | ini key | Meaning |\n|---|---|---|"
    for option in parser.getgroup("sirea").options:
        flag, attributes = option.names()[0], option.attrs()
        key = flag[2:].replace("-", "_")
        shown = f"{flag} {attributes.get('metavar') or ''}"
        yield _row(_code(shown), _code(key) if key in parser._inidict else "", attributes["help"])


def markers():
    yield "| Marker | Meaning |\n|---|---|"
    yield from (_row(_code(f"pytest.mark.{marker}"), meaning) for marker, meaning in MARKERS.items())


def changelog():
    yield (Path(__file__).parents[1] / "CHANGELOG.md").read_text().replace("](docs/", "](")


def on_config(config):
    """A page that `nav` does not list goes at the end of its folder's section."""
    docs, listed = Path(config.docs_dir), json.dumps(config.nav)
    for section in (entry for one in config.nav if isinstance(one, dict) for entry in one.values()):
        if isinstance(section, list) and (folder := Path(section[0]).parent).name:
            pages = sorted(page.relative_to(docs).as_posix() for page in (docs / folder).glob("*.md"))
            section += [page for page in pages if page not in listed]


def on_page_markdown(markdown, **_):
    def generate(match):
        name, *arguments = match[1].split()
        generators = {
            "api": api,
            "changelog": changelog,
            "commands": commands,
            "pytest-options": pytest_options,
            "markers": markers,
        }
        return "\n".join(generators[name](*arguments))

    return re.sub(r"<!-- generate: (.*?) -->", generate, markdown)
