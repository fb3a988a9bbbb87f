"""Every public name has its parameters and an example in its docstring, and the example runs."""

import doctest
import inspect
import re
import shutil
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from docs.hooks import public_names
from sirea_audit.plugin.fixture import Sirea
from sirea_audit.plugin.options import PluginOptions

NAMES = pytest.mark.parametrize("public", public_names(), ids=lambda public: public.name)
NEEDS = {
    "Classical": "lenskit",
    "from_lenskit": "lenskit",
    "from_implicit": "implicit",
    "load_dataset": "recbole",
    "Sirea": "recbole",
    "train_knowledge_aware": "recbole",
}


def described(value, section):
    found = re.search(rf"^{section}:\n((?: .*\n?)*)", inspect.getdoc(value) or "", re.MULTILINE)
    return set(re.findall(r"^    \**(\w+): \S", found[1], re.MULTILINE)) if found else set()


def callables(public):
    members = {member: getattr(public.value, member, None) for member in public.members}
    methods = {k: v for k, v in members.items() if inspect.isfunction(v) or inspect.ismethod(v)}
    return {"": public.value} | methods


@NAMES
def test_every_parameter_and_attribute_is_described(public):
    for member, value in callables(public).items():
        assert described(value, "Args") == set(public.parameters.get(member, ())), member
    listed = described(public.value, "Args") | described(public.value, "Attributes")
    for member in set(public.members) - set(callables(public)) - listed:
        value = inspect.getattr_static(public.value, member, None)
        assert hasattr(value, "__get__"), f"{member} is not under Attributes"
        assert value.__doc__, f"{member} has no docstring"


def run(value, names):
    """Runs a docstring's example with these names, and gives the names that it leaves."""
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(value) or "", names, value.__name__, None, 0)
    assert example.examples, f"{value.__name__} has no example"
    assert not any(line.options.get(doctest.SKIP) for line in example.examples)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    if runner.run(example, out=report.append, clear_globs=False).failed:
        pytest.fail("".join(report), pytrace=False)
    return example.globs


@cache
def names_from(module):
    return run(import_module(module), {}) if ">>>" in import_module(module).__doc__ else {}


def answer(body, _):
    if "messages" in body:
        return {"choices": [{"message": {"content": "1. Toy Story"}}]}
    return {"predictions": [3.5] * len(body["dataframe_split"]["data"])}


@NAMES
def test_the_examples_run(public, request, tmp_path, monkeypatch):
    """An example may use `pd`, the name that it describes, and what its class's or module's example made."""
    module, _, name = public.name.rpartition(".")
    if name in NEEDS:
        pytest.importorskip(NEEDS[name], reason=f"needs {NEEDS[name]}")
    monkeypatch.chdir(tmp_path)
    names = {"pd": pd, name: public.value, **names_from(module)}
    if name in ("from_http", "from_chat"):
        url = request.getfixturevalue("serve")(answer)
        monkeypatch.setenv("MODEL_URL" if name == "from_http" else "CHAT_URL", url)
    elif name == "from_recbole":
        Path("saved").mkdir()
        shutil.copy(request.getfixturevalue("checkpoints") / "FM.pth", "saved")
    elif name == "Sirea":
        names["sirea"] = Sirea(replace(PluginOptions.of(request.config), cache=tmp_path), lambda result: None)
    itself, *methods = callables(public).values()
    names = run(itself, names)
    for method in methods:
        run(method, names)
