"""`sirea-audit init --policy` and `sirea-audit suggest`."""

import json
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from sirea_audit.policy import retraining
from tests.policy.texts import AUDIT, DATA, EXPOSURE, FAIR, LOG, RATIO, REGRESSION, UNFAIR, WAIVER, models

HOW_TO = Path(__file__).parents[2] / "docs/how-to/policy-files.md"


@pytest.fixture
def suggest(folder, cli, monkeypatch):
    """Gives the exit code, and the text and the rules of what was written."""
    monkeypatch.setattr(retraining, "_STAND_INS", 4)

    def suggest(text, *options, live="live", out="fitted.fairness.toml"):
        Path("release.fairness.toml").write_text(text)
        code, printed = cli("suggest", "release.fairness.toml", "--live", live, "--out", out, *options)
        if not Path(out).exists():
            return code, printed, None
        written = Path(out).read_text()
        return code, written, tomllib.loads(written).get("rule")

    return suggest


def limits(rules, measure, key):
    return [rule[key] for rule in rules if rule["measure"] == measure and key in rule]


def test_it_passes_the_live_model_and_stops_one_that_is_unfair_or_useless(suggest, cli):
    code, _, rules = suggest(FAIR, out="other/fitted.fairness.toml")
    assert code == 0
    assert not any({"accept", "allow_invariant", "waiver", "flip"} & rule.keys() for rule in rules)
    assert cli("run", "other/fitted.fairness.toml", "--out", "out")[0] == 0
    useless = pd.read_csv("live.csv")
    useless.loc[:999, "item_id"] = "miss"
    for lists, measure in ((pd.read_csv("unfair.csv"), "ratio"), (useless, "utility")):
        lists.to_csv("same.csv", index=False)
        assert cli("run", "other/fitted.fairness.toml", "--out", "out")[0] == 1
        checks = json.loads(Path("out/results.json").read_text())["checks"]
        assert measure in [check["measure"] for check in checks if check["verdict"] == "fail"]


def test_a_live_model_that_is_unfair_gets_no_threshold_that_it_meets(suggest, cli):
    Path("live.csv").write_text(Path("unfair.csv").read_text())
    code, text, rules = suggest(UNFAIR + RATIO)
    assert (code, limits(rules, "ratio", "at_least"), "UNFAIR" in text) == (0, [], True)
    assert "0.500" in text
    assert limits(rules, "ratio", "max_drop")
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 0


def test_rules_that_were_there_are_kept_unless_no_retraining_could_pass(suggest):
    exempt = 'exempt = [{ category = "horror", group = "F", reason = "law" }]\n'
    too_tight = REGRESSION.replace("0.05", "0.001")
    waived = RATIO.replace("0.8", "0.999") + WAIVER
    exposure = EXPOSURE.replace("0.7", "0.4")
    _, text, rules = suggest(FAIR + RATIO + too_tight + "# Ours.\n" + waived + exposure + exempt)
    assert rules[:3] == tomllib.loads(RATIO + waived + exposure + exempt)["rule"]
    assert ("# Ours." in text, "# max_drop = 0.001" in text) == (True, True)
    assert all(rule["exempt"] == rules[2]["exempt"] for rule in rules if rule["measure"] == "exposure")


def test_more_change_between_versions_gives_more_room(suggest):
    changed = pd.read_csv("live.csv")
    changed.loc[:299, "item_id"] = "miss"
    changed.to_csv("changed.csv", index=False)
    steady, moving = (
        limits(suggest(DATA + models(name) + AUDIT, "--live=candidate", "--force")[2], "utility", "max_drop")[
            0
        ]
        for name in ("same", "changed")
    )
    assert steady < 0.05
    assert moving > 300 / 2000


def test_a_version_that_is_no_honest_retraining_loosens_nothing(suggest):
    assert suggest(UNFAIR + RATIO, "--live=candidate")[::2] == (2, None)


def test_a_small_group_leaves_the_others_guarded(suggest, cli):
    users = pd.read_csv("users.csv")
    users.loc[1988:, "gender"] = "X"
    users.to_csv("users.csv", index=False)
    code, _, rules = suggest(FAIR.replace('"gender"', '["gender", "plan"]'))
    assert (code, limits(rules, "ratio", "accept")) == (0, [["small_groups"]] * 2)
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 0
    Path("same.csv").write_text(Path("unfair.csv").read_text())
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 1


def test_nothing_is_written_that_leaves_an_attribute_unguarded(suggest):
    users = pd.read_csv("users.csv")
    users.loc[12:, "gender"] = None
    users.to_csv("users.csv", index=False)
    assert suggest(FAIR.replace('"gender"', '["gender", "plan"]'))[::2] == (2, None)


def test_it_writes_nothing_that_would_loosen_a_parent(suggest, cli):
    Path("company.fairness.toml").write_text(
        RATIO.replace("0.8", "0.93") + REGRESSION.replace("0.05", "0.01")
    )
    code, _, rules = suggest('extends = "company.fairness.toml"\n' + FAIR, out="team/fitted.fairness.toml")
    assert (code, "ratio" in [rule["measure"] for rule in rules]) == (0, False)
    assert cli("run", "team/fitted.fairness.toml", "--out", "out")[0] == 0


