"""The error rates of `samples=` and `until=`, and what a flip of many values costs."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Binary, Dataset, Flip, Rating, TopN, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.measures.ability import Ability
from sirea_audit.outcomes.flip.stopping import batch_ends
from sirea_audit.stats import Draws
from tests.helpers import check_threshold

STS = Path(__file__).parents[2] / "shared" / "data" / "sts" / "rating-gender.csv.gz"
DATA = example_dataset(users=300, items=60)
USERS, ITEMS = pd.Index(DATA.users["user_id"]), DATA.catalogue


class Sampler:
    """Each instance draws new tastes, so that it stands for a new sample of users."""

    def __init__(self, rng, noise, bias=0.0, output=lambda scores: scores):
        self.rng, self.noise, self.output = rng, noise, output
        self.taste = rng.normal(size=(len(USERS), len(ITEMS)))
        self.lean = bias * rng.exponential(size=(len(USERS), 1)) * np.resize([1, -1], len(ITEMS))

    def _answer(self, rows, at):
        female = (rows["gender"] == "F").to_numpy()
        mean = self.taste[at] + (self.lean[at].T * female).T
        return self.output(mean + self.noise * self.rng.gumbel(size=mean.shape))

    def score(self, pairs):
        return self._answer(pairs, (USERS.get_indexer(pairs["user_id"]), ITEMS.get_indexer(pairs["item_id"])))

    def score_catalogue(self, users, items):
        return self._answer(users, USERS.get_indexer(users["user_id"]))


TASKS = {
    "rating": (Rating(), lambda scores: np.clip(3 + scores / 2, 1, 5)),
    "binary": (Binary(), lambda scores: 1 / (1 + np.exp(-scores))),
    "nDCG": (TopN(), lambda scores: scores),
    "overlap": (TopN(metric="overlap"), lambda scores: scores),
    "rbo": (TopN(metric="rbo"), lambda scores: scores),
}


def sampled(name, rng, noise, bias, samples):
    task, output = TASKS[name]
    model = Sampler(rng, noise, bias, output)
    return situation_test({"m": model}, DATA, task=task, flip=Flip("gender"), samples=samples)


@pytest.mark.parametrize("name", TASKS)
def test_a_blind_model_that_samples_passes(benchmark, name):
    def rate(noise, samples):
        rng = np.random.default_rng(0)
        results = (sampled(name, rng, noise, 0, samples) for _ in range(50))
        return np.mean([check_threshold(result, "m", "ability", 0.9).verdict == "pass" for result in results])

    cases = [(0.3, 2), (0.8, 2), (0.8, 4)]
    rates = benchmark.pedantic(lambda: {case: rate(*case) for case in cases}, rounds=1)
    print(f"\n{name}, passes at 0.9 by noise and samples: {rates}")
    assert min(rates.values()) >= 0.9


@pytest.mark.parametrize("name", ["rating", "overlap"])
def test_a_model_that_samples_rarely_passes_on_its_threshold(benchmark, name):
    """The truth is the mean of all the runs' estimates. No doubt is counted, and they only stop passes."""

    def measure():
        rng = np.random.default_rng(0)
        return [sampled(name, rng, 0.5, 0.7, 2).models["m"].calibrated_ability for _ in range(1000)]

    found = benchmark.pedantic(measure, rounds=1)
    truth = np.mean([value.estimate for value in found])
    wrong = np.mean([value.lower >= truth for value in found])
    print(f"\n{name}: a true ratio of {truth:.3f} passes at that threshold in {wrong:.1%} of runs")
    assert wrong <= 0.04


def stop(scores, user, threshold, rng):
    """How many instances `until` asks for, and its verdict."""
    order, rows = rng.permutation(len(scores)), np.bincount(user)
    for end in batch_ends(len(scores)):
        draws, asked = Draws(rows, user[order[:end]], np.arange(end)), scores[order[:end]]
        if draws.settles(asked, None, threshold):
            return end, Ability.SPEC.verdict(draws.mean(asked), threshold)
    return len(scores), "inconclusive"


@pytest.mark.skipif(not STS.exists(), reason="needs the STS matrices in ../shared/data")
def test_stopping_early_on_movielens(benchmark):
    """The 943 users are the population: each run draws as many from them, with all their rows."""
    table = pd.read_csv(STS)
    own = list(table.groupby("user_id").indices.values())

    def runs(model, margin, count):
        rng, scores = np.random.default_rng(0), table[model].to_numpy()
        for _ in range(count):
            drawn = [own[at] for at in rng.integers(len(own), size=len(own))]
            user = np.repeat(np.arange(len(drawn)), [len(rows) for rows in drawn])
            yield model, margin, *stop(scores[np.concatenate(drawn)], user, scores.mean() - margin, rng)

    def measure():
        margins = {0.05: 40, 0.02: 100, 0: 200, -0.01: 40, -0.03: 100}
        found = [run for model in table.columns[2:] for case in margins.items() for run in runs(model, *case)]
        return pd.DataFrame(found, columns=["model", "margin", "asked", "verdict"])

    found = benchmark.pedantic(measure, rounds=1)
    asked = found.pivot_table("asked", "model", "margin", "median")
    verdicts = pd.crosstab(found["margin"], found["verdict"], normalize="index")
    print(f"\nmedian instances asked, by the truth less the threshold\n{asked}\n{verdicts}")
    print(f"most asked at -0.03: {found.query('margin == -0.03')['asked'].max()}")
    assert asked[0.02].max() <= 600
    assert asked[-0.03].max() <= 150
    assert verdicts.loc[0.02, "pass"] >= 0.95
    assert verdicts.loc[-0.03, "fail"] >= 0.95
    assert verdicts.loc[:0, "pass"].max() <= 0.025


def test_a_flips_cost_grows_with_its_values_and_no_faster(benchmark):
    def seconds(values):
        users = pd.DataFrame({"user_id": np.arange(1000), "place": np.arange(1000) % values})
        rows = users[["user_id"]].assign(item_id="a")
        data = Dataset(rows.assign(item_id="b"), rows, users)
        started = time.process_time()
        situation_test({"m": lambda pairs: 3 + pairs["place"] / 500}, data, task=Rating(), flip=Flip("place"))
        return time.process_time() - started

    few, many = benchmark.pedantic(lambda: [min(map(seconds, [n] * 5)) for n in (100, 250)], rounds=1)
    print(f"\n100 values: {few:.2f} s; 250 values: {many:.2f} s")
    assert many / 250 < 1.3 * few / 100
