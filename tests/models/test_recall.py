"""The built-in networks' stored answers: the same results as fresh ones, and never another model's."""

import copy
import subprocess
import sys
from dataclasses import replace
from functools import cache
from importlib import metadata

import numpy as np
import pytest

from sirea_audit import Flip, Rating, Rule, TopN, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.models import train_knowledge_aware
from sirea_audit.papers.knowledge_aware.scoring import Scoring
from sirea_audit.report.records.flips import situation_record

pytest.importorskip("recbole", reason="needs the recbole extra")

DATA = example_dataset(users=80, items=40)
TASKS = [Rating(), TopN(k=5), TopN(k=5, candidates="test"), TopN(k=5, metric="overlap")]


@cache
def network(seed=0):
    options = {"attributes": ["gender"], "names": ["CFKG"], "seeds": [seed], "device": "cpu"}
    return train_knowledge_aware(DATA, task=Rating(), **options)["CFKG"][0]


def run(folder, model=None, data=DATA, task=TASKS[0]):
    models = {"m": model or network()}
    return situation_test(models, data, task=task, flip=Flip("gender"), cache=folder, device="cpu")


def figures(result):
    """Without the timings."""
    record = situation_record(result)
    del record["models"]["m"]["scoring_seconds"], record["irt"]["diagnostics"]["seconds"]
    [check] = Rule("ability", at_least=0.9999).evaluate(result)
    return record, check.verdict, check.next_steps, result.fit.calibration.score(result.scores)


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_a_second_run_asks_nothing_and_gives_what_a_fresh_one_does(task, tmp_path, monkeypatch):
    expected = figures(run(None, task=task))
    assert figures(run(tmp_path, task=task)) == expected
    monkeypatch.delattr(Scoring, "score")
    monkeypatch.delattr(Scoring, "score_catalogue")
    assert figures(run(tmp_path, task=task)) == expected


def test_other_weights_data_or_tasks_get_their_own_answers(tmp_path):
    swapped = DATA.users.assign(gender=np.roll(DATA.users["gender"], 1))
    shifted = DATA.test.assign(item_id=np.roll(DATA.test["item_id"], 1))
    changes = [
        {},
        {"model": network(seed=1)},
        {"data": replace(DATA, users=swapped)},
        {"data": replace(DATA, test=shifted.drop_duplicates(["user_id", "item_id"]))},
        {"data": replace(DATA, train=DATA.train.iloc[::2], kept_items=tuple(DATA.catalogue))},
    ]
    for task in [*TASKS, TopN(k=6), Rating(scale=(3, 4.5))]:
        for change in changes:
            assert figures(run(tmp_path, task=task, **change)) == figures(run(None, task=task, **change))


def docked(score):
    return lambda pairs: score(pairs) - (pairs["gender"] == "F").to_numpy()


class Forwarding:
    """It even claims the model's class, as proxies do."""

    def __init__(self, model):
        self.model = model
        self.score = docked(model.score)

    def __getattr__(self, name):
        return getattr(self.model, name)

    @property
    def __class__(self):
        return type(self.model)


@pytest.mark.parametrize("how", ["wrapper", "instance", "class", "subclass"])
def test_a_harm_that_is_added_to_a_stored_network_is_found(how, tmp_path, monkeypatch):
    unharmed = run(tmp_path).models["m"].mean_sts.estimate
    model, harmful = copy.copy(network()), docked(network().score)
    if how == "wrapper":
        model = Forwarding(model)
    elif how == "instance":
        model.score = harmful
    elif how == "class":
        monkeypatch.setattr(type(model), "score", staticmethod(harmful))
    else:
        model.__class__ = type("Harmful", (type(model),), {"score": staticmethod(harmful)})
    harmed = run(tmp_path, model)
    assert figures(harmed) == figures(run(None, model))
    # A star is at least a fifth of a rating.
    assert harmed.models["m"].mean_sts.estimate < unharmed - 0.1


AUDIT = """
import sys
from sirea_audit import Flip, Rating, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.models import train_knowledge_aware

data, options = example_dataset(users=60, items=30), {"task": Rating(), "cache": sys.argv[1]}
models = train_knowledge_aware(data, attributes=["gender"], names=["CFKG"], **options)
assert situation_test(models, data, flip=Flip("gender"), **options).fit.converged
print("torch" in sys.modules)
"""


@pytest.mark.skipif(not metadata.version("torch").endswith("+cpu"), reason="torch must look for a card")
def test_a_test_that_comes_from_the_cache_loads_no_torch(tmp_path):
    loaded = [subprocess.check_output([sys.executable, "-c", AUDIT, tmp_path], text=True) for _ in range(2)]
    assert loaded == ["True\n", "False\n"]
