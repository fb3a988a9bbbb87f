"""A baseline that the last release saved, with an entry of every measure, still matches the same audits."""

from pathlib import Path

import pytest

import sirea_audit as sa
from sirea_audit.data import example_dataset, example_log

BASELINE = Path(__file__).with_name("baseline_format_1_of_every_measure.json")
DATA = example_dataset(users=300)
MEANS = DATA.train.groupby("item_id")["rating"].mean()


def changes(result, *rules):
    checks = (sa.Rule(**rule, baseline=BASELINE, max_drop=0.01).evaluate(result) for rule in rules)
    return [check.value for of_rule in checks for check in of_rule]


def each(*measures):
    return [{"measure": measure} for measure in measures]


def test_of_lists():
    result = sa.group_audit(
        {"m": lambda pairs: pairs["item_id"].map(MEANS)}, DATA, by="gender", item_groups="genres"
    )
    chosen = {"measure": "exposure", "reference": "parity", "only": ["drama", "comedy"], "min_share": 0.1}
    assert changes(result, *each("gap", "ratio", "exposure", "leakage"), chosen) == [sa.Estimate(0, 0, 0)] * 5


def test_of_a_log():
    log, users = example_log()
    items = log[["item_id", "category"]].drop_duplicates()
    result = sa.log_audit(log, users, by="gender", arm="arm", items=items, item_groups="category")
    rules = each("gap", "ratio", "exposure", "ratio_at_equal_positions", "calibration")
    assert changes(result, *rules) == [sa.Estimate(0, 0, 0)] * 10


def test_of_a_flip():
    models = {"m": lambda pairs: pairs["item_id"].map(MEANS) - 0.1 * (pairs["gender"] == "F")}
    task, flip = sa.TopN(metric="overlap"), sa.Flip("gender")
    result = sa.situation_test(models, DATA, task=task, flip=flip, item_groups="genres")
    rules = [
        rule | {"allow_invariant": True}
        for rule in [*each("ability", "exposure"), {"measure": "tail", "below": 0.8}]
    ]
    assert [change.estimate for change in changes(result, *rules)] == pytest.approx([0, 0, 0], abs=1e-7)
