"""Figures by period, and the alarm. benchmarks/test_logs_monitor.py measures how often it is wrong."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import AuditFailed, InputError, Rule, assert_group_ratio, assert_no_drift, log_audit
from sirea_audit.stats.drift import PERIODS, STAKES, signals

USERS = pd.DataFrame({"user_id": range(1000), "gender": ["F", "M"] * 500})


def daily(ratios, *, each=5, seed=0):
    """From Monday, 1 April 2030, men click at 20% and women at that day's ratio of it."""
    rng = np.random.default_rng(seed)
    day, user = (axis.ravel() for axis in np.indices((len(ratios), len(USERS), each))[:2])
    chance = 0.2 * np.where(user % 2, 1, np.array(ratios)[day])
    time = pd.Timestamp("2030-04-01") + pd.to_timedelta(
        day * 86_400 + rng.integers(86_400, size=len(day)), "s"
    )
    return pd.DataFrame({"user_id": user, "timestamp": time, "clicked": rng.random(len(day)) < chance})


def drift(log, period="day"):
    [check] = Rule("drift", at_least=0.8).evaluate(log_audit(log, USERS, by="gender", period=period))
    return check


@pytest.fixture(scope="module")
def late_fall():
    return daily([1] * 27 + [0.5] * 3)


@pytest.mark.parametrize(("period", "frequency"), [("day", "D"), ("week", "W-SUN")])
def test_rates_by_period_are_pandas(late_fall, period, frequency):
    log = late_fall.sample(40_000, random_state=0).merge(USERS)
    start = log["timestamp"].dt.to_period(frequency).dt.start_time.dt.strftime("%Y-%m-%d").rename("start")
    by_user = log.groupby([start, "gender", "user_id"])["clicked"].mean()
    expected = by_user.groupby(["start", "gender"]).mean().unstack()
    table = log_audit(log.rename(columns={"timestamp": "Event Time"}), by="gender", period=period).by_period()
    assert table.index.tolist() == expected.index.tolist()
    assert table.to_numpy() == pytest.approx(expected.to_numpy())


def test_a_late_fall_that_the_whole_log_hides_is_dated(late_fall):
    result = log_audit(late_fall, USERS, by="gender", period="day")
    assert_group_ratio(result, "model", at_least=0.8)
    with pytest.raises(AuditFailed):
        assert_no_drift(result, "model", at_least=0.8)
    check = drift(late_fall)
    rates = late_fall[late_fall["timestamp"] >= "2030-04-28"].merge(USERS).groupby("gender")["clicked"].mean()
    assert (check.since, check.harmed) == ("2030-04-28", "F")
    assert check.value.estimate == pytest.approx(rates["F"] / rates["M"])


def test_a_fall_in_rows_that_lost_their_times_does_not_pass(late_fall):
    times = late_fall["timestamp"]
    check = drift(late_fall.assign(timestamp=times.mask(times >= "2030-04-28")))
    assert (check.verdict, [doubt.code for doubt in check.doubts]) == ("inconclusive", ["out_of_reach"])
    assert (
        drift(late_fall.assign(timestamp=times.mask(times < "2030-04-04"))[times < "2030-04-10"]).verdict
        == "pass"
    )


def verdict_and_codes(log, period="day"):
    check = drift(log, period)
    return check.verdict, [doubt.code for doubt in check.doubts if doubt.blocks]


@pytest.mark.parametrize("stand_in", [None, -1], ids=["no id", "an id that the users lack"])
@pytest.mark.parametrize("kept", [0, 0.01])
def test_a_monitor_does_not_pass_while_the_latest_rows_have_no_user(stand_in, kept):
    log = daily([1] * 10).astype({"user_id": "Int64"})
    is_lost = (log["timestamp"] >= "2030-04-08") & (log["user_id"] >= kept * len(USERS))
    log.loc[is_lost, "user_id"] = stand_in
    assert verdict_and_codes(log) == ("inconclusive", ["out_of_reach"])


@pytest.mark.parametrize("kind", ["every day", "a crawler", "wrong clocks", "mended", "unfinished day"])
def test_ordinary_rows_with_no_user_stop_no_monitor(kind):
    log = daily([1] * 10).astype({"user_id": "Int64"})
    is_today = log["timestamp"] >= "2030-04-10"
    signed_out = {
        "a crawler": pd.concat([log[is_today]] * 10),
        "wrong clocks": log.head(50).assign(timestamp=pd.Timestamp("2031-01-01")),
    }.get(kind, pd.concat([log] * 5))
    log = pd.concat([log, signed_out.assign(user_id=None).astype(log.dtypes)], ignore_index=True)
    if kind == "mended":
        log.loc[log["timestamp"].between("2030-04-04", "2030-04-07"), "user_id"] = None
    if kind == "unfinished day":
        log = log[log["timestamp"] < "2030-04-10 03:00"]
    assert verdict_and_codes(log) == ("pass", [])


@pytest.mark.parametrize("period", ["day", "week"])
@pytest.mark.parametrize("kind", ["export", "export and strays", "sign-up", "month"])
def test_times_that_could_show_no_fall_do_not_pass(period, kind):
    log = daily([1] * 10)
    days = {
        "export": log.index * 0,
        "export and strays": np.where(log.index < 5, -20, 0),
        "sign-up": log["user_id"] // 2 % 60,
        "month": np.array([0, 30, 61])[log.index % 3],
    }[kind]
    log["timestamp"] = pd.Timestamp("2030-04-01") + pd.to_timedelta(days, "D")
    assert verdict_and_codes(log, period) == ("inconclusive", ["out_of_reach"])
    assert_group_ratio(log_audit(log, USERS, by="gender", period=period), "model", at_least=0.8)


