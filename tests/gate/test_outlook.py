"""What an inconclusive check says can be done, and that doing it works."""

from dataclasses import replace

import numpy as np
import pytest

from sirea_audit import Rule, group_audit
from tests.gate.test_groups_gate import audit, hitting, people
from tests.helpers import save_baseline
from tests.shown.worlds import World


def check(result, rule):
    return rule.evaluate(result)[0]


@pytest.mark.parametrize(("women", "leans"), [(0.43, "pass"), (0.37, "fail")])
def test_the_users_needed_prove_the_side_that_it_leans_to(women, leans):
    rule, model = Rule("ratio", at_least=0.8), hitting(F=women, M=0.5)
    outlook = check(audit(people(F=1000, M=1000), m=model), rule).outlook
    assert (outlook.leans, outlook.users, outlook.fair_can_pass) == (leans, 2000, True)
    size = round(1.2 * outlook.users_needed / 2)
    settled = check(audit(people(F=size, M=size), m=model), rule)
    assert (settled.verdict, settled.outlook) == (leans, None)
    assert outlook.options == {"pass": ("population", "threshold"), "fail": ()}[leans]


def test_where_no_fair_model_could_pass_each_option_does():
    data, model = people(F=1500, M=1500, X=40), hitting(F=0.5, M=0.5, X=0.5)
    result, rule = audit(data, m=model), Rule("ratio", at_least=0.8)
    outlook = check(result, rule).outlook
    assert (outlook.fair_can_pass, outlook.smallest_group) == (False, "X")
    assert outlook.options == ("wider_bands", "population", "threshold")
    merged = replace(data, users=data.users.replace({"gender": {"X": "F"}}))
    proven = check(result, replace(rule, at_least=outlook.proven_threshold))
    assert check(audit(merged, m=model), rule).verdict == "pass"
    assert check(audit(data, {"population": 3060}, m=model), rule).verdict == "pass"
    assert (proven.verdict, proven.doubts) == ("pass", ())


def test_a_baseline_points_to_pairing(tmp_path):
    result = audit(people(F=1000, M=1000), live=hitting(F=0.45, M=0.5), new=hitting(F=0.452, M=0.5))
    paired = Rule("ratio", model="new", against="live", max_drop=0.02)
    stored = replace(paired, baseline=save_baseline(tmp_path / "baseline.json", result))
    assert check(result, stored).outlook.options[0] == "pair"
    assert check(result, paired).verdict == "pass"


def test_small_categories_point_to_the_larger_ones():
    world = World(600, tastes=[[0.33, 0.31, 0.29, 0.07]] * 2)
    result, rule = world.audit({"m": world.lists()}), Rule("exposure", at_least=0.78, reference="parity")
    outlook = check(result, rule).outlook
    assert set(outlook.larger_categories) == {"action", "comedy", "horror"}
    assert not outlook.fair_can_pass
    assert check(result, replace(rule, only=outlook.larger_categories)).verdict == "pass"


def test_a_segment_is_of_the_checks_own_group():
    """The unlucky half of everyone is served worst of all, but only regions tell them apart."""
    data = people(F=1500, M=1500)
    data.users["region"] = np.where(np.arange(3001) % 2, "north", "south")

    def model(pairs):
        rate = np.where(pairs["region"] == "north", 0.2, 0.8) - 0.1 * (pairs["gender"] == "F")
        return (pairs["item_id"] == "a") * np.where(pairs["luck"] < rate, 1, -1)

    data.users["luck"] = np.random.default_rng(0).random(3001)
    result = group_audit({"m": model}, data, by=["gender", "region"], metric="ndcg@1")
    by_gender, by_region = (check(result, Rule("ratio", at_least=0.95, by=by)) for by in ("gender", "region"))
    assert (by_gender.harmed, by_region.harmed) == ("F", "north")
    assert by_region.slices
    assert all("region = north" in part.segment for part in by_region.slices)
    assert all("gender = F" in part.segment for part in by_gender.slices)


@pytest.mark.parametrize("factors", [{}, {"horror": 0}])
def test_every_suggested_rule_holds_with_no_doubt_about_its_limit(factors):
    world = World(300)
    lists = world.lists(**factors)
    result = world.audit({"m": lists, "live": lists})
    table = result.suggest_thresholds("m")
    assert table["today"].notna().any()
    assert not (table[["fair", "today", "max_drop"]] <= 0).any().any()
    for row in table.dropna(subset="today").itertuples():
        limit = {"at_most" if row.measure == "gap" else "at_least": row.today}
        held = check(result, Rule(row.measure, model="m", **limit))
        assert held.verdict == "pass"
        assert not {doubt.code for doubt in held.doubts} & {"lenient_threshold", "out_of_reach"}
