"""How often an honest release passes a regression check by MovieLens-1M's seven age bands.

The release has a penalty of 400 where the live system has 500, and the two-stage system's ranker is refitted.
Each trial holds out another fifth of the ratings, and trains both anew.
"""

from functools import partial

import pandas as pd
import pytest

import sirea_audit as sa
from benchmarks.systems import Ease, TwoStage, movielens, resplit, saved_lists

SPLITS = 30
SYSTEMS = {"EASE": partial(Ease, films=1500), "two-stage": TwoStage}
RULES = {
    "ratio by age": sa.Rule("ratio", against="live", max_drop=0.05, by="age_band"),
    "gap by age": sa.Rule("gap", against="live", max_drop=0.02, by="age_band"),
    "utility by gender": sa.Rule("utility", against="live", max_drop=0.05, by="gender"),
}


def release(system, seed):
    data = resplit(movielens(), seed)
    lists = {
        name: saved_lists(SYSTEMS[system](data, penalty=penalty), data)
        for name, penalty in (("live", 500), ("candidate", 400))
    }
    return sa.group_audit(lists, data, by=["gender", "age_band"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_an_honest_release_passes(benchmark, system):
    def verdicts():
        results = (release(system, seed) for seed in range(1, SPLITS + 1))
        return [
            {name: rule.evaluate(result)[0].verdict for name, rule in RULES.items()} for result in results
        ]

    passed = pd.DataFrame(benchmark.pedantic(verdicts, rounds=1)) == "pass"
    print(f"\n{system}: passes in {SPLITS} splits\n{passed.sum().to_string()}")
    assert passed.mean().min() >= 0.9
