"""An option of an audit or a rule does in a policy file what it does in Python."""

from pathlib import Path

import pandas as pd
import pytest

import sirea_audit as sa
from tests.policy.texts import AUDIT, DATA, EXPOSURE, FAIR, RATIO, UNFAIR, models


def width(check):
    return check["value"]["upper"] - check["value"]["lower"]


def test_a_population_narrows_only_the_childs_own_rules(run):
    checks = run(UNFAIR + 'population = "all"\n' + RATIO, parent=RATIO)[2]
    inherited, own = (check for check in checks if check["model"] == "candidate")
    assert (width(inherited) > 0.05, width(own)) == (True, pytest.approx(0, abs=1e-9))


def test_an_exemption_lets_a_lawful_difference_through_unless_the_rule_is_inherited(run):
    """Women get three times men's share of horror, and half of their drama."""
    rule = EXPOSURE.replace("0.7", "0.4") + 'model = "candidate"\n'
    exempt = 'exempt = [{ category = "horror", group = "M", reason = "law" }]\n'
    assert (run(UNFAIR + rule)[0], run(UNFAIR + rule + exempt)[0]) == (1, 0)
    assert run(UNFAIR + rule + exempt, parent=rule)[0] == 2


@pytest.mark.parametrize(("attention", "exposure"), [("flat", 1.0), ("rank", 0.6309)])
def test_attention(run, attention, exposure):
    """Everyone gets both items, and women in the other order: the second rank weighs 1 / log₂ 3."""
    users = pd.read_csv("users.csv")
    lists = users.merge(pd.DataFrame({"item_id": ["hit", "miss"]}), how="cross")
    lists["rank"] = 1 + ((lists["item_id"] == "hit") == (lists["gender"] == "F"))
    lists[["user_id", "item_id", "rank"]].to_csv("same.csv", index=False)
    [check] = run(FAIR + f'attention = "{attention}"\n' + EXPOSURE + 'model = "candidate"\n')[2]
    assert check["value"]["estimate"] == pytest.approx(exposure, abs=1e-4)


def test_a_weighted_log_with_its_own_attributes_is_monitored_by_day(run):
    users = pd.read_csv("users.csv")
    log = users.merge(pd.DataFrame({"day": range(1, 7)}), how="cross").assign(item_id="hit", shown=10)
    log["clicked"] = 0.4 - 0.3 * ((log["gender"] == "F") & (log["day"] > 4))
    log["timestamp"] = "2027-01-0" + log.pop("day").astype(str)
    log.to_csv("days.csv", index=False)
    text = '[data]\nlog = "days.csv"\n[audit]\nby = "gender"\nweight = "shown"\nperiod = "day"\n'
    code, printed, checks = run(text + RATIO.replace("ratio", "drift"))
    assert code == 1, printed
    assert checks[0]["since"] == "2027-01-05"
    code, printed, _ = run(text + RATIO)
    assert (code, '"drift"' in printed) == (2, True)


def test_the_options_of_files_reach_saved_lists(run):
    for name in ("test", "users", "same"):
        pd.read_csv(f"{name}.csv").rename(columns={"user_id": "Who"}).to_csv(f"{name}.csv", index=False)
    data = DATA + 'columns = { user_id = "Who" }\n'
    assert run(data + '[models]\ncandidate = { path = "same.csv", order = "rank" }\n' + AUDIT + RATIO)[0] == 0


def test_a_server_is_made_by_from_http(run, monkeypatch):
    asked = []

    def from_http(**arguments):
        asked.append(arguments)
        return sa.load_lists("unfair.csv", sa.Dataset.from_files(test="test.csv", users="users.csv"))["model"]

    monkeypatch.setattr("sirea_audit.policy.models.from_http", from_http)
    server = 'served = { url = "http://127.0.0.1:1", protocol = "mlflow", lists = true, verify = "ca.pem" }\n'
    assert run(DATA + models("same") + server + AUDIT + RATIO)[0] == 1
    assert asked == [
        {
            "url": "http://127.0.0.1:1",
            "protocol": "mlflow",
            "lists": True,
            "verify": Path("ca.pem").absolute(),
        }
    ]


def test_a_baseline_is_saved_and_then_compared_with(run):
    assert run(FAIR + RATIO, "--save-baseline", "baseline.json")[0] == 0
    rule = '[[rule]]\nmeasure = "ratio"\nmodel = "candidate"\nbaseline = "baseline.json"\nmax_drop = 0.1\n'
    assert (run(FAIR + rule)[0], run(UNFAIR + rule)[0]) == (0, 1)


def test_groups_that_are_known_from_a_survey(run, cli):
    users = pd.read_csv("users.csv")
    users["p_f"] = 0.4 + 0.2 * (users["plan"] == "a")
    users["p_m"] = 1 - users["p_f"]
    users.loc[1000:, "gender"] = None
    users.to_csv("users.csv", index=False)
    by = '[audit.by]\nattribute = "gender"\nprobabilities = { F = "p_f", M = "p_m" }\nrandom_sample = true\n'
    code, _, [check] = run(DATA + models("unfair") + by + RATIO + 'model = "candidate"\n')
    assert (code, check["value"]["estimate"]) == (1, pytest.approx(0.4 / 0.8, abs=0.02))
    assert cli("suggest", "release.fairness.toml", "--live=live", "--out=fitted.fairness.toml")[0] == 0
    assert cli("run", "fitted.fairness.toml", "--out=out")[0] == 1
