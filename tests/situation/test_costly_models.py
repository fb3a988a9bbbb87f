"""Stored answers, and arithmetic of low precision."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import ModelError, Rating, TopN, assert_no_regression
from sirea_audit.models.recheck import samples_differ
from sirea_audit.runtime.progress import terminal
from tests.helpers import docks_women, people, rating_test

DATA = people(200)


@dataclass
class Remote:
    """It stops answering after `lasts` rows."""

    stars: float = 0.1
    lasts: float = np.inf
    version: str | None = None
    noise: float = 0
    asked: int = 0
    cache_key = "one address"

    def _count(self, rows):
        if self.asked >= self.lasts:
            raise ConnectionError("gone")
        self.asked += len(rows)

    def score(self, pairs):
        self._count(pairs)
        noise = np.random.default_rng(self.asked).normal(0, self.noise, len(pairs))
        return 3 + pairs["item_id"].str[1].astype(int) / 2 - self.stars * (pairs["gender"] == "F") + noise


class RemoteLists(Remote):
    def recommend(self, users, k):
        self._count(users)
        served = users[users["user_id"] != "u000"]
        items = np.where(served["gender"] == "F", "i0", f"i{round(self.stars * 10)}")
        return pd.DataFrame({"user_id": served["user_id"], "item_id": items, "rank": 1})


def interrupt(model, cache, **options):
    with pytest.raises(ModelError, match="gone"):
        rating_test({"m": model}, DATA, cache=cache, **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(Remote, {}), (Remote, {"until": 0.94}), (RemoteLists, {"task": TopN(k=1, metric="overlap")})],
)
def test_an_interrupted_test_resumes(tmp_path, kind, options):
    expected = rating_test({"m": (whole := kind())}, DATA, **options)
    interrupt(kind(lasts=0.8 * whole.asked), tmp_path, **options)
    found = rating_test({"m": (resumed := kind())}, DATA, cache=tmp_path, **options)
    pd.testing.assert_frame_equal(found.scores, expected.scores)
    assert found.models["m"].queries == resumed.asked < 0.4 * whole.asked
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize(("kind", "task"), [(Remote, Rating()), (RemoteLists, TopN(k=1, metric="overlap"))])
def test_another_model_at_the_address_gets_none_of_the_stored_answers(tmp_path, kind, task):
    interrupt(kind(stars=0, lasts=1000 if kind is Remote else 350), tmp_path, task=task)
    found, expected = (
        rating_test({"m": kind(stars=0.2)}, DATA, task=task, cache=at) for at in (tmp_path, None)
    )
    pd.testing.assert_frame_equal(found.scores, expected.scores)


def test_a_version_keeps_answers_for_later_runs_and_for_that_version_alone(tmp_path):
    first, again, other = (Remote(version=version) for version in "aab")
    for model in (first, again, other):
        rating_test({"m": model}, DATA, cache=tmp_path)
    assert again.asked <= first.asked / 19
    assert other.asked == first.asked


def test_stored_samples_stay_separate_draws(tmp_path):
    interrupt(Remote(0, lasts=2000, noise=0.2), tmp_path, samples=2)
    resumed = Remote(0, noise=0.2, asked=5000)
    result = rating_test({"m": resumed}, DATA, cache=tmp_path, samples=2)
    assert resumed.asked - 5000 < 1100
    assert result.models["m"].mean_sts.estimate == pytest.approx(1, abs=0.01)


@dataclass
class SamplingLists:
    """Three of four items at random. Under `apart`, women's come from another four."""

    apart: bool
    rng: np.random.Generator
    asked: int = 0
    cache_key = "one address"
    version = "production"

    def recommend(self, users, k):
        self.asked += len(users)
        first = np.where(self.apart & (users["gender"] == "F"), 10, 0)
        items = first[:, None] + self.rng.random((len(users), 4)).argsort(axis=1)[:, :3]
        lists = {"user_id": users["user_id"].repeat(3), "item_id": [f"i{n}" for n in items.ravel()]}
        return pd.DataFrame(lists).assign(rank=np.tile([1, 2, 3], len(users)))


def deployed(kind, harm, seed):
    if kind == "lists":
        return SamplingLists(harm, np.random.default_rng(seed)), {"task": TopN(k=3, metric="overlap")}
    noise = 0.2 if kind == "scores" else 0
    return Remote(float(harm), noise=noise, version="production", asked=10_000 * seed), {}


@pytest.mark.parametrize("kind", ["scores", "lists", "no noise"])
def test_a_redeployed_version_gets_none_of_the_stored_samples(tmp_path, kind):
    def run(harm, seed):
        model, options = deployed(kind, harm, seed)
        return rating_test({"m": model}, DATA, cache=tmp_path, samples=2, **options).models["m"]

    first, same, redeployed = run(False, 0), run(False, 1), run(True, 2)
    assert same.mean_sts == first.mean_sts
    assert 0 < same.queries <= first.queries / 10
    assert redeployed.queries == first.queries
    assert redeployed.mean_sts.estimate < 0.85


def test_the_same_sampling_model_is_seldom_taken_for_another():
    rng = np.random.default_rng(0)

    def sample(shift=0):
        return pd.DataFrame({"row": np.arange(40), "score": np.arange(40) + rng.normal(shift, 1, 40)})

    assert sum(samples_differ(sample(), sample(), sample()) for _ in range(100)) <= 1
    assert sum(samples_differ(sample(), sample(), sample(1.5)) for _ in range(20)) == 20


def test_a_terminal_shows_the_queries(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    token = terminal.set(screen := Terminal())
    rating_test({"m": Remote()}, DATA)
    terminal.reset(token)
    assert "Queries" in screen.getvalue()
    assert "/1200" in screen.getvalue()


def test_one_model_under_two_names_is_asked_once_and_has_not_regressed():
    result = rating_test({"live": (model := Remote()), "candidate": model}, DATA)
    assert model.asked < 3 * len(DATA.test)
    assert_no_regression(result, "candidate", against="live", max_drop=0)


def bfloat16(values):
    return (np.asarray(values, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def with_error(error, stars):
    return lambda pairs: error(np.asarray(Remote(stars).score(pairs)) + 0.01)


RNG = np.random.default_rng(0)
ERRORS = {
    "bfloat16": lambda exact: bfloat16(exact + RNG.normal(0, 0.01, len(exact))),
    "TensorFloat-32": lambda exact: exact * (1 + RNG.uniform(-3e-4, 3e-4, len(exact))),
    "by position in the batch": lambda exact: exact + np.arange(len(exact)) % 7 / 300,
}


@pytest.mark.parametrize("error", ERRORS)
def test_low_precision_is_repeatable_and_is_no_change(error):
    models = {"blind": with_error(ERRORS[error], 0), "biased": with_error(ERRORS[error], 0.5)}
    result = rating_test(models, DATA)
    assert (result.models["blind"].changed, result.models["biased"].changed) == (0, 600)


def test_answers_in_an_order_of_the_models_own_are_not_repeatable():
    result = rating_test({"m": lambda pairs: docks_women(1)(pairs.sort_values("user_id")).to_numpy()}, DATA)
    assert list(result.not_repeatable) == ["m"]


def test_the_manuals_examples_pass(pytester):
    [page] = Path(__file__).parents[2].glob("docs/**/sampling-and-costly-models.md")
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    pytester.makepyfile(test_page="\n\n".join(blocks))
    pytester.runpytest_subprocess("--sirea-strict").assert_outcomes(passed=5)
