"""A measure does not know where its outcomes came from."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sirea_audit import Rule
from tests.core.same_outcomes import K, from_lists, from_log

GROUPS = st.lists(
    st.tuples(st.sampled_from([12, 60, 300]), st.floats(0.02, 0.6), st.sampled_from([1, 1, 0.5])),
    min_size=2,
    max_size=3,
)


def outcomes(groups, ungrouped, seed):
    """Each group has a size, a rate and a share who are tested."""
    rng = np.random.default_rng(seed)
    sizes, rates, tested = zip(*groups, (ungrouped, 0.1, 1), strict=True)
    names = np.repeat([*"abc"[: len(groups)], None], sizes)
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(len(names))], "group": names})
    hits = rng.binomial(K, np.repeat(rates, sizes))
    return users, np.where(rng.random(len(hits)) < np.repeat(tested, sizes), hits, -1)


def summary(check):
    value = check.value and [end if end is None else round(end, 9) for end in check.value.to_dict().values()]
    return check.verdict, value, check.harmed, sorted((doubt.code, doubt.blocks) for doubt in check.doubts)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(GROUPS, st.sampled_from([0, 0, 40, 900]), st.floats(0.02, 0.5), st.booleans(), st.integers(0, 99))
def test_lists_and_a_log_give_the_same_estimate_interval_doubts_and_verdict(
    groups, ungrouped, gap, strict, seed
):
    users, hits = outcomes(groups, ungrouped, seed)
    results = [source(users, {"m": hits}) for source in (from_lists, from_log)]
    for rule in (Rule("gap", at_most=gap), Rule("ratio", at_least=1 - gap)):
        of_lists, of_log = (rule.evaluate(result, strict=strict)[0] for result in results)
        assert summary(of_lists) == summary(of_log)
    columns = ["members", "users", "estimate", "lower", "upper", "too_small"]
    pd.testing.assert_frame_equal(*(result.by_group("m")[columns] for result in results))


@pytest.mark.parametrize("source", [from_lists, from_log])
def test_rates_of_2_and_10_per_cent_do_not_pass_a_gap_that_is_nearly_the_higher_rate(source):
    users, hits = outcomes([(3000, 0.02, 1), (3000, 0.1, 1)], 0, seed=0)
    (check,) = Rule("gap", at_most=0.095).evaluate(source(users, {"m": hits}))
    assert check.value.upper < 0.095
    assert check.verdict == "inconclusive"
