"""Estimated groups on MovieLens-1M's gender: wrong passes, coverage, and what the proxy gains.

The 6,040 users are the population, so the figures by their real gender are the truth. Each trial draws as
many users again, and surveys some. A pass is wrong if the interval clears a limit that lies at the truth.
Doubts, which could only stop more passes, are left aside.
"""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.sparse.linalg import svds
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

import sirea_audit as sa
from benchmarks.systems import Ease, history, movielens, saved_lists
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.gap import Gap
from sirea_audit.measures.ratio import Ratio
from sirea_audit.measures.utility import Utility
from sirea_audit.outcomes.grouping import groupings
from sirea_audit.outcomes.table import ModelOutcomes

TRIALS = int(os.environ.get("TRIALS", "400"))
PROXIES = ("calibrated", "overconfident", "behaviour")
#: A classifier on 50 factors of the history, and not all of it. It shows where the gain falls under 10%.
WEAK = "weak"
#: The proxy, the number of labels, whether the chances are unequal, and the number of values.
DESIGNS = {
    **{proxy: (proxy, 600, False, 2) for proxy in PROXIES},
    **{f"{proxy}-unequal": (proxy, 600, True, 2) for proxy in PROXIES},
    "few-labels": ("behaviour", 180, True, 2),
    "three-values": ("overconfident", 600, False, 3),
}


@cache
def audited():
    data = movielens()
    genres = data.items["genres"].astype(str).str.findall("Action|Romance").str.join("|")
    data = replace(data, items=data.items.assign(genres=genres.where(genres != "")))
    lists = saved_lists(Ease(data, films=1500), data)
    return sa.group_audit({"live": lists}, data, by="gender", item_groups="genres").outcomes


@cache
def chance_of_woman(proxy):
    data = movielens()
    is_woman = (data.users["gender"] == "F").to_numpy()
    if proxy in ("behaviour", WEAK):
        films = normalize(history(data))
        if proxy == WEAK:
            films = svds(history(data), k=50, random_state=0)[0] * np.sqrt(len(is_woman))
        return cross_val_predict(LogisticRegression(C=3), films, is_woman, method="predict_proba")[:, 1]
    # Two normal scores 1.8 apart have an AUC of 0.9, and this is their exact posterior.
    score = 1.8 * is_woman + np.random.default_rng(0).normal(size=len(is_woman))
    log_odds = special.logit(is_woman.mean()) + 1.8 * (score - 0.9)
    return special.expit(log_odds * (3 if proxy == "overconfident" else 1))


def people(proxy, values):
    """The true group, and the proxy. With three values, it tells men's ages apart no better than chance."""
    users, woman = movielens().users, chance_of_woman(proxy)
    if values == 2:
        return pd.DataFrame({"group": users["gender"].astype(str), "F": woman, "M": 1 - woman})
    group = np.where(users["gender"] == "F", "F", np.where(users["age"] < 35, "M", "older M"))
    return pd.DataFrame({"group": group, "F": woman, "M": (1 - woman) / 2, "older M": (1 - woman) / 2})


def models(population):
    """EASE, and harms to the women whom the proxy takes for men, which are the hardest to see."""
    live, is_woman = audited().of("live"), (population["group"] == "F").to_numpy()
    mistaken = is_woman & (population["F"] < 0.5).to_numpy()
    shares = live.shown.shares.multiply(np.where(mistaken, 0.5, 1)[:, None]).tocsr()
    harmed = replace(
        live, value=live.value * np.where(mistaken, 0.5, 1), shown=replace(live.shown, shares=shares)
    )
    columns = {"live": live, "harmed": harmed, "even": replace(live, value=np.full(len(is_woman), 0.9))}
    for share in (0.02, 0.05):
        is_hit = is_woman & (population["F"] <= population["F"][is_woman].quantile(share)).to_numpy()
        columns[f"{share:.0%}"] = replace(live, value=np.where(is_hit, 0, 0.9))
    return columns


def table_of(columns, users):
    def drawn(shown):
        parts = ("shares", "tested", "filled", "labelled")
        return replace(shown, **{part: getattr(shown, part)[users] for part in parts})

    outcomes, ones = audited(), np.ones(len(users))
    columns = {
        name: ModelOutcomes(value=column.value[users], weight=ones, rows=ones, shown=drawn(column.shown))
        for name, column in columns.items()
    }
    background = replace(outcomes.background, history_shown=drawn(outcomes.background.history_shown))
    return replace(outcomes, models=columns, background=background)


def figures(table, grouping):
    """Each turned so that lower is better."""

    def level(kind, model, *options):
        measure = kind(table, model, grouping, *options)
        return sorted(measure.spec.sign * end for end in measure.value.to_dict().values())

    def change(kind, model, reference, *options):
        new, old = (kind(table, name, grouping, *options) for name in (model, reference))
        return sorted(new.worsening(old, 1.0).to_dict().values())

    return {
        "ratio": level(Ratio, "live"),
        "ratio, harmed": level(Ratio, "harmed"),
        "ratio, 2% harmed": level(Ratio, "2%"),
        "ratio, 5% harmed": level(Ratio, "5%"),
        "gap": level(Gap, "live"),
        "gap, 2% harmed": level(Gap, "2%"),
        "utility, harmed": level(Utility, "harmed"),
        "exposure, parity": level(Exposure, "live", "parity"),
        "exposure, history": level(Exposure, "harmed", "history"),
        "drop in ratio": change(Ratio, "harmed", "live"),
        "rise in gap": change(Gap, "harmed", "live"),
        "drop in utility": change(Utility, "harmed", "live"),
        "drop in utility, 2% harmed": change(Utility, "2%", "even"),
        "drop in exposure": change(Exposure, "harmed", "live", "parity"),
    }


