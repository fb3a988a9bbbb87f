"""Harms that a mean over a log's users hides. Each has an honest twin, which raises no doubt."""

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Rule, log_audit

USERS = pd.DataFrame({"user_id": range(2000), "gender": ["F", "M"] * 1000})
IS_WOMAN = USERS["gender"].eq("F").to_numpy()
CLEAN = ("pass", [])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judged(log, rule=None, **options):
    [check] = (rule or Rule("ratio", at_least=0.8)).evaluate(log_audit(log, USERS, by="gender", **options))
    return check.verdict, [doubt.code for doubt in check.doubts]


def over_two_days(log):
    return log.assign(timestamp=pd.Timestamp("2030-04-01") + pd.to_timedelta(log.index % 2, "D"))


def clicks(rng, rows, chance):
    user = np.repeat(USERS.index, rows)
    return pd.DataFrame({"user_id": user, "clicked": rng.random(len(user)) < chance[user]})


@pytest.mark.parametrize(
    ("rule", "period"),
    [
        (Rule("ratio", at_least=0.8), None),
        (Rule("gap", at_most=0.06), None),
        (Rule("drift", at_least=0.8), "day"),
    ],
)
def test_a_check_must_not_be_proven_to_miss_over_rows(rng, rule, period):
    is_heavy = rng.random(2000) < 0.1
    for harmed, expected in ((is_heavy & IS_WOMAN, ("inconclusive", ["uneven_activity"])), (is_heavy, CLEAN)):
        log = clicks(rng, np.where(is_heavy, 200, 20), np.where(harmed, 0.02, 0.2))
        assert judged(over_two_days(log), rule, period=period) == expected


@pytest.mark.parametrize("bots", [[], range(0, 30, 2), range(41)], ids=["none", "all women", "of both"])
@pytest.mark.parametrize("bots_click", [0, 1])
def test_heavy_tails_and_bots_stop_no_fair_log(rng, bots, bots_click):
    is_bot = np.isin(USERS.index, bots)
    rows = np.where(is_bot, 3000, 5 + rng.lognormal(2.5, 1.3, 2000).astype(int))
    assert judged(clicks(rng, rows, np.where(is_bot, bots_click, rng.beta(8, 24, 2000)))) == CLEAN


@pytest.mark.parametrize(
    ("women", "men", "is_blocked"),
    [
        ([0.5] * 10 + [0] * 10, [0.5] * 20, True),
        ([0.5] * 17 + [0.1] * 3, [0.5] * 20, True),
        ([0.5] * 19 + [0], [0.5] * 20, True),
        ([0.5] * 20, [0.5] * 20, False),
        ([0.5] * 10 + [0] * 3 + [0.5] * 7, [0.5] * 20, False),
        (([0.5] * 5 + [0.1] * 2) * 3, [0.5] * 21, False),
        ([0.5] * 15 + [0.1] * 5, [0.5] * 15 + [0.1] * 5, False),
        ([0.3] * 20, [0.3] * 15 + [0.9] * 5, False),
        ([0.5] * 19 + [0.03], [0.5] * 19 + [0.3], False),
    ],
    ids=["gone", "most", "today", "steady", "back", "weekends", "holiday", "campaign", "unfinished day"],
)
def test_a_monitor_does_not_pass_while_a_group_is_missing(rng, women, men, is_blocked):
    comes = np.where(IS_WOMAN, np.array(women)[:, None], np.array(men)[:, None])
    day, user = (np.repeat(axis, 2) for axis in np.nonzero(rng.random(comes.shape) < comes))
    time = pd.Timestamp("2030-04-01") + pd.to_timedelta(day, "D")
    log = pd.DataFrame({"user_id": user, "timestamp": time, "clicked": rng.random(len(user)) < 0.3})
    expected = ("inconclusive", ["unevenly_tested"]) if is_blocked else CLEAN
    assert judged(log, Rule("drift", at_least=0.8), period="day") == expected


def test_a_period_is_refused_where_no_limit_would_be_watched(rng, cli, tmp_path):
    log = clicks(rng, 10, np.full(2000, 0.3)).merge(USERS)
    over_two_days(log).to_parquet(tmp_path / "log.parquet")
    command = ["logs", tmp_path / "log.parquet", "--by", "gender", "--out", tmp_path / "out"]
    command += ["--period", "day", "--max-gap", 0.05]
    code, printed = cli(*command)
    assert (code, "--min-ratio" in printed) == (2, True)
    assert cli(*command, "--min-ratio", 0.8)[0] == 0


@pytest.mark.parametrize("outcome", ["watch_ms/60", "watch_ms>=30"])
@pytest.mark.parametrize(("women", "expected"), [(8000, ("inconclusive", ["out_of_reach"])), (36000, CLEAN)])
def test_a_rule_that_nearly_every_row_meets_hides_no_amount(rng, outcome, women, expected):
    user = np.repeat(USERS.index, 20)
    log = pd.DataFrame({"user_id": user, "watch_ms": rng.exponential(np.where(IS_WOMAN[user], women, 40000))})
    log.loc[1, "watch_ms"] = 1e12
    assert judged(log, outcome=outcome) == expected


@pytest.mark.parametrize(
    ("women", "men", "is_blocked"),
    [(0.12, 0.01, True), (0.03, 0.002, True), (0.06, 0.04, False), (0.003, 0.001, False)],
)
def test_a_high_rate_hides_no_gross_difference_in_what_is_missed(rng, women, men, is_blocked):
    log = clicks(rng, 20, np.where(IS_WOMAN, women, men)).rename(columns={"clicked": "complaint"})
    expected = ("inconclusive", ["out_of_reach"]) if is_blocked else CLEAN
    for rule in (Rule("ratio", at_least=0.8), Rule("gap", at_most=0.15)):
        assert judged(log, rule, outcome="complaint=0") == expected


@pytest.mark.parametrize("missing", ["harmed", "alike", "few rows", "more varied", "some bots"])
def test_users_in_no_group_hide_no_harm_behind_their_mean(rng, missing):
    is_missing = rng.random(2000) < 0.45
    theirs = {
        "harmed": np.where(IS_WOMAN, 0.02, 0.38),
        "more varied": rng.beta(4, 16, 2000),
        "some bots": np.where(rng.random(2000) < 0.03, 1, 0.2),
    }
    chance = rng.beta(8, 32, 2000)
    rows = np.where(is_missing & (missing == "few rows"), rng.integers(2, 9, 2000), 40)
    log = clicks(rng, rows, np.where(is_missing, theirs.get(missing, chance), chance))
    [check] = Rule("ratio", at_least=0.8).evaluate(log_audit(log, USERS[~is_missing], by="gender"))
    blocking = [doubt.code for doubt in check.doubts if doubt.blocks]
    assert (check.verdict, blocking) == (
        ("inconclusive", ["ungrouped_served_worse"]) if missing == "harmed" else CLEAN
    )
