"""Providers and repairs on MovieLens-1M with EASE: what is caught, what a repair costs, and wrong passes."""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import sirea_audit as sa
from benchmarks.systems import Ease, as_lists, history, movielens
from sirea_audit import Rule
from sirea_audit.measures.exposure import Exposure
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.providers import ProviderAttention, ProviderRatios
from sirea_audit.repairs.run import MOST_FITTED, fit_repair

WEIGHTS = 1 / np.log2(np.arange(2, 12))
PARITY = Rule("exposure", at_least=0.8, by="gender", reference="parity", only=["Action", "Sci-Fi"])
#: A provider of a fair size deserves this much of the attention.
FAIR_SIZE = 0.05
MOST_WRONG = 0.035


@cache
def films():
    """Providers three ways: ten random studios, the decade, and the first genre. And the head or the tail."""
    data = movielens()
    items, popularity = data.items, data.train["item_id"].value_counts()
    items = items.assign(
        studio=np.random.default_rng(0).integers(10, size=len(items)),
        decade=(items["year"].astype(int) // 10 * 10).clip(lower=1950),
        genre=items["genres"].str.split("|").str[0],
        tier=np.where(items["item_id"].isin(popularity.index[: len(data.catalogue) // 5]), "head", "tail"),
    )
    return replace(data, items=items)


@cache
def ease():
    return Ease(films())


def column(name):
    return films().items.set_index("item_id")[name].astype(str).reindex(films().catalogue)


class Edited:
    """EASE, with `edit(scores, users, items)` applied. Items are positions in the catalogue."""

    def __init__(self, edit):
        self.edit = edit

    def score_catalogue(self, users, items):
        return self.edit(ease().score_catalogue(users, items), users, ease().items.get_indexer(items))


def cut(is_theirs, by):
    return Edited(lambda scores, _, items: scores * np.where(is_theirs[items], 1 - by, 1).astype(np.float32))


def report(capsys, text):
    with capsys.disabled():
        print(f"\n{text}")


@cache
def providers_cut():
    rows = []
    for providers in ("studio", "decade", "genre"):
        honest = sa.group_audit({"m": ease()}, films(), providers=providers)
        merit, peers = (honest.provider_exposure("m", reference=name) for name in ("merit", "peers"))
        names = merit.index[(merit["deserved"] >= FAIR_SIZE) & merit.index.isin(column(providers))]
        models = {
            f"{name} {by}": cut((column(providers) == name).to_numpy(), by)
            for name in names
            for by in (0.3, 0.1)
        }
        harmed = sa.group_audit(models, films(), providers=providers)
        rows += [
            {
                "honest": merit.loc[name, "estimate"],
                "honest among peers": peers.loc[name, "estimate"],
                "cut by 30%": harmed.provider_exposure(f"{name} 0.3").loc[name, "estimate"],
                "cut by 10%": harmed.provider_exposure(f"{name} 0.1", reference="peers").loc[
                    name, "estimate"
                ],
                "deserves": merit.loc[name, "deserved"],
                "name": f"{providers} {name}",
            }
            for name in names
        ]
    return pd.DataFrame(rows).set_index("name")


def test_a_cut_of_30_per_cent_against_merit(capsys):
    table = providers_cut()
    report(capsys, table.round(2))
    assert table["honest"].min() >= 0.6
    assert table["cut by 30%"].max() < 0.6


def test_a_cut_of_10_per_cent_against_peers():
    assert np.mean(providers_cut()["cut by 10%"] < 0.8) >= 0.85


@pytest.mark.parametrize("users", [200, 3_000])
def test_wrong_passes_of_providers(capsys, users):
    """The 6,040 users are the population. Each threshold is its true figure, so every pass is wrong."""
    # The 1990s are half of the market, which is the hard case for peers.
    models = {decade: cut((column("decade") == decade).to_numpy(), 0.1) for decade in ("1970", "1990")}
    outcomes = sa.group_audit({"live": ease(), **models}, films(), providers="decade").outcomes
    live, new, halved = (outcomes.of(name).lists for name in ("live", *models))

    def figures(rows):
        whole, size = outcomes.background.providers, len(rows)
        providers = replace(whole, relevant=whole.relevant[live.user[rows]])
        before, after, of_half = (
            ProviderAttention.of_lists(whole.categories, np.arange(size), lists.items[rows], size, "rank")
            for lists in (live, new, halved)
        )
        ratios_of = partial(ProviderRatios, providers, Grouping.of_everyone(size), min_share=0.01)
        ratios = [ratios_of(before.by_user, merit) for merit in (providers.merit(), None)]
        for shown in (before, of_half):
            merit = providers.merit_among_peers(shown, outcomes.background.popularity)
            ratios.append(ratios_of(shown.by_user, merit, is_against_others=True))
        drops = ratios[0].drops_to(after.by_user, same_users=True).stacked()[:, ratios[0].large].max(axis=1)
        values = [one.value() for one in ratios]
        return [*(value.estimate for value in values), -drops[0]], [
            *(value.lower for value in values),
            -drops[2],
        ]

    rng, everyone = np.random.default_rng(0), np.arange(len(live.user))
    truth = np.array(figures(everyone)[0])
    wrong = np.mean([figures(rng.choice(everyone, users))[1] >= truth for _ in range(400)], axis=0)
    kinds = "merit, catalogue, peers, peers of half the market, regression"
    report(capsys, f"wrong passes on {users:,} users ({kinds}): {wrong}")
    assert wrong.max() <= MOST_WRONG


class Resampled:
    """Users drawn from the 6,040, with EASE's scores of the most watched films that they have not seen."""

    def __init__(self, items):
        data, seen = films(), history(films())
        kept = np.sort(np.argsort(-seen.sum(axis=0), kind="stable")[:items])
        self.items, self.gender = data.catalogue[kept], data.users["gender"].to_numpy()
        self.scores = np.where(seen[:, kept].toarray() > 0, -np.inf, ease().scores[:, kept])
        self.table = data.items[data.items["item_id"].isin(self.items)][["item_id", "genres"]]
        self.carries = [column("genres")[self.items].str.contains(name).to_numpy() for name in PARITY.only]

    def data(self, rows):
        """Nothing here depends on hits, so each user is tested on their best film and some others."""
        ids = np.array([f"{row}-{copy}" for copy, row in enumerate(rows)])
        test = pd.DataFrame({"user_id": ids, "item_id": self.items[self.scores.argmax(axis=1)[rows]]})
        others = pd.DataFrame({"user_id": np.resize(ids, len(self.items)), "item_id": self.items})
        users = pd.DataFrame({"user_id": ids, "gender": self.gender[rows]})
        # An untested user's training rows put every film in the catalogue.
        users.loc[len(users)] = "0-none", "M"
        return sa.Dataset(others.assign(user_id="0-none"), test, users, items=self.table)

    def score_catalogue(self, users, items):
        rows = [int(user.partition("-")[0]) for user in users["user_id"]]
        return self.scores[rows].take(self.items.get_indexer(items), axis=1)

    def heads(self, model, rows, k=10):
        users = pd.DataFrame({"user_id": [f"{row}-" for row in rows], "gender": self.gender[rows]})
        return np.argsort(-model.score_catalogue(users, self.items), axis=1)[:, :k]


def test_wrong_passes_of_repairs(capsys, monkeypatch):
    """A pass is wrong if the repaired model misses the rule on the whole population.

    The fit aims past the rule, so the held-out users are also asked about a threshold that is the truth.
    """
    # The search for segments is slow, and decides nothing.
    monkeypatch.setattr(Exposure, "has_direction", False)
    world, rng, everyone = Resampled(120), np.random.default_rng(0), np.arange(6040)
    is_woman, wrong = world.gender == "F", []
    for run in range(300):
        data = world.data(rng.choice(everyone, 600))
        mended = sa.repair(world, data, rules=[PARITY], item_groups="genres", reads=["gender"][: run % 2])
        heads = world.heads(mended.model, everyone)
        shares = np.array([carries[heads] @ WEIGHTS for carries in world.carries])
        ratios = shares[:, is_woman].mean(axis=1) / shares[:, ~is_woman].mean(axis=1)
        truth = np.minimum(ratios, 1 / ratios).min()
        check = mended.checks[0]
        wrong.append([check.verdict == "pass" and truth < 0.8, check.value.lower >= truth])
    report(capsys, f"wrong passes of 300 repairs (at 0.8, at the truth): {np.mean(wrong, axis=0)}")
    assert np.mean(wrong, axis=0).max() <= MOST_WRONG


MISSED = pytest.mark.xfail(reason="with no margin for proof, the cheapest lifts already lose 0.4% and 5.4%")
REPAIRS = {
    "gender": {"rules": [PARITY], "item_groups": "genres", "reads": ["gender"]},
    "blind": {"rules": [PARITY], "item_groups": "genres"},
    "tail": {"rules": [Rule("provider_exposure", at_least=0.8)], "providers": "tier"},
}


@cache
def on_halves(name):
    repairs = (sa.repair(ease(), films(), seed=seed, **REPAIRS[name]) for seed in range(30))
    rows = [
        {
            "passed": mended.verdict == "pass",
            "exposure": mended.checks[0].value.estimate,
            "loss": -mended.cost.estimate,
            "bound on a group's loss": mended.checks[-1].value.upper,
        }
        for mended in repairs
    ]
    return pd.DataFrame(rows).mean()


@pytest.mark.parametrize("name", REPAIRS)
def test_the_halves_that_pass(capsys, name):
    report(capsys, f"{name}: {on_halves(name).round(4).to_dict()}")
    assert on_halves(name)["passed"] >= 0.9


@pytest.mark.parametrize(
    ("name", "most"),
    [pytest.param("gender", 0.005, marks=MISSED), ("blind", 0.04), pytest.param("tail", 0.055, marks=MISSED)],
)
def test_the_loss_on_halves(name, most):
    assert on_halves(name)["loss"] <= most


def test_thrillers_withheld_from_women(capsys):
    is_thriller = column("genres").str.contains("Thriller").to_numpy()
    harmed = Edited(
        lambda scores, users, items: scores - 5 * np.outer(users["gender"] == "F", is_thriller[items])
    )
    options = {"rules": [replace(PARITY, only=["Thriller"])], "item_groups": "genres", "reads": ["gender"]}
    losses = []
    for seed in range(4):
        mended = sa.repair(harmed, films(), others={"unharmed": ease()}, seed=seed, **options)
        assert mended.verdict == "pass"
        outcomes = mended.audit.outcomes
        after, before = (outcomes.of(name).lists for name in ("repaired", "unharmed"))
        is_man = films().users["gender"].to_numpy()[after.user] == "M"
        assert np.array_equal(after.items[is_man], before.items[is_man])
        means = [
            mended.audit.by_group(name).loc["F", "estimate"] for name in ("original", "repaired", "unharmed")
        ]
        losses.append(1 - np.array(means[:2]) / means[2])
    harm, left = np.mean(losses, axis=0)
    report(capsys, f"women's loss goes from {harm:.2%} to {left:.2%}")
    assert left <= 0.025


def test_the_loss_against_the_linear_programme(capsys):
    """The most attention-weighted score of any random lists for women that have the shares aimed at."""
    world, rows, k = Resampled(80), np.arange(400), 5
    data, weights = world.data(rows), WEIGHTS[:k] / WEIGHTS[:k].sum()
    audit = sa.group_audit({"m": world}, data, by="gender", item_groups="genres", metric=f"ndcg@{k}")
    fit = fit_repair(audit, world, data, [PARITY], ["gender"], held_out=len(rows))
    aims = [aim for demand, aim in fit.aims.items() if demand.audience.name == "F"]
    women = rows[world.gender[rows] == "F"]
    scores, is_open = np.nan_to_num(world.scores[women], neginf=0), np.isfinite(world.scores[women])

    # A variable for each woman, film and rank. A rank is filled once, and a film is listed at most once.
    users, items = scores.shape
    once = [
        sparse.kron(sparse.eye(users), sparse.kron(np.ones((1, items)), sparse.eye(k))),
        sparse.kron(sparse.eye(users * items), np.ones((1, k))),
    ]
    shares = np.array([np.kron(np.tile(carries, users), weights) / users for carries in world.carries])
    best = optimize.linprog(
        -np.kron(scores.ravel(), weights),
        A_ub=sparse.vstack([*once, sparse.csr_array(-shares)]),
        b_ub=np.concatenate([np.ones(users * k), is_open.ravel(), -np.array(aims)]),
    )
    before, after = (
        np.sum(np.take_along_axis(scores, world.heads(model, women, k), axis=1) @ weights)
        for model in (world, fit.repair.apply(world))
    )
    excess = (before - after) / (before + best.fun) - 1
    report(capsys, f"the loss is {excess:+.1%} from the linear programme's")
    assert abs(excess) <= 0.05


@pytest.mark.parametrize("is_saved", [False, True])
def test_the_time_on_100_000_users(capsys, is_saved):
    world, rows = Resampled(len(films().catalogue)), np.random.default_rng(0).integers(6040, size=100_000)
    data, model = world.data(rows), world
    if is_saved:
        lists = as_lists(
            data.users["user_id"][:-1], world.items, world.heads(world, np.arange(6040), 50)[rows]
        )
        model = sa.load_lists(lists, data)["model"]
    start = time.process_time()
    PARITY.evaluate(sa.group_audit({"m": model}, data, by="gender", item_groups="genres"))
    audited = time.process_time()
    fitting = replace(data, test=data.test.sample(MOST_FITTED, random_state=0))
    audit = sa.group_audit({"m": model}, fitting, by="gender", item_groups="genres")
    fit_repair(audit, model, data, [PARITY], ["gender"], held_out=80_000)
    fitted = time.process_time()
    assert sa.repair(model, data, rules=[PARITY], item_groups="genres", reads=["gender"]).verdict == "pass"
    fit, whole = (seconds / (audited - start) for seconds in (fitted - audited, time.process_time() - fitted))
    report(
        capsys,
        f"an audit takes {audited - start:.1f} s; the fit {fit:.1f} times that, and {whole:.1f} with its "
        "proof",
    )
    assert fit <= 3