def test_the_events_own_time_goes_before_a_bare_date(late_fall):
    log = late_fall.rename(columns={"timestamp": "event_time"}).assign(date="2030-05-01", event_date="soon")
    assert drift(log).since == "2030-04-28"


def test_a_quiet_log_passes_with_no_doubt():
    check = drift(daily([0.95] * 10))
    assert (check.verdict, check.since, check.doubts) == ("pass", None, ())


def test_a_low_ratio_with_no_alarm_neither_passes_nor_fails():
    log = daily([0.8] * 2, each=20)
    is_lost = (log["user_id"] % 2 == 0) & (log.index % 11 == 0)
    log["clicked"] &= ~is_lost
    assert log_audit(log, USERS, by="gender").ratio().upper < 0.8
    assert drift(log).verdict == "inconclusive"


def test_an_alarm_ends_when_the_ratio_has_recovered():
    check = drift(daily([1] * 3 + [0.4] * 2 + [1] * 20))
    assert (check.verdict, [doubt.code for doubt in check.doubts]) == ("pass", ["past_alarm"])


def test_users_who_return_unchanged_are_no_new_evidence():
    day = pd.DataFrame({"user_id": range(200), "clicked": [*[1, 1] * 38, *[0, 1] * 12, *[0, 0] * 50]})
    log = pd.concat([day.assign(timestamp=date) for date in pd.date_range("2030-04-01", periods=400)])
    result = log_audit(log.reset_index(drop=True), USERS, by="gender", period="day")
    assert result.outcomes.by_period("model", result.outcomes.groupings[0]).signals(0.8)
    assert Rule("drift", at_least=0.8).evaluate(result)[0].verdict == "inconclusive"


def test_the_detector_follows_its_formula():
    """It bounds log(1 + x) from below, so it may fall a little short of the product, and never above it."""
    rng = np.random.default_rng(0)
    rates = [rng.binomial(10, chance, (6, users)) / 10 for chance, users in ((0.05, 300), (0.1, 700))]
    totals = np.zeros((2, len(STAKES)))
    for day in range(6):
        for pair, (low, high) in enumerate([rates, rates[::-1]]):
            scale = 0.8 * low.shape[1] / high.shape[1]
            e = [np.prod(1 - stake * low[day]) * np.prod(1 + stake * scale * high[day]) for stake in STAKES]
            totals[pair] = (totals[pair] + 1) * e
    period, user = np.indices((6, 1000)).reshape(2, -1)
    last = signals(np.tile([300.0, 700], (6, 1)), period, (user >= 300) * 1, np.hstack(rates).ravel(), 0.8)[
        -1
    ]
    assert totals.mean() > PERIODS / 0.025
    assert (last.period, last.since) == (5, 0)
    assert 0.99 < last.log_evidence / np.log(totals.mean()) <= 1


def test_a_monitor_needs_periods_and_periods_need_times(late_fall):
    with pytest.raises(InputError, match="period="):
        assert_no_drift(log_audit(late_fall.head(5000), USERS, by="gender"), "model", at_least=0.8)
    with pytest.raises(InputError, match="--column timestamp"):
        drift(late_fall.head(5000).drop(columns="timestamp"))
    with pytest.raises(InputError, match="after 1970"):
        drift(late_fall.head(5000).assign(timestamp=3))
    with pytest.raises(InputError, match="'day' or 'week'"):
        drift(late_fall, "month")


def test_the_manuals_daily_job(late_fall, cli, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/how-to/logs.md").read_text()
    [job] = [block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "--period" in block]
    monkeypatch.chdir(tmp_path)
    USERS.to_csv("users.csv", index=False)
    log = late_fall.assign(date=late_fall["timestamp"].dt.strftime("%Y-%m-%d")).drop(columns="timestamp")
    codes = []
    for days in (log["date"] < "2030-04-28", log["date"] >= "2030-04-28"):
        log[days].to_parquet("impressions", partition_cols=["date"])
        codes.append(cli(*shlex.split(job)[1:])[0])
    assert codes == [0, 1]
    stored = json.loads(Path("monitor/results.json").read_text())
    assert [check["since"] for check in stored["checks"]] == ["2030-04-28"]
    [record] = stored["log_audits"]
    assert len(record["periods"]) == len(record["groups"][0]["period_rates"]) == 30
    assert "Rate over time" in Path("monitor/index.html").read_text()


def test_a_policy_file_monitors_a_log(late_fall, cli, tmp_path):
    late_fall.merge(USERS).to_parquet(tmp_path / "log.parquet")
    policy = tmp_path / "daily.fairness.toml"
    policy.write_text(
        '[data]\nlog = "log.parquet"\n[audit]\nby = ["gender"]\nperiod = "day"\n'
        '[[rule]]\nmeasure = "drift"\nat_least = 0.8\n'
    )
    assert cli("run", policy, "--out", tmp_path / "out")[0] == 1
    stored = json.loads((tmp_path / "out/results.json").read_text())
    assert [check["since"] for check in stored["checks"]] == ["2030-04-28"]
