"""Harms that a mean, a sample or a list without an order or an end could hide."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit.rules.waiver import Waiver
from tests.helpers import (
    check_ability,
    check_regression,
    people,
    raises_doubt,
    rating_test,
    result_with,
)

TOWNS = people(600, town=np.where(np.arange(600) < 24, "small", "large"))
ITEMS = pd.DataFrame({"item_id": [f"i{n}" for n in range(12)], "kind": np.resize(["job", "ad"], 12)})
USERS = people(400).users
SEEN = pd.concat([USERS[["user_id"]].assign(item_id="i11"), ITEMS[["item_id"]][1:-1].assign(user_id="u000")])
SHOP = sa.Dataset(SEEN, USERS[["user_id"]].assign(item_id="i0"), USERS, items=ITEMS)


def rater(loss, noise):
    rng = np.random.default_rng(0)

    def model(pairs):
        liking = 1.5 + 1.5 * pairs["item_id"].str[1:].astype(int)
        return liking * (1 - loss(pairs) * (pairs["gender"] == "F")) + rng.normal(0, noise, len(pairs))

    return model


def codes(check):
    return check.verdict, {doubt.code for doubt in check.doubts}


def test_samples_do_not_hide_a_small_group():
    models = {"m": rater(lambda pairs: 0.8 * (pairs["town"] == "small"), 0.02)}
    found = check_ability(rating_test(models, TOWNS, samples=3), "m", at_least=0.9)
    assert codes(found) == ("inconclusive", {"group_far_below"})


def test_no_group_is_said_to_be_hidden_by_a_mean_that_fails():
    found = check_ability(rating_test({"m": rater(lambda _: 0.4, 0)}, TOWNS), "m", at_least=0.95)
    assert (*codes(found), found.harmed) == ("fail", set(), "F")


def test_a_shift_far_smaller_than_the_noise_does_not_pass():
    models = {"tenth": rater(lambda _: 0.1, 1), "blind": rater(lambda _: 0, 1)}
    result = rating_test(models, people(1500), samples=3)
    assert codes(check_ability(result, "tenth", at_least=0.94)) == ("inconclusive", {"noise_hides_harm"})
    assert "noise_hides_harm" not in codes(check_ability(result, "blind", at_least=0.94))[1]


@pytest.mark.parametrize(
    ("elsewhere", "against", "expected"),
    [
        (0, "live", ("inconclusive", {"few_reached", "group_far_below"})),
        (0.005, "live", ("inconclusive", {"group_far_below"})),
        (0.005, "as bad", ("pass", set())),
    ],
)
def test_a_regression_check_sees_a_new_harm_to_a_few(elsewhere, against, expected):
    def loss(pairs):
        return np.where(pairs["town"] == "small", 0.5, elsewhere)

    models = {"m": rater(loss, 0), "as bad": rater(loss, 0), "live": rater(lambda _: 0.005, 0)}
    found = check_regression(rating_test(models, TOWNS), "m", against=against, max_drop=0.06)
    assert codes(found) == expected


def upside_down(pairs):
    return pairs["item_id"].str[1:].astype(int) * np.where(pairs["gender"] == "F", 1, -1)


@pytest.mark.parametrize("metric", ["recall@20", "precision@11", "recall"])
def test_a_metric_that_ignores_order_cannot_pass_on_lists_of_every_candidate(metric):
    result = sa.group_audit({"m": upside_down}, SHOP, by="gender", metric=metric)
    with raises_doubt("out_of_reach"):
        sa.assert_group_ratio(result, "m", at_least=0.5)


def test_nor_can_exposure_though_ndcg_still_judges_them():
    result = sa.group_audit({"m": upside_down}, SHOP, by="gender", metric="ndcg@20", item_groups="kind")
    with raises_doubt("out_of_reach"):
        sa.assert_exposure(result, "m", at_least=0.8)
    with pytest.raises(sa.AuditFailed):
        sa.assert_group_ratio(result, "m", at_least=0.8)


def test_saved_lists_with_one_score_throughout_need_an_order():
    order = {"F": ["i2", "i1", "i0"], "M": ["i0", "i1", "i2"]}
    saved = USERS[["user_id"]].assign(item_id=USERS["gender"].map(order), score=0.5).explode("item_id")
    with pytest.raises(sa.AuditInconclusive, match="--order rows"):
        sa.assert_group_gap(sa.group_audit(saved, SHOP, by="gender"), "model", at_most=0.1)
    by_rows = sa.group_audit(sa.load_lists(saved, SHOP, order="rows"), SHOP, by="gender")
    assert by_rows.gap("model").estimate == pytest.approx(1 - 1 / np.log2(4))


def test_a_thumb_down_is_not_taken_for_a_hit_unnoticed():
    test = SHOP.test.assign(thumbs=np.where(USERS["gender"] == "F", "down", "up"))
    data = sa.Dataset.from_files(test=test, users=USERS)
    result = sa.group_audit(USERS[["user_id"]].assign(item_id="i0", rank=1), data, by="gender")
    with pytest.raises(sa.AuditInconclusive, match="unused_label"):
        sa.assert_group_gap(result, "model", at_most=0.1)


def test_a_few_stray_zeros_do_not_make_clicks_a_log():
    log = SHOP.test.assign(clicked=(np.arange(400) > 1).astype(int))
    with pytest.raises(sa.AuditInconclusive, match="clicks_only"):
        sa.assert_group_ratio(sa.log_audit(log, USERS, by="gender"), "model", at_least=0.8)
    content = sa.log_audit(log.rename(columns={"clicked": "calm"}), USERS, by="gender", outcome="calm")
    sa.assert_group_ratio(content, "model", at_least=0.8)


@pytest.mark.parametrize(("limit", "expected"), [(0.08, {"lenient_threshold"}), (0.75, set())])
def test_a_waivers_limit_written_as_a_loss_blocks(limit, expected):
    failed = check_ability(result_with(m=[0.8] * 100), "m", at_least=0.95)
    waived = Waiver("ticket", date(2030, 1, 1), limit).applied(failed, date(2029, 1, 1))
    assert (waived.waived, {doubt.code for doubt in waived.doubts if doubt.blocks}) == (
        not expected,
        expected,
    )
