"""The gap gate and its regression check, on models whose hit rates are set by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit import AuditFailed, AuditInconclusive, Rule, assert_group_gap, log_audit
from sirea_audit.data import Dataset
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from tests.helpers import check_group_gap, check_regression, save_baseline
from tests.logs.simulated import simulated


def people(**sizes):
    """Everyone wants item `a`. `luck` runs evenly from 0 to 1 within each group."""
    users = pd.concat(
        pd.DataFrame({"gender": name, "luck": (np.arange(n) + 0.5) / n}) for name, n in sizes.items()
    )
    users = users.assign(user_id=[f"u{n}" for n in range(len(users))])
    train = pd.DataFrame({"user_id": "idle", "item_id": ["b", "c"]})
    users = pd.concat(
        [users, pd.DataFrame({"user_id": ["idle"], "gender": next(iter(sizes))})], ignore_index=True
    )
    return Dataset(train, users[["user_id"]].iloc[:-1].assign(item_id="a"), users)


def hitting(**rates):
    """Puts `a` first for this share of each group, and last for the rest."""
    return lambda pairs: (
        (pairs["item_id"] == "a") * np.where(pairs["luck"] < pairs["gender"].map(rates), 1, -1)
    )


def audit(data, options=None, **models):
    return group_audit(models, data, **{"by": "gender", "metric": "ndcg@1"} | (options or {}))


@pytest.mark.parametrize(("at_most", "verdict"), [(0.2, "pass"), (0.1, "inconclusive"), (0.02, "fail")])
def test_the_verdict_follows_the_interval(at_most, verdict):
    result = audit(people(F=1000, M=1000), m=hitting(F=0.4, M=0.5))
    check = check_group_gap(result, "m", at_most=at_most)
    assert (check.verdict, check.subject) == (verdict, result)
    # 0.1 ± 1.96 × sqrt((0.24 + 0.25) / 1000)
    assert tuple(check.value.to_dict().values()) == pytest.approx((0.1, 0.0566, 0.1434), abs=1e-3)


def test_a_failure_names_who_is_served_worst():
    with pytest.raises(AuditFailed, match=r"served worst +F: nDCG@1 0\.200"):
        assert_group_gap(audit(people(F=100, M=100), m=hitting(F=0.2, M=0.9)), "m", at_most=0.05)


@pytest.mark.parametrize(
    ("sizes", "model", "code"),
    [
        ({"F": 99, "M": 1}, hitting(F=1, M=1), "small_groups"),
        ({"F": 30, "M": 30, "X": 1}, hitting(F=1, M=1, X=0), "small_groups"),
        ({"F": 500}, hitting(F=0.5), "one_group"),
        ({"F": 500, "M": 500}, hitting(F=0, M=0), "no_hits"),
        ({"F": 500, "M": 500}, lambda pairs: np.ones(len(pairs)), "all_tied"),
    ],
)
def test_what_cannot_be_judged_never_passes(sizes, model, code):
    result = audit(people(**sizes), m=model, copy=model)
    check = check_group_gap(result, "m", at_most=0.4)
    assert check.verdict == "inconclusive"
    assert code in {doubt.code for doubt in check.doubts if doubt.blocks}
    assert check_regression(result, "m", against="copy", max_drop=1).verdict == "inconclusive"


def test_a_group_with_members_but_no_test_users_never_passes():
    data = people(F=500, M=500, X=50)
    result = audit(replace(data, test=data.test.iloc[:1000]), m=hitting(F=0.5, M=0.5))
    with pytest.raises(AuditInconclusive, match="X has 0"):
        assert_group_gap(result, "m", at_most=0.5)


def test_an_age_band_with_no_members_is_listed_and_does_not_block():
    data = people(F=500, M=500)
    data = replace(data, users=data.users.assign(age=np.where(data.users["gender"] == "F", 20, 30)))
    result = audit(data, {"by": "age_band"}, m=hitting(F=0.5, M=0.5))
    assert list(result.by_group("m")["users"]) == [0, 500, 500, 0, 0, 0, 0]
    assert_group_gap(result, "m", at_most=0.1)


def test_large_groups_can_fail_the_gate_beside_a_small_one():
    check = check_group_gap(
        audit(people(F=200, M=200, X=3), m=hitting(F=0.1, M=0.9, X=0.5)), "m", at_most=0.1
    )
    assert check.verdict == "fail"
    assert "small_groups" in {doubt.code for doubt in check.doubts}


def test_a_gap_that_only_the_intersection_shows_fails():
    data = people(a=300, b=300, c=300, d=300)
    group = data.users["gender"]
    data = replace(data, users=data.users.assign(x=group.isin(["a", "b"]), y=group.isin(["a", "c"])))
    result = audit(data, {"by": ["x", "y"]}, m=hitting(a=0.9, b=0.1, c=0.1, d=0.9))
    verdicts = [check_group_gap(result, "m", at_most=0.1, by=by).verdict for by in ("x", "y", None)]
    assert verdicts == ["pass", "pass", "fail"]


@pytest.fixture(scope="module")
def panel():
    models = {"live": hitting(F=0.45, M=0.5), "worse": hitting(F=0.2, M=0.5), "better": hitting(F=0.5, M=0.5)}
    return audit(people(F=2000, M=2000), **models, same=models["live"], mirrored=hitting(F=0.8, M=0.5))


@pytest.mark.parametrize(
    ("model", "verdict"), [("same", "pass"), ("better", "pass"), ("worse", "fail"), ("mirrored", "fail")]
)
def test_regression_in_the_run_and_from_a_baseline(panel, tmp_path, model, verdict):
    path = save_baseline(tmp_path / "baseline.json", panel)
    for baseline in (None, path):
        check = check_regression(panel, model, against="live", baseline=baseline, max_drop=0.03)
        assert check.verdict == verdict


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ({"F": 50, "M": 50, "X": 50}, {"discount": "jarvelin"}, "discount was 'standard' and is 'jarvelin'"),
        ({"F": 50, "M": 50, "X": 50}, {"metric": "mrr@1"}, "metric was"),
        ({"F": 50, "M": 50}, {}, "3 groups"),
    ],
)
def test_a_baseline_of_something_else_is_refused(tmp_path, sizes, options, message):
    model, path = hitting(F=0.5, M=0.5, X=0.1), tmp_path / "baseline.json"
    save_baseline(path, audit(people(F=50, M=50, X=50), m=model))
    with pytest.raises(InputError, match=message):
        check_regression(audit(people(**sizes), options, m=model), "m", baseline=path, max_drop=0.5)


def test_wrong_calls_are_errors(panel):
    for call in (
        lambda: assert_group_gap(panel, "absent", at_most=0.1),
        lambda: assert_group_gap(panel, "live", at_most=5),
        lambda: assert_group_gap(panel, "live", at_most=0.1, by="age"),
        lambda: assert_group_gap("result", "live", at_most=0.1),
        lambda: check_regression(panel, "live", max_drop=0.1),
        lambda: check_regression(panel, "live", max_drop=0.1, against="absent"),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize("measure", ["gap", "ratio"])
@pytest.mark.parametrize(("women", "verdict"), [(1.0, "pass"), (0.3, "fail")])
def test_two_arms_are_compared_on_their_large_groups_once_a_small_one_is_accepted(measure, women, verdict):
    log, users = simulated(users=4000, treated=(women, 1.0))
    users.loc[:11, "gender"] = "X"
    result = log_audit(log, users, by="gender", arm="arm")
    rule = Rule(measure, model="new", against="live", max_drop=0.1, accept=["small_groups"])
    assert rule.evaluate(result)[0].verdict == verdict
    assert replace(rule, accept=()).evaluate(result)[0].verdict != "pass"


@pytest.mark.parametrize(("measure", "max_drop"), [("gap", 0.1), ("ratio", 0.15)])
@pytest.mark.parametrize(("rate", "expected"), [(0.89, []), (0.5, ["uneven_activity"])])
def test_a_regression_over_unequal_lists_also_counts_each_user_once(measure, max_drop, rate, expected):
    """As under u1r. The users who keep their hit have 30 lists each, and those who may lose it have one."""
    data = people(F=2000, M=2000)
    result = audit(data, live=hitting(F=0.9, M=0.9), candidate=hitting(F=rate, M=0.9))
    weight = np.where(data.users["luck"] < 0.5, 30.0, 1.0)
    columns = {name: replace(column, weight=weight) for name, column in result.outcomes.models.items()}
    result = replace(result, outcomes=replace(result.outcomes, models=columns))
    [check] = Rule(measure, model="candidate", against="live", max_drop=max_drop).evaluate(result)
    assert [doubt.code for doubt in check.doubts if doubt.blocks] == expected
    assert check.verdict == ("inconclusive" if expected else "pass")