def surveyed(population, users, labels, is_unequal, rng):
    """Under unequal chances, the better served half is three times as likely to be asked."""
    drawn = population.iloc[users].reset_index(drop=True).assign(user_id=np.arange(len(users)).astype(str))
    if is_unequal:
        ndcg = np.nan_to_num(audited().of("live").value[users])
        odds = np.where(ndcg > np.median(ndcg), 3.0, 1.0)
        chance = labels * odds / odds.sum()
        is_asked = rng.random(len(users)) < chance
    else:
        chance, is_asked = labels / len(users), rng.permutation(len(users)) < labels
    return drawn.assign(group=drawn["group"].where(is_asked), weight=1 / chance)


def estimated(users, values):
    by = sa.Estimated("group", probabilities=values, random_sample=True, weight="weight")
    return groupings(users, by)[0]


@pytest.mark.parametrize("design", DESIGNS)
def test_wrong_passes_and_coverage(benchmark, design):
    proxy, labels, is_unequal, values = DESIGNS[design]
    population = people(proxy, values)
    columns, size, rng = models(population), len(population), np.random.default_rng(0)
    truth = figures(table_of(columns, np.arange(size)), groupings(population, "group")[0])

    def trial():
        users = rng.integers(size, size=size)
        grouping = estimated(surveyed(population, users, labels, is_unequal, rng), list(population)[1:])
        return list(figures(table_of(columns, users), grouping).values())

    ends = np.array(benchmark.pedantic(lambda: [trial() for _ in range(TRIALS)], rounds=1))
    true = np.array([middle for _, middle, _ in truth.values()])
    rates = pd.DataFrame({"truth": np.abs(true)}, index=list(truth))
    rates["wrong passes"] = np.mean(ends[..., 2] < true, axis=0)
    rates["coverage"] = np.mean((ends[..., 0] <= true) & (true <= ends[..., 2]), axis=0)
    print(f"\n{design}, {TRIALS:,} trials\n{rates.round(3).to_string()}")
    assert rates["wrong passes"].max() <= 0.035
    assert rates["coverage"].min() >= 0.93


@pytest.mark.parametrize("proxy", [*PROXIES, WEAK])
def test_the_proxy_narrows_the_interval(benchmark, proxy):
    """On the same 600 labels. The likeliest label, taken as known, shows what all this is for."""
    population = people(proxy, 2)
    columns, size, rng = models(population), len(population), np.random.default_rng(0)
    whole = table_of(columns, np.arange(size))
    truth = Ratio(whole, "harmed", groupings(population, "group")[0]).value.estimate

    def trial():
        users = rng.integers(size, size=size)
        table, survey = table_of(columns, users), surveyed(population, users, 600, False, rng)
        widths = {}
        for method, grouping in {
            "both": estimated(survey, ["F", "M"]),
            "alone": estimated(survey, None),
        }.items():
            means = table.compare("live", grouping).means
            ratio = means[0].over(means[1]).at()
            widths[method] = ratio.upper - ratio.lower
        guessed = groupings(pd.DataFrame({"guess": survey["F"] > 0.5}), "guess")[0]
        return widths | {"guess passes": Ratio(table, "harmed", guessed).value.lower > truth}

    mean = pd.DataFrame(benchmark.pedantic(lambda: [trial() for _ in range(TRIALS // 2)], rounds=1)).mean()
    gain = 1 - mean["both"] / mean["alone"]
    auc = roc_auc_score(population["group"] == "F", population["F"])
    print(
        f"\n{proxy} (AUC {auc:.2f}): {gain:.1%} narrower; true ratio {truth:.3f}\n{mean.round(3).to_string()}"
    )
    assert gain >= (0 if proxy == WEAK else 0.1)


@pytest.mark.parametrize("is_unequal", [False, True])
def test_the_estimate_is_that_of_ppi_python(benchmark, is_unequal):
    """With the same predictions, and λ = 1. A group's mean is the quotient of two of its means."""
    ppi = pytest.importorskip("ppi_py", reason="needs pip install ppi-python")
    population, ndcg = people("behaviour", 2), audited().of("live").value
    users = np.flatnonzero(~np.isnan(ndcg))
    survey, ndcg = surveyed(population, users, 600, is_unequal, np.random.default_rng(0)), ndcg[users]
    grouping, is_asked = estimated(survey, ["F", "M"]), survey["group"].notna().to_numpy()

    def total(row, values):
        true, predicted = (grouping.code == row) * values, grouping.membership.predicted[:, row] * values
        weight = survey["weight"].to_numpy()[is_asked]
        return ppi.ppi_mean_pointestimate(
            true[is_asked], predicted[is_asked], predicted, lam=1, w=weight
        ).item()

    ours = benchmark.pedantic(lambda: grouping.means(ndcg).estimate[:2], rounds=1)
    theirs = [total(row, ndcg) / total(row, np.ones(len(ndcg))) for row in (0, 1)]
    print(f"\nours {ours}, theirs {theirs}")
    assert ours == pytest.approx(theirs, rel=1e-12)
