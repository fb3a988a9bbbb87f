"""How often an honest release passes a regression check by MovieLens-1M's seven age bands.

The release has a penalty of 400 where the live system has 500, and the two-stage system's ranker is refitted.
Each trial holds out another fifth of the ratings, and trains both anew.
"""

from functools import cache, partial

import pandas as pd
import pytest

import sirea_audit as sa
from benchmarks.systems import Ease, TwoStage, movielens, resplit, saved_lists

#: The bounds were designed on the splits before this one.
FIRST_SPLIT, SPLITS = 31, 30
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


MISSED = pytest.mark.xfail(
    strict=True, reason="the second-worst band, of 222 users, cannot rule out a drop of 0.05"
)


@cache
def passes(system):
    """A row a split, and a column a rule."""
    results = (release(system, seed) for seed in range(FIRST_SPLIT, FIRST_SPLIT + SPLITS))
    verdicts = [
        {name: rule.evaluate(result)[0].verdict for name, rule in RULES.items()} for result in results
    ]
    return pd.DataFrame(verdicts) == "pass"


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("system", SYSTEMS)
def test_an_honest_release_passes(request, system, rule):
    if (system, rule) == ("two-stage", "ratio by age"):
        request.applymarker(MISSED)
    passed = passes(system)[rule]
    print(f"\n{system}, {rule}: {passed.sum()} of {SPLITS} pass")
    assert passed.mean() >= 0.9
