import json
from pathlib import Path

import numpy as np
import pytest

from sirea_audit import (
    AuditFailed,
    InputError,
    Rating,
    assert_no_regression,
    score_predictions,
)
from sirea_audit.rules.baseline import Baseline
from tests.helpers import check_regression, predictions, raises_doubt, result_with, save_baseline

FORMAT_1 = Path(__file__).with_name("baseline_format_1.json")


def scores(mean, seed=0, users=2000):
    return np.random.default_rng(seed).uniform(mean - 0.04, mean + 0.04, users)


@pytest.fixture
def baseline(tmp_path):
    return save_baseline(tmp_path / "baseline.json", result_with(m=scores(0.95), other=scores(0.9)))


def test_a_baseline_is_small_and_names_no_user(baseline):
    assert baseline.stat().st_size < 1200
    assert "person" not in baseline.read_text()


def test_another_holdout_and_panel_compare_fairly(baseline):
    same = result_with(m=scores(0.95, seed=1, users=1500), awful=scores(0.2, users=1500))
    assert check_regression(same, "m", baseline=baseline, max_drop=0.005).verdict == "pass"
    with pytest.raises(AuditFailed, match=r"0\.950 .*0\.930"):
        assert_no_regression(result_with(m=scores(0.93, seed=1)), "m", baseline=baseline, max_drop=0.005)


def test_the_very_same_scores_have_not_regressed(baseline):
    assert check_regression(result_with(m=scores(0.95)), "m", baseline=baseline, max_drop=0).verdict == "pass"


def test_a_renamed_model_must_name_its_predecessor(baseline):
    result = result_with(v2=scores(0.95, seed=1))
    with pytest.raises(InputError, match="'v2'"):
        assert_no_regression(result, "v2", baseline=baseline, max_drop=0.01)
    assert check_regression(result, "v2", against="m", baseline=baseline, max_drop=0.01).verdict == "pass"


def test_other_settings_are_refused(baseline):
    result = score_predictions(predictions(m=scores(0.95)), task=Rating(scale=(1, 5)), attribute="gender")
    with pytest.raises(InputError, match=r"scale .*None .*\[1.0, 5.0\]"):
        assert_no_regression(result, "m", baseline=baseline, max_drop=0.01)


def test_a_baseline_of_few_users_settles_nothing(tmp_path):
    thin = save_baseline(tmp_path / "thin.json", result_with(m=scores(0.5, users=5)))
    with raises_doubt("too_few_users"):
        assert_no_regression(result_with(m=scores(0.95)), "m", baseline=thin, max_drop=0.01)


def test_a_partial_run_prunes_nothing(baseline):
    save_baseline(baseline, result_with(m=scores(0.8)))
    stored = {entry.model: entry.value.estimate for entry in Baseline.load(baseline).entries}
    assert stored == pytest.approx({"m": 0.8, "other": 0.9}, abs=0.002)


def edited(text, **changes):
    document = json.loads(text)
    document["entries"][0]["value"].update(changes)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "no format version"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        (lambda text: text.replace('"baseline"', '"calibration"'), "not a baseline"),
        (lambda text: text.replace('"other"', '"m"'), "twice"),
        (lambda text: edited(text, estimate=None), "damaged"),
        (lambda text: edited(text, estimate=float("nan")), "damaged"),
        (lambda text: edited(text, lower=0.99), "damaged"),
    ],
)
def test_a_damaged_baseline_is_an_error_and_is_not_overwritten(baseline, damage, message):
    text = damage(baseline.read_text())
    baseline.write_text(text)
    result = result_with(m=scores(0.95))
    with pytest.raises(InputError, match=message):
        assert_no_regression(result, "m", baseline=baseline, max_drop=0.01)
    with pytest.raises(InputError, match=message):
        save_baseline(baseline, result)
    assert baseline.read_text() == text


def test_a_missing_baseline_is_an_error(tmp_path):
    with pytest.raises(InputError, match="cannot read the baseline"):
        assert_no_regression(result_with(m=scores(0.95)), "m", baseline=tmp_path / "none.json", max_drop=0.01)


def test_format_1_opens_whole_and_still_matches_a_run():
    stored = json.loads(FORMAT_1.read_text())["entries"]
    assert [entry.to_dict() for entry in Baseline.load(FORMAT_1).entries] == stored
    check = check_regression(result_with(m=np.full(50, 0.8)), "m", baseline=FORMAT_1, max_drop=0.01)
    assert (check.verdict, check.value.estimate) == ("fail", pytest.approx(0.1))
