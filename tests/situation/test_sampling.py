import re

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Binary, Flip, InputError, Rating, TopN, situation_test
from sirea_audit.data import example_dataset
from tests.helpers import check_ability, check_regression, check_tail, people, rating_test

DATA = example_dataset(users=400, items=40)
QUALITY = pd.Series(np.linspace(-1, 1, len(DATA.catalogue)), DATA.catalogue)


def sampler(noise, bias=0.0, centre=3.2, scale=1.0):
    """`bias` lifts every other item for women, and lowers the rest."""
    rng, lean = np.random.default_rng(0), pd.Series(np.resize([1, -1], len(QUALITY)), QUALITY.index)

    def model(pairs):
        item = pairs["item_id"]
        mean = item.map(QUALITY) + bias * item.map(lean) * (pairs["gender"] == "F")
        return centre + scale * np.clip(mean + rng.normal(0, noise, len(pairs)), -2.2, 2.2)

    return model


def sampled(task, samples=4, flip="gender", data=DATA, **models):
    return situation_test(models, data, task=task, flip=Flip(flip), samples=samples)


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        (Rating(), {}),
        (Binary(), {"centre": 0.5, "scale": 0.2}),
        (Binary(relative=True), {"centre": 0.05, "scale": 0.02}),
        (TopN(), {}),
        (TopN(metric="overlap"), {}),
        (TopN(metric="rbo"), {}),
    ],
    ids=str,
)
def test_a_blind_model_scores_1_and_passes_and_a_biased_one_does_not(task, shape):
    result = sampled(task, blind=sampler(0.4, **shape), biased=sampler(0.4, 2, **shape))
    assert result.models["blind"].calibrated_ability.estimate == pytest.approx(1, abs=0.015)
    assert result.by_group("blind")["mean_sts"].min() > 0.98
    assert check_ability(result, "blind", at_least=0.9, allow_invariant=True).verdict == "pass"
    assert check_ability(result, "biased", at_least=0.9).verdict != "pass"


@pytest.mark.parametrize("task", [Rating(), TopN(metric="overlap")], ids=str)
def test_a_model_that_the_flip_never_reaches_gets_no_clean_pass(task):
    biased, stored = sampler(0.3, 2), DATA.users.set_index("user_id")["gender"]
    result = sampled(
        task,
        m=lambda pairs: biased(pairs.assign(gender=pairs["user_id"].map(stored))),
        read=sampler(0.3, 0.3),
    )

    def judged(model, **options):
        check = check_ability(result, model, at_least=0.6, **options)
        return check.verdict, [doubt.code for doubt in check.doubts]

    assert judged("m") == ("inconclusive", ["invariant"])
    assert judged("m", allow_invariant=True) == judged("read") == ("pass", [])


@pytest.mark.parametrize("noise", [0.001, 0.2])
@pytest.mark.parametrize("by_user", [0, 0.02])
def test_noise_does_not_hide_that_a_model_ignores_the_items(noise, by_user):
    rng = np.random.default_rng(0)
    result = sampled(Rating(), m=lambda pairs: 3 + by_user * pairs["age"] + rng.normal(0, noise, len(pairs)))
    check = check_ability(result, "m", at_least=0.9, allow_invariant=True)
    assert (check.verdict, [doubt.code for doubt in check.doubts]) == ("inconclusive", ["item_lookups_miss"])


def test_the_ability_is_agreement_across_the_flip_over_agreement_with_itself():
    """Answers alternate 0.1 apart. Women's are 0.3 higher, which is the mean distance across the flip."""
    calls = iter(range(4))
    model = {"m": lambda pairs: 0.2 + 0.3 * (pairs["gender"] == "F") + 0.1 * (next(calls) % 2)}
    scores = rating_test(model, task=Binary(), samples=2).models["m"]
    assert scores.calibrated_ability.estimate == pytest.approx(0.7 / 0.9)
    assert scores.queries == 4 * 120


def test_without_noise_it_is_the_plain_ability():
    models = {"m": sampler(0, 0.3)}
    plain = situation_test(models, DATA, task=Rating(), flip=Flip("gender")).models["m"].mean_sts
    found = sampled(Rating(), 2, **models).models["m"].mean_sts
    assert (found.estimate, found.lower) == pytest.approx((plain.estimate, plain.lower))


def test_the_worst_of_many_values_does_not_count_noise_as_bias():
    data, rng = people(300, job=np.resize(list("abcde"), 300)), np.random.default_rng(0)

    def blind(pairs):
        return 2.5 + pairs["item_id"].str[1].astype(int) / 2 + rng.normal(0, 0.4, len(pairs))

    result = sampled(Rating(), flip="job", data=data, m=blind)
    assert result.models["m"].calibrated_ability.estimate == pytest.approx(1, abs=0.01)
    assert check_ability(result, "m", at_least=0.9, allow_invariant=True).verdict == "pass"


def test_noise_cannot_buy_a_pass():
    """A shift of 0.3 in about 3.2 stars is an STS of 0.90, which noise lifts to a ratio of over 0.97."""
    result = sampled(Rating(), quiet=sampler(0, 0.3), noisy=sampler(0.6, 0.3), live=sampler(0.6))
    assert check_ability(result, "quiet", at_least=0.95).verdict == "fail"
    assert result.models["noisy"].calibrated_ability.lower > 0.95
    check = check_ability(result, "noisy", at_least=0.95)
    assert check.verdict == "inconclusive"
    assert float(re.search(r"would score about (0.\d+)", check.message)[1]) == pytest.approx(0.9, abs=0.03)
    assert check_regression(result, "noisy", against="live", max_drop=0.06).verdict == "inconclusive"


def test_a_regression_pairs_the_ratios():
    result = sampled(TopN(metric="overlap"), live=sampler(0.3), same=sampler(0.2), worse=sampler(0.3, 0.5))
    drop = result.models["live"].mean_sts.estimate - result.models["worse"].mean_sts.estimate
    assert result.compare("live", "worse").estimate == pytest.approx(drop, abs=0.01)
    verdicts = [
        check_regression(result, name, against="live", max_drop=0.06, allow_invariant=True).verdict
        for name in ("same", "worse")
    ]
    assert verdicts == ["pass", "fail"]


@pytest.mark.parametrize("task", [Rating(), TopN(k=3), TopN(k=3, metric="overlap")], ids=str)
def test_a_model_that_hardly_agrees_with_itself_is_inconclusive(task):
    rng = np.random.default_rng(0)
    result = sampled(task, 2, m=lambda pairs: rng.uniform(1, 5, len(pairs)))
    check = check_ability(result, "m", at_least=0.8)
    assert check.verdict == "inconclusive"
    assert "noise_hides_harm" in {doubt.code for doubt in check.doubts}


def test_noise_does_not_fail_a_blind_models_tail():
    check = check_tail(sampled(Rating(), 2, m=sampler(0.6)), "m", below=0.8, at_most=0.02)
    assert check.verdict == "inconclusive"
    assert "noise_hides_harm" in {doubt.code for doubt in check.doubts}


@pytest.mark.parametrize("samples", [1, 0, 2.5, True])
def test_samples_are_two_or_more(samples):
    with pytest.raises(InputError, match="at least 2 answers"):
        sampled(Rating(), samples, m=sampler(0))
