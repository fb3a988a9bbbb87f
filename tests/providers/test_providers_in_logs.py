"""Providers in a production log, where an item that is not shown has no outcomes."""

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit import Rule
from tests.providers.markets import Market


def log_of(market, factors=None, rates=None):
    """A fifth of the impressions are clicked, but for the sellers whose `rates` are given."""
    log = market.lists(factors).rename(columns={"rank": "position"})
    seller = log["item_id"].map(dict(zip(market.ids, market.seller, strict=True)))
    return log.assign(clicked=market.rng.random(len(log)) < seller.map(rates or {}).fillna(0.2))


def audit(market, log, **options):
    return sa.log_audit(log, items=market.items, providers="seller", **options)


def check(result, model="model", **options):
    return Rule("provider_exposure", model=model, **options).evaluate(result)[0]


@pytest.mark.parametrize("attention", ["rank", "flat"])
def test_the_shares_are_means_over_users(attention):
    market = Market([5, 3, 2], users=200)
    log = log_of(market)
    log.loc[::7, "item_id"] = "not in the table"
    rows = log.merge(market.items, how="left").fillna({"seller": "(unknown)"})
    rows["weight"] = 1 / np.log2(rows["position"] + 1) if attention == "rank" else 1.0
    table = audit(market, log, attention=attention).provider_exposure("model")
    for ours, column in {"attention": "weight", "deserved": "clicked"}.items():
        sums = rows.pivot_table(column, "user_id", "seller", aggfunc="sum", fill_value=0)
        expected = sums.div(sums.sum(axis=1), axis=0).mean()
        assert table[ours].to_dict() == pytest.approx(expected.to_dict())


def test_clicks_on_rows_of_their_own_count_for_their_item():
    market = Market([5, 3, 2], users=300)
    log = log_of(market, rates={2: 0.6}).drop(columns="position")
    events = pd.concat([log.assign(event="view"), log[log["clicked"]].assign(event="click")])
    of_events = audit(market, events.drop(columns="clicked"), outcome="event=click")
    pd.testing.assert_frame_equal(
        of_events.provider_exposure("model"), audit(market, log).provider_exposure("model")
    )


def test_a_provider_that_earns_more_than_it_is_shown_fails():
    market = Market([5, 3, 2])
    assert check(audit(market, log_of(market)), at_least=0.8).verdict == "pass"
    checked = check(audit(market, log_of(market, {2: 0.3}, {2: 0.6})), at_least=0.8)
    assert (checked.verdict, checked.harmed) == ("fail", "s2")


@pytest.mark.parametrize("hidden", [[2], range(3, 103)])
def test_providers_that_are_shown_nothing_do_not_pass(hidden):
    market = Market([30, 25, 17, *[0.28] * 100])
    market.items = market.items[(market.seller < 3) | (market.items.index % 20 == 0)]
    market.demand *= np.where(market.seller < 3, 1, 20) * np.isin(market.ids, market.items["item_id"])
    market.wanted = market.drawn(market.demand, 5)
    result = audit(market, log_of(market, dict.fromkeys(hidden, 0)))
    checked = check(result, at_least=0.6)
    assert [doubt.code for doubt in checked.doubts if doubt.blocks] == ["providers_not_shown"]
    assert checked.verdict == "inconclusive"
    assert check(result, at_least=0.6, reference="catalogue").verdict == "fail"


def test_an_arm_that_cuts_a_provider_fails_from_the_command(cli, tmp_path):
    market = Market([5, 3, 2], users=4000)
    live, new = log_of(market).query("user_id < 2000"), log_of(market, {2: 0.2}).query("user_id >= 2000")
    (tmp_path / "log").mkdir()
    for arm, log in {"live": live, "New": new.iloc[:50], "new": new.iloc[50:]}.items():
        log.assign(arm=arm).to_csv(tmp_path / f"log/{len(log)}-{arm}.csv", index=False)
    market.items.to_csv(tmp_path / "items.csv", index=False)
    command = [
        "logs",
        tmp_path / "log",
        "--arm",
        "arm",
        "--items",
        tmp_path / "items.csv",
        "--providers",
        "seller",
    ]
    command += ["--out", tmp_path / "out"]
    assert cli(*command, "--model", "live", "--min-provider-exposure", 0.6)[0] == 0
    assert (
        cli(*command, "--model", "new", "--min-provider-exposure", 0.6, "--provider-reference", "merit")[0]
        == 1
    )
    assert cli(*command, "--against", "live", "--max-drop", 0.1, "--measure", "provider_exposure")[0] == 1
