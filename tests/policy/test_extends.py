"""A child can add rules and tighten them, and loosen one only by a waiver."""

from pathlib import Path

import pytest

from sirea_audit.policy.loading import Policy
from tests.policy.texts import (
    AUDIT,
    DATA,
    EXPOSURE,
    FAIR,
    LOG,
    RATIO,
    REGRESSION,
    UNFAIR,
    WAIVER,
    models,
    verdicts,
)


@pytest.mark.parametrize(
    ("parent", "child", "key"),
    [
        (RATIO, RATIO.replace("0.8", "0.6"), "at_least"),
        (RATIO, RATIO.replace("0.8", "0.6").replace("ratio", "group ratio"), "at_least"),
        (REGRESSION, REGRESSION.replace("0.05", "0.4"), "max_drop"),
        (RATIO, RATIO + 'accept = ["small_groups"]\n', "accept"),
        (RATIO, RATIO + 'by = "gender"\n', "by"),
        (RATIO, RATIO + "allow_invariant = true\n", "allow_invariant"),
        (EXPOSURE, EXPOSURE + 'only = ["drama"]\n', "only"),
        (EXPOSURE, EXPOSURE + "min_share = 0.9\n", "min_share"),
        (EXPOSURE, EXPOSURE + 'only = ["drama"]\n' + WAIVER, "only"),
        ('[audit]\nmetric = "ndcg@10"\n' + RATIO, 'metric = "ndcg@1"\n', "metric"),
        ("[audit]\nmin_group_size = 50\n" + RATIO, "min_group_size = 2\n", "min_group_size"),
        ('[audit]\nby = ["gender", "plan"]\n' + RATIO, "", "by"),
        ('[models]\nlive = "same.csv"\n' + REGRESSION, "", "live"),
        ('[data]\ntest = "live.csv"\n' + RATIO, "", "test"),
    ],
)
def test_what_looks_like_an_override_is_refused(run, parent, child, key):
    code, printed, _ = run(UNFAIR + child, parent=parent)
    assert (code, key in printed, "company.fairness.toml" in printed) == (2, True, True)


def test_a_child_cannot_read_its_parents_files_another_way(run):
    child = '[data]\nmissing_values = ["F"]\n' + models("unfair")
    assert run(child, parent=DATA + AUDIT + RATIO)[0] == 2


@pytest.mark.parametrize(
    "child",
    [
        "",
        RATIO + 'model = "live"\n',
        RATIO.replace("0.8", "0.9") + 'accept = ["small_groups"]\n',
        REGRESSION.replace('"live"', '"candidate"') + 'model = "live"\n',
        RATIO + 'model = "live"\n' + WAIVER,
        EXPOSURE + WAIVER,
    ],
)
def test_an_inherited_rule_still_stops_the_model(run, child):
    code, _, checks = run(UNFAIR + child, parent=RATIO)
    inherited = [check for check in checks if "::company" in check["test"] and check["role"] == "gate"]
    assert (code, ("candidate", "fail") in verdicts(inherited)) == (1, True)


def test_a_rule_that_names_the_candidate_as_its_reference_is_refused(run):
    assert run(UNFAIR + REGRESSION.replace('"live"', '"candidate"'), parent=RATIO)[0] == 2


def test_a_childs_standard_of_evidence_is_for_its_own_rules(run):
    """Three users are a group of their own, which is too small to judge at the default size of 20."""
    users = Path("users.csv")
    users.write_text(users.read_text().replace(",F,", ",X,", 3))
    checks = run(FAIR + 'min_group_size = 2\nmetric = "mrr@1"\n' + RATIO, parent=RATIO)[2]
    inherited, own = (check for check in checks if check["model"] == "candidate")
    assert ("ndcg@10" in inherited["name"], "mrr@1" in own["name"]) == (True, True)
    assert "small_groups" in [doubt["code"] for doubt in inherited["doubts"]]
    assert "small_groups" not in [doubt["code"] for doubt in own["doubts"]]


def test_the_candidate_cannot_be_its_own_reference(run):
    assert run(DATA + models("unfair").replace("live.csv", "unfair.csv") + AUDIT, parent=REGRESSION)[0] == 2


def test_a_child_stays_strict(run):
    lenient = RATIO.replace("0.8", "0.4")
    assert run("strict = false\n" + FAIR, parent="strict = true\n" + lenient)[0] == 3


def test_a_child_may_add_and_tighten(run):
    child = DATA + models("same") + '[audit]\nby = ["gender", "plan"]\nmin_group_size = 50\n'
    parent = '[audit]\nby = "gender"\nmin_group_size = 30\n' + RATIO
    code, _, checks = run(child + RATIO.replace("0.8", "0.85") + REGRESSION, parent=parent)
    assert (code, [check["threshold"] for check in checks]) == (0, [0.8, 0.85, 0.05])


@pytest.mark.parametrize("restated", [RATIO, RATIO + 'model = "candidate"\n', RATIO.replace("0.8", "0.6")])
def test_a_waiver_loosens_and_the_parents_limit_stands(run, restated):
    code, _, checks = run(UNFAIR + restated + WAIVER, parent=RATIO)
    [check] = [check for check in checks if check["model"] == "candidate"]
    assert (code, check["verdict"], check["waived"], check["threshold"]) == (0, "fail", True, 0.8)
    assert run(UNFAIR + restated + WAIVER.replace("2999", "2001"), parent=RATIO)[0] == 1


def test_a_waiver_for_one_arm_of_a_log(run):
    assert run(LOG + RATIO + 'model = "treatment"\n' + WAIVER, parent=RATIO)[0] == 0
    assert run(LOG + RATIO + 'model = "control"\n' + WAIVER, parent=RATIO)[0] == 1


def test_a_grandparent_binds(run):
    Path("group.fairness.toml").write_text(RATIO)
    assert run(UNFAIR, parent='extends = "group.fairness.toml"\n')[0] == 1


@pytest.mark.parametrize("target", ["release", "company", "absent"])
def test_a_circle_or_a_missing_parent_is_an_error(run, target):
    code, printed, _ = run(FAIR + RATIO, parent=f'extends = "{target}.fairness.toml"\n')
    assert (code, f"{target}.fairness.toml" in printed) == (2, True)


def test_a_childs_attention_does_not_reach_an_inherited_flip_whichever_runs_first(folder):
    flip = '[[rule]]\nflip = "gender"\ntask = { name = "topn", k = 1 }\nmeasure = "ability"\nat_least = 0.9\n'
    Path("alike.py").write_text('def model(pairs):\n    return 1.0 * (pairs["item_id"] == "hit")\n')
    Path("company.fairness.toml").write_text(DATA + '[models]\nm = "alike:model"\n' + flip)
    child = 'extends = "company.fairness.toml"\n[audit]\nattention = "flat"\n' + flip.replace("0.9", "0.95")
    policy = Policy.load("release.fairness.toml", text=child)
    inherited, own = policy.rules
    assert [policy.result(rule).outcomes.attention for rule in (own, inherited)] == ["flat", "rank"]