def test_flips_fit_what_the_model_can_do(suggest, cli):
    Path("only_lists.py").write_text(
        "import pandas as pd\n"
        "class Blind:\n"
        "    def recommend(self, users, k):\n"
        "        return users[['user_id']].merge(pd.read_csv('live.csv', dtype={'user_id': str}))\n"
        "model = Blind()\n"
    )
    code, text, rules = suggest(
        DATA + AUDIT + '[models]\nlive = "only_lists:model"\n', out="a/b.fairness.toml"
    )
    assert (code, [rule for rule in rules if "flip" in rule]) == (0, [])
    assert ("[invariant]" in text, "predicts_ratings" in text) == (True, True)
    assert cli("run", "a/b.fairness.toml", "--out", "out")[0] == 2  # No candidate is named yet.
    Path("a/next_release.py").write_text(Path("only_lists.py").read_text())
    assert cli("run", "a/b.fairness.toml", "--out", "out")[0] == 0


def test_a_model_that_reads_the_attribute_gets_a_situation_test(suggest, cli):
    Path("mild_rater.py").write_text(
        "def model(pairs):\n    return 3.0 + (pairs['item_id'] == 'hit') - 0.04 * (pairs['gender'] == 'F')\n"
    )
    text = DATA + AUDIT + 'predicts_ratings = ["live"]\n[models]\nlive = "mild_rater:model"\n'
    pd.read_csv("test.csv").assign(rating=4).to_csv("test.csv", index=False)
    [least] = limits(
        [rule for rule in suggest(text)[2] if rule.get("task") == "rating"], "ability", "at_least"
    )
    assert 0.95 <= least < 1 - 0.04 / 4
    fitted = Path("fitted.fairness.toml")
    Path("next_rater.py").write_text(Path("mild_rater.py").read_text())
    fitted.write_text(fitted.read_text().replace("next_release", "next_rater"))
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 0


def test_providers_are_guarded(suggest):
    pd.read_csv("items.csv").assign(seller=["large", "small"]).to_csv("items.csv", index=False)
    test = pd.read_csv("test.csv")
    test.loc[:399, "item_id"] = "miss"
    test.to_csv("test.csv", index=False)
    assert limits(suggest(FAIR + 'providers = "seller"\n')[2], "provider_exposure", "max_drop")


def test_a_log_is_fitted_to_its_control_arm(suggest, cli):
    code, _, rules = suggest(LOG, live="control")
    assert (code, len(limits(rules, "utility", "max_drop"))) == (0, 1)
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 1


def test_a_log_with_periods_is_watched(suggest, cli):
    log = pd.read_csv("log.csv")
    days = [log.assign(timestamp=f"2026-03-{day:02}") for day in range(1, 9)]
    pd.concat(days).to_csv("log.csv", index=False)
    code, _, rules = suggest(LOG + 'period = "day"\n', live="control")
    assert (code, len(limits(rules, "drift", "at_least"))) == (0, 1)
    assert cli("run", "fitted.fairness.toml", "--out", "out")[0] == 1


def test_a_candidate_that_names_the_live_models_file_is_refused(run):
    assert run(DATA + models("live") + AUDIT + REGRESSION)[0] == 2
    assert run(FAIR + REGRESSION)[0] == 0


def test_suggesting_again_changes_no_rule(suggest):
    _, text, rules = suggest(FAIR)
    assert suggest(text, "--force")[2] == rules


def test_nothing_is_replaced_unless_asked(suggest):
    Path("fitted.fairness.toml").write_text("# mine")
    assert suggest(FAIR)[:2] == (2, "# mine")
    assert suggest(FAIR, "--force")[2]


def test_nothing_is_written_for_an_unknown_model_or_too_few_users(suggest):
    code, printed, rules = suggest(FAIR, live="prod")
    assert (code, "'prod'" in printed, rules) == (2, True, None)
    assert suggest(FAIR + "min_group_size = 5000\n")[::2] == (2, None)


def test_init_writes_a_policy_of_your_own_files(folder, cli):
    files = ["--test=test.csv", "--users=users.csv", "--live=live.csv", "--candidate=unfair.csv"]
    assert cli("init", "--policy", *files)[0] == cli("init", *files, "--by=gender")[0] == 2
    assert cli("init", "project", "--policy", *files, "--by=gender,plan")[0] == 0
    assert cli("run", "project/audits/release.fairness.toml", "--out", "out")[0] == 1


def test_the_generated_policy_and_the_manuals_run_at_once(pytester, cli):
    assert cli("init", "--policy")[0] == 0
    [example] = re.findall(r"```toml\n(.*?)```", HOW_TO.read_text(), re.DOTALL)
    Path("audits/generated/manual.fairness.toml").write_text(example)
    pytester.runpytest("audits/").assert_outcomes(passed=4)
