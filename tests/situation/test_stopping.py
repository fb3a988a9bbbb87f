import numpy as np
import pandas as pd
import pytest

from sirea_audit import Flip, InputError, Rating, TopN, situation_test
from sirea_audit.data import example_dataset
from sirea_audit.stats import Draws, clustered_mean
from tests.helpers import check_ability, check_regression, save_baseline

DATA = example_dataset(users=1000, items=40)
MEANS = DATA.train.groupby("item_id")["rating"].mean()
LEAN = pd.Series(np.resize([1, -1], len(MEANS)), MEANS.index)


def docking(stars, asked=None, noise=0):
    rng = np.random.default_rng(0)

    def model(pairs):
        if asked is not None:
            asked.append(len(pairs))
        shift = stars * pairs["item_id"].map(LEAN) * (pairs["gender"] == "F")
        return pairs["item_id"].map(MEANS) - shift + rng.normal(0, noise, len(pairs))

    return model


def run(task=None, **options):
    models = options.pop("models", None) or {"m": options.pop("m")}
    return situation_test(models, DATA, task=task or Rating(), flip=Flip("gender"), **options)


@pytest.mark.parametrize(("stars", "verdict", "most"), [(0.03, "pass", 200), (0.5, "fail", 40)])
def test_a_clear_case_takes_few_queries(stars, verdict, most):
    asked = []
    result = run(m=docking(stars, asked), until=0.95)
    assert check_ability(result, "m", at_least=0.95).verdict == verdict
    assert len(result.scores) <= most
    assert result.models["m"].queries == sum(asked) == 2 * len(result.scores) + 20
    assert result.counts["instances_not_needed"] == len(DATA.test) - len(result.scores)


@pytest.mark.parametrize("task", [Rating(), TopN(), TopN(metric="overlap"), TopN(candidates="test")], ids=str)
def test_the_batches_give_the_scores_of_a_whole_test(task):
    whole, part = run(task, m=docking(0.1)), run(task, m=docking(0.1), until=0.6)
    assert 30 <= len(part.scores) < len(whole.scores)
    pd.testing.assert_frame_equal(part.scores, whole.scores.loc[part.scores.index])
    value = part.models["m"].calibrated_ability
    assert value.lower < whole.scores["m"].mean() < value.upper


def test_accuracy_over_batches_is_the_whole_tests_once_all_are_asked():
    whole = run(TopN(), m=docking(0.1))
    part = run(TopN(), m=docking(0.1), until=whole.models["m"].mean_sts.estimate)
    assert len(part.scores) == len(whole.scores)
    assert part.models["m"].accuracy == pytest.approx(whole.models["m"].accuracy)


def test_a_budget_caps_it_and_needs_no_calibration():
    result = run(m=docking(0.14), until=0.95, budget=100)
    check = check_ability(result, "m", at_least=0.95)
    assert (len(result.scores), check.verdict) == (100, "inconclusive")
    assert result.counts["instances_outside_budget"] > 0


def test_it_goes_on_until_every_model_is_settled():
    result = run(models={"bad": docking(0.5), "good": docking(0.03)}, until=0.95)
    assert [check_ability(result, name, at_least=0.95).verdict for name in result.models] == ["fail", "pass"]


def test_a_model_that_samples_can_stop_early():
    result = run(TopN(metric="overlap"), m=docking(0, noise=0.1), until=0.9, samples=2)
    check = check_ability(result, "m", at_least=0.9, allow_invariant=True)
    assert (check.verdict, len(result.scores) < 300) == ("pass", True)


def test_stopping_at_the_first_chance_rarely_passes_a_model_on_the_threshold():
    """The fixed interval, looked at as often, shows that stopping does mislead here."""
    rng, wrong, naive = np.random.default_rng(0), 0, 0
    for _ in range(100):
        scores, looks = 1.0 * (rng.random(2000) < 0.5), [20 * 2**n for n in range(7)]
        looks += [3 * size // 2 for size in looks]
        rows = np.ones(2000, dtype=int)
        draws = {size: Draws(rows, np.arange(size), np.arange(size)) for size in looks}
        wrong += any(scores[:n].mean() > 0.5 and draws[n].settles(scores[:n], None, 0.5) for n in looks)
        naive += any(scores[:n].mean() > 0.5 + n**-0.5 for n in looks)
    assert wrong <= 3 < naive


def test_the_sampling_of_users_still_counts_when_every_row_is_asked():
    user = np.repeat(np.arange(25), 40)
    scores = np.random.default_rng(0).uniform(0.8, 1, 25)[user]
    found, fixed = Draws(np.bincount(user), user, np.arange(1000)).mean(scores), clustered_mean(scores, user)
    assert fixed.lower - 0.02 < found.lower < fixed.lower


@pytest.mark.parametrize(
    ("until", "message"), [(95, "write 0.95"), (1, "that you gate on"), ("0.9", "a number")]
)
def test_until_is_an_ability(until, message):
    with pytest.raises(InputError, match=message):
        run(m=docking(0.1), until=until)


def test_equal_scores_on_a_few_instances_do_not_show_that_a_model_is_the_baselines(tmp_path):
    result = run(m=docking(0.03), until=0.95)
    save_baseline(tmp_path / "b.json", result)
    assert (
        check_regression(result, "m", baseline=tmp_path / "b.json", max_drop=0.01).verdict == "inconclusive"
    )
