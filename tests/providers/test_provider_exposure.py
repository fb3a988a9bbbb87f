"""Providers' attention against what they deserve, from lists."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sirea_audit as sa
from sirea_audit import InputError, Rule
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.providers import Portions, ProviderRatios
from tests.helpers import save_baseline
from tests.providers.markets import Market

SECOND = 1 / np.log2(3)


def audit(market, models, **options):
    return sa.group_audit(models, market.data, providers="seller", **options)


def check(result, model="m", **options):
    return Rule("provider_exposure", model=model, **options).evaluate(result)[0]


def blocking(check):
    return {doubt.code for doubt in check.doubts if doubt.blocks}


@pytest.fixture(scope="module")
def by_hand():
    """Items a1 and b1 are popular. Both users are shown a1; `new` has an item that nobody has touched."""
    items = pd.DataFrame({"item_id": ["a1", "a2", "b1", "b2", "x", "n"]})
    items["seller"] = ["a", "a", "b", "b", None, "new"]
    train = pd.DataFrame({"user_id": [3, 4, 3, 4, 3, 3], "item_id": ["a1", "a1", "b1", "b1", "a2", "b2"]})
    test = pd.DataFrame({"user_id": [1, 1, 1, 2, 2], "item_id": ["a1", "b1", "b2", "b1", "x"]})
    data = sa.Dataset(train, test, pd.DataFrame({"user_id": [1, 2, 3, 4], "gender": "F"}), items=items)
    return {"m": pd.DataFrame({"user_id": [1, 2], "items": [["a1", "b2"], ["a1", "b1"]]})}, data


def test_each_reference_by_hand(by_hand):
    result = sa.group_audit(*by_hand, providers="seller", metric="ndcg@2")
    merit, catalogue, peers = (
        result.provider_exposure("m", reference=name) for name in ("merit", "catalogue", "peers")
    )
    sellers = ["a", "b", "new", "(unknown)"]
    attention = np.array([1, SECOND, 0, 0]) / (1 + SECOND)
    assert merit.loc[sellers, "attention"].tolist() == pytest.approx(attention)
    assert merit.loc[sellers, "deserved"].tolist() == pytest.approx([2 / 12, 7 / 12, 0, 3 / 12])
    assert catalogue.loc[sellers, "estimate"].tolist() == pytest.approx(attention / [2, 2, 1, 1] * 6)
    # The popular band has 2 + SECOND of the attention, and its merit is a's 1/3, and b's 1/3 + 1/2.
    assert peers.loc["a", "deserved"] == pytest.approx((2 + SECOND) * 2 / 7 / (2 + 2 * SECOND))


def test_flat_attention_counts_places(by_hand):
    result = sa.group_audit(*by_hand, providers="seller", metric="ndcg@2", attention="flat")
    assert result.provider_exposure("m").loc["a", "attention"] == pytest.approx(0.5)
    assert blocking(check(result, at_least=0.6)) >= {"too_few_users"}


def test_the_figures_are_those_of_fairranktune_and_lenskit():
    exposure = pytest.importorskip("FairRankTune").Metrics.EXP
    ranking, item_lists = (pytest.importorskip(f"lenskit.{name}") for name in ("metrics.ranking", "data"))
    market = Market([5, 3, 1, 1], users=300)
    lists = market.lists({1: 0.5})
    result = audit(market, {"m": lists})

    columns = lists.pivot(index="rank", columns="user_id", values="item_id")
    _, per_item = exposure(columns, dict(market.items.to_numpy()), "MinMaxRatio")
    theirs = pd.Series(per_item) / np.mean(list(per_item.values()))
    ours = result.provider_exposure("m", reference="catalogue")["estimate"]
    assert ours[theirs.index].tolist() == pytest.approx(theirs.tolist())

    gini = ranking.ExposureGini(items=len(market.items), weight=ranking.LogRankWeight(offset=1))
    measured = [
        gini.compute_list_data(item_lists.ItemList(item_ids=rows["item_id"].to_numpy(), ordered=True), None)
        for _, rows in lists.groupby("user_id")
    ]
    assert result.to_frame().loc[0, "Gini of items"] == pytest.approx(gini.global_aggregate(measured), 1e-4)


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "pass"), (0.56, "inconclusive"), (0.3, "fail"), (0, "fail")]
)
def test_a_threshold(factor, verdict):
    market = Market([5, 3, 1, 1])
    checked = check(audit(market, {"m": market.lists({3: factor})}, by="gender"), at_least=0.6)
    assert (checked.verdict, checked.doubts) == (verdict, ())
    assert checked.harmed == (None if verdict == "pass" else "s3")


def test_items_with_no_provider_are_judged_too():
    market = Market([5, 3, 1, 1])
    market.items.loc[market.seller == 3, "seller"] = None
    checked = check(audit(market, {"m": market.lists({3: 0})}), at_least=0.6)
    assert (checked.verdict, checked.harmed) == ("fail", "(unknown)")
    market.items.loc[market.seller == 0, "seller"] = None
    assert blocking(check(audit(market, {"m": market.lists()}), at_least=0.6)) == {"items_without_category"}


def test_one_provider_proves_nothing():
    market = Market([1], items_each=100)
    assert blocking(check(audit(market, {"m": market.lists()}), at_least=0.6)) == {"one_category"}


@pytest.fixture(scope="module")
def thousands():
    """Three large sellers, one of 0.8%, and 12,000 small ones that have 28% together."""
    return Market([30, 25, 16.2, 0.8, *[28 / 12_000] * 12_000], users=4000, items_each=3)


@pytest.mark.parametrize(
    ("factors", "verdict", "harmed"),
    [(dict.fromkeys(range(4, 12_004), 0), "fail", "(small providers)"), ({3: 0}, "fail", "s3")],
)
def test_small_providers_fail_together_or_alone(thousands, factors, verdict, harmed):
    checked = check(audit(thousands, {"m": thousands.lists(factors)}), at_least=0.6)
    assert (checked.verdict, checked.harmed) == (verdict, harmed)


def test_small_providers_are_listed_and_a_surplus_does_not_hide_the_unshown():
    market = Market([30, 25, 17, *[28 / 1000] * 1000], users=4000, items_each=10)
    half_withheld = {seller: 2 * (seller % 2) for seller in range(3, 1003)}
    withheld = market.lists(half_withheld)
    result = audit(market, {"fair": market.lists(), "m": withheld})
    fair = check(result, "fair", at_least=0.6)
    assert fair.verdict == "pass"
    assert "small_providers" in {doubt.code for doubt in fair.doubts}
    assert blocking(check(result, at_least=0.6)) == {"providers_not_shown"}
    assert blocking(check(result, against="fair", max_drop=0.2)) == {"providers_not_shown"}
    assert (
        check(audit(market, {"m": withheld, "live": withheld}), against="live", max_drop=0.2).verdict
        == "pass"
    )


def test_items_that_the_users_have_seen_do_not_make_up_a_providers_share():
    market = Market([5, 3, 2])
    lists = market.lists()
    of_s2 = lists[lists["item_id"].isin(market.ids[market.seller == 2])].drop(columns="rank")
    data = sa.Dataset(of_s2, market.test, market.people, items=market.items)
    checked = check(sa.group_audit({"m": lists}, data, providers="seller"), at_least=0.6)
    assert "training_items_listed" in blocking(checked)


def test_a_pool_of_everyone_proves_nothing():
    market = Market([1] * 500, items_each=2)
    assert blocking(check(audit(market, {"m": market.lists()}), at_least=0.6)) == {"small_providers"}


def test_a_provider_that_is_already_low_does_not_hide_the_fall_of_another():
    market = Market([3, 3, 2, 2], users=4000)
    live = market.lists({3: 0.4})
    swapped = live.assign(rank=live["rank"].replace({9: 10, 10: 9}))
    result = audit(market, {"live": live, "same": live, "m": market.lists({2: 0.5, 3: 0.4}), "near": swapped})
    drop = check(result, against="live", max_drop=0.1)
    assert (drop.verdict, drop.harmed) == ("fail", "s2")
    assert drop.value.lower < 1 - 0.5 / 0.78 + 0.05
    assert check(result, "same", against="live", max_drop=0).verdict == "pass"
    assert check(result, "near", against="live", max_drop=0.03).verdict == "pass"


def test_a_baseline(tmp_path):
    market = Market([5, 3, 2])
    path = save_baseline(tmp_path / "baseline.json", audit(market, {"m": market.lists()}))
    verdicts = [
        check(audit(market, {"m": market.lists({2: factor})}), baseline=path, max_drop=0.15).verdict
        for factor in (1, 0.5)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_baselines_lowest_provider_does_not_hide_the_fall_of_another(tmp_path):
    market = Market([3, 3, 2, 1.92, 0.08], users=6000)
    path = save_baseline(tmp_path / "baseline.json", audit(market, {"m": market.lists({3: 0.3})}))

    def checked(factors):
        result = audit(market, {"m": market.lists({3: 0.3} | factors)})
        drop = check(result, baseline=path, max_drop=0.2)
        return drop.verdict, drop.harmed

    assert checked({}) == ("pass", None)
    assert checked({2: 0.5}) == ("fail", "s2")
    # That leaves it 0.126 / 0.792 of the attention, which is 0.795 of its due: too near the limit to tell.
    assert checked({2: 0.63}) == ("inconclusive", "s2")
    assert checked({4: 0.4}) == ("fail", "s4")


def test_a_provider_cannot_slip_from_a_baseline_by_a_new_name_or_with_its_test_rows(tmp_path):
    market = Market([5, 3, 1, 1], users=3000)
    path = save_baseline(tmp_path / "baseline.json", audit(market, {"m": market.lists({2: 0.5})}))

    def checked(factor):
        drop = check(audit(market, {"m": market.lists({2: 0.5, 3: factor})}), baseline=path, max_drop=0.2)
        return drop.verdict, blocking(drop)

    market.items["seller"] = market.items["seller"].replace("s3", "renamed")
    assert [checked(1), checked(0.5)] == [("pass", set()), ("inconclusive", {"out_of_reach"})]
    market.items["seller"] = market.items["seller"].replace("renamed", "s3")
    market.test = market.test[market.test["item_id"].isin(market.ids[market.seller < 3])]
    assert checked(0) == ("inconclusive", {"providers_not_shown"})
    market.items = market.items[market.seller < 3]
    assert checked(0) == ("pass", set())


@pytest.mark.parametrize("trace", ["training rows", "live lists", "none"])
def test_a_provider_that_leaves_the_items_and_the_test_rows_is_mentioned(trace):
    """Taking it out of the items is how a user says that it has left, so only a strict run stops."""
    market = Market([5, 3, 2])
    models = {"m": market.lists({2: 0}), "live": market.lists({2: int(trace == "live lists")})}
    gone = market.ids[market.seller == 2]
    train = market.rows(market.drawn(market.demand, 5)).drop(columns="rank")
    # No training row is on a list or among the test rows, as each is of an older edition.
    train["item_id"] = "old " + train["item_id"]
    if trace != "training rows":
        train = train[~train["item_id"].str.removeprefix("old ").isin(gone)]
    items = market.items[market.seller < 2]
    items = pd.concat([items, items.assign(item_id="old " + items["item_id"])])
    data = sa.Dataset(train, market.test[~market.test["item_id"].isin(gone)], market.people, items=items)
    result = sa.group_audit(models, data, providers="seller")
    expected = (
        ("pass", [], "pass") if trace == "none" else ("pass", ["items_without_category"], "inconclusive")
    )
    for limit in ({"at_least": 0.6}, {"against": "live", "max_drop": 0.3}):
        rule = Rule("provider_exposure", model="m", **limit)
        [usual], [strict] = rule.evaluate(result), rule.evaluate(result, strict=True)
        codes = [doubt.code for doubt in usual.doubts if doubt.model == "m"]
        assert (usual.verdict, codes, strict.verdict) == expected


def test_a_provider_with_half_of_the_market_is_not_its_own_peer():
    """Its share goes from 1/2 to 1/3, and so it gets half as much for its merit as the others do."""
    market = Market([2, 1, 1], users=4000)
    train = pd.DataFrame({"user_id": -1, "item_id": market.ids})
    people = pd.concat([market.people, pd.DataFrame({"user_id": [-1], "gender": "F"})])
    data = sa.Dataset(train, market.test, people, items=market.items)
    result = sa.group_audit({"live": market.lists(), "m": market.lists({0: 0.5})}, data, providers="seller")
    row = result.provider_exposure("m", reference="peers").loc["s0"]
    assert row["attention"] / row["deserved"] == pytest.approx(2 / 3, abs=0.04)
    assert row["lower"] < row["estimate"] == pytest.approx(0.5, abs=0.04)
    drop = check(result, reference="peers", against="live", max_drop=0.4)
    assert (drop.verdict, drop.value.estimate) == ("fail", pytest.approx(0.5, abs=0.05))

    lists = pd.concat([market.lists({0: 0.5}), market.lists().eval("rank = rank + 10")])
    rules = [Rule("provider_exposure", at_least=0.7, reference="peers")]
    mended = sa.repair(lists.drop_duplicates(["user_id", "item_id"]), data, rules=rules, providers="seller")
    assert 0.7 < mended.checks[0].value.lower < 0.8


def test_the_interval_widens_where_those_who_want_a_provider_are_not_shown_it(by_hand):
    """Two shares of a half, from opposite users: the log of their ratio has a standard error of 2 / √n."""
    users, wants = 10_000, np.resize([1.0, 0.0], 10_000)
    shown, wanted = (
        Portions(sparse.csr_array(np.column_stack([side, 1 - side])), np.ones(users))
        for side in (1 - wants, wants)
    )
    providers = sa.group_audit(*by_hand, providers="seller").outcomes.background.providers
    providers = replace(providers, catalogue_shares=np.array([0.5, 0.5]))
    ratios = ProviderRatios(providers, Grouping.of_everyone(users), shown, wanted, 0.01)
    assert -np.log(ratios.value().lower) == pytest.approx(1.96 * 2 / np.sqrt(users), rel=0.02)


def test_what_is_missing_is_named(by_hand):
    models, data = by_hand
    with pytest.raises(InputError, match="providers="):
        sa.group_audit(models, data)
    with pytest.raises(InputError, match="providers is 'studio'"):
        sa.group_audit(models, data, providers="studio")
    with pytest.raises(InputError, match="providers="):
        check(sa.group_audit(models, data, by="gender"), at_least=0.6)
    result = sa.group_audit(models, data, providers="seller")
    with pytest.raises(InputError, match="by="):
        sa.assert_group_ratio(result, "m", at_least=0.8)
    with pytest.raises(InputError, match="'parity'"):
        check(result, at_least=0.6, reference="parity")


def test_the_command_gates_and_reports(cli, tmp_path):
    market = Market([5, 3, 2], users=600)
    lists = pd.concat([market.lists().assign(model="live"), market.lists({2: 0.2}).assign(model="new")])
    flags = []
    for name, table in {"test": market.test, "users": market.people, "items": market.items}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        flags += [f"--{name}", tmp_path / f"{name}.csv"]
    lists.to_csv(tmp_path / "lists.csv", index=False)
    command = ["groups", tmp_path / "lists.csv", *flags, "--out", tmp_path / "out", "--providers", "seller"]

    assert cli(*command, "--provider-reference", "catalogue")[0] == 2
    assert cli(*command, "--against", "live", "--max-drop", 0.2, "--measure", "provider_exposure")[0] == 1
    assert cli(*command, "--model", "live", "--min-provider-exposure", 0.8, "--by", "gender")[0] == 0
    assert cli(*command, "--min-provider-exposure", 0.8, "--provider-reference", "catalogue")[0] == 1
    stored = json.loads((tmp_path / "out/results.json").read_text())
    [record] = (
        one for one in stored["providers"] if (one["model"], one["reference"]) == ("new", "catalogue")
    )
    assert next(iter(record["lowest"])) == "s2"
    assert record["lowest"]["s2"]["deserved"] == pytest.approx(1 / 3)
    assert cli("report", tmp_path / "out", "--out", tmp_path / "again")[0] != 2
    assert 'id="providers"' in (tmp_path / "again/index.html").read_text()
