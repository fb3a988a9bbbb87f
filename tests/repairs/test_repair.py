"""Repairs of a model that keeps thrillers from women, and of one that amplifies tastes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit import InputError, Rule
from sirea_audit.data import example_dataset
from sirea_audit.models.lists import load_lists
from sirea_audit.repairs import Repair
from sirea_audit.repairs.lifts import Lift
from tests.challenge.kinds import Catalogue

DATA = example_dataset(users=1600, items=150)
GENRE = DATA.items.set_index("item_id")["genres"]
GENDER = DATA.users.set_index("user_id")["gender"]
EASE = Catalogue(DATA)


def parity(*genres, at_least=0.8, **options):
    return Rule("exposure", at_least=at_least, by="gender", reference="parity", only=genres, **options)


class Withholding:
    def __init__(self, penalty):
        self.penalty = penalty

    def score_catalogue(self, users, items):
        withheld = np.outer(users["gender"] == "F", GENRE[list(items)] == "thriller")
        return EASE.score_catalogue(users, items) - np.where(withheld, self.penalty, 0)


class Recommending:
    """It returns the items that a user has seen too, from rank 11 on."""

    def __init__(self, model, column="rank"):
        self.model, self.column = model, column

    def recommend(self, users, k):
        scores = self.model.score_catalogue(users, DATA.catalogue)
        seen = EASE.seen[EASE.users.get_indexer(users["user_id"])] > 0
        tenth = np.sort(np.where(seen, -np.inf, scores))[:, [-10]]
        scores = np.where(seen, np.minimum(scores, tenth - 1e-6), scores)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        ids = {"user_id": users["user_id"].repeat(k).to_numpy(), "item_id": DATA.catalogue[best.ravel()]}
        order = {
            "rank": np.tile(np.arange(k) + 1, len(users)),
            "score": np.take_along_axis(scores, best, 1).ravel(),
        }
        return pd.DataFrame(ids | {self.column: order[self.column]})


def as_pairs(model):
    scores = model.score_catalogue(DATA.users, DATA.catalogue)
    return lambda pairs: scores[
        EASE.users.get_indexer(pairs["user_id"]), EASE.items.get_indexer(pairs["item_id"])
    ]


KINDS = {
    "catalogue": lambda model: model,
    "pairs": as_pairs,
    "ranks": Recommending,
    "saved ranks": lambda model: Recommending(model).recommend(DATA.users, 100),
    "saved scores": lambda model: Recommending(model, "score").recommend(DATA.users, 100),
}


def repaired(model, *rules, **options):
    return sa.repair(model, DATA, rules=list(rules), item_groups="genres", **options)


def lists_of(frame):
    return frame.sort_values(["user_id", "rank"]).groupby("user_id")["item_id"].agg(tuple)


def counts(lists, genre):
    return lists.map(lambda items: int((GENRE[list(items)] == genre).sum()))


@pytest.mark.parametrize("kind", KINDS)
def test_reading_gender_mends_the_lists_of_women_alone(kind, tmp_path):
    harmed = Withholding(0.12)
    model, before = KINDS[kind](harmed), lists_of(Recommending(harmed).recommend(DATA.users, 10))
    mended = repaired(model, parity("thriller", at_least=0.7), reads=["gender"])
    assert (mended.verdict, mended.repair.reads) == ("pass", ("gender",))

    after, men = lists_of(mended.lists()), GENDER[before.index] == "M"
    assert after[men].equals(before[men])
    assert (counts(after, "thriller") >= counts(before, "thriller")).all()
    assert mended.lists().merge(DATA.train, on=["user_id", "item_id"]).empty
    assert mended.by_group().loc["M", "estimate"] == 0
    assert 0.5 < mended.flip_overlap["gender"].estimate < 1

    mended.save(tmp_path / "repair.json")
    assert not set(DATA.users["user_id"]) & set((tmp_path / "repair.json").read_text().split('"'))
    stored = sa.load_repair(tmp_path / "repair.json")
    again = stored.apply(model) if kind in ("catalogue", "pairs") else stored.apply(model, DATA)
    scores = sa.group_audit({"a": again, "b": mended.model}, DATA, by="gender").scores
    assert scores["a"].equals(scores["b"])
    if kind not in ("catalogue", "pairs"):
        with pytest.raises(InputError, match=r"apply\(model, data\)"):
            stored.apply(model)


def test_the_verdict_and_the_cost_come_from_users_whom_the_fit_never_asked_about():
    class Listening(Withholding):
        def score_catalogue(self, users, items):
            asked.append(set(users["user_id"]))
            return super().score_catalogue(users, items)

    asked = []
    mended = repaired(Listening(5), parity("thriller"), reads="gender")
    scores = mended.audit.scores
    of_fit = next(users for users in asked if len(users) > 500)
    assert len(of_fit) == mended.holdout.fitted_users
    assert not of_fit & set(scores.index)
    assert mended.cost.estimate == pytest.approx(scores["repaired"].mean() / scores["original"].mean() - 1)
    assert mended.cost.lower > 0


def test_by_default_no_attribute_is_read_and_only_lists_with_little_are_lifted():
    mended = repaired(EASE, parity("thriller", at_least=0.7))
    assert (mended.verdict, mended.repair.reads, mended.flip_overlap) == ("pass", (), {})
    original = EASE.score_catalogue(DATA.users, DATA.catalogue)
    lift = mended.model.score_catalogue(DATA.users[["user_id"]], DATA.catalogue) - original
    is_thriller = (GENRE[DATA.catalogue] == "thriller").to_numpy()
    had = is_thriller[np.argsort(-original, axis=1)[:, : mended.repair.depth]].mean(axis=1)
    assert not lift[:, ~is_thriller].any()
    assert (lift[had == had.min()][:, is_thriller] > 0).all()
    assert not lift[had >= had[(GENDER == "F").to_numpy()].mean()].any()


def test_parity_that_is_bought_with_half_of_the_utility_does_not_pass():
    mended = repaired(Withholding(5), parity("thriller"))
    assert mended.cost.upper < -0.3
    assert (mended.verdict, [check.verdict for check in mended.checks]) == ("fail", ["pass", "fail"])


@pytest.mark.parametrize("penalty", [np.inf, 1e9])
def test_what_was_filtered_out_stays_out(penalty):
    mended = repaired(Withholding(penalty), parity("thriller"), reads=["gender"])
    assert (mended.verdict, mended.repair.lifts, mended.checks[0].value.estimate) == ("fail", (), 0)
    assert "out of reach" in dict(mended.checks[0].rows)


def test_a_model_that_passes_is_left_alone():
    mended = repaired(EASE, parity("drama", at_least=0.7))
    assert (mended.verdict, mended.repair.lifts) == ("pass", ())


def test_the_held_out_users_are_offered_the_items_that_only_the_others_wanted():
    data = replace(DATA, train=DATA.train.iloc[:0], test=DATA.test.drop_duplicates("item_id"))
    mended = sa.repair(EASE, data, rules=[parity("drama")], item_groups="genres")
    assert mended.audit.exposure().loc["repaired", "items"] == len(data.catalogue)


def test_a_gap_in_utility_is_out_of_reach():
    class Careless:
        def score_catalogue(self, users, items):
            return EASE.score_catalogue(users, items) * np.where(users[["gender"]] == "F", -1, 1)

    mended = repaired(Careless(), Rule("ratio", at_least=0.8, by="gender"), reads=["gender"])
    assert (mended.verdict, mended.cost.estimate) == ("fail", 0)
    assert "out of reach" in dict(mended.checks[0].rows)


def test_crowding_a_category_out_of_the_better_lists_does_not_pass():
    """Women's lists have no more thrillers to lift. Lifting comedy for men would take men's away."""
    women, users = (GENDER == "F").to_numpy(), DATA.users["user_id"]
    thrillers, comedies = (list(GENRE.index[genre == GENRE]) for genre in ("thriller", "comedy"))
    lists = [
        thrillers[:2] + comedies[:8] if is_woman else thrillers[:10] + comedies[:10] for is_woman in women
    ]
    saved = pd.DataFrame({"user_id": users, "items": lists})
    data = replace(DATA, train=DATA.train.iloc[:0])
    rule = parity("thriller", "comedy", at_least=0.5, accept=["no_better_than_chance"])
    rules = [rule, replace(rule, only=["comedy"], at_least=0.8)]
    mended = sa.repair(saved, data, rules=rules, item_groups="genres", reads=["gender"])
    assert mended.checks[0].value.lower > 0.5
    assert [check.verdict for check in mended.checks[:2]] == ["inconclusive", "pass"]


def test_an_exempt_category_is_not_lifted():
    exempt = [{"category": "thriller", "group": "F", "reason": "by request"}]
    for reads in ([], ["gender"]):
        mended = repaired(
            Withholding(5), parity("thriller", "comedy", at_least=0.7, exempt=exempt), reads=reads
        )
        lists = lists_of(mended.lists())
        assert not counts(lists[GENDER[lists.index] == "F"], "thriller").any()


@pytest.mark.parametrize(("filtered", "verdict"), [(0.0, "fail"), (-np.inf, "pass")])
def test_an_exempt_category_must_not_come_in_through_another_lift(filtered, verdict):
    """Every thriller is the work of a studio that is lifted."""

    class Filtering:
        def score_catalogue(self, users, items):
            genre = GENRE[list(items)]
            scores = EASE.score_catalogue(users, items) * np.where(genre == "thriller", 0.01, 1)
            scores[:, genre == "horror"] = -0.01
            return np.where(np.outer(users["gender"] == "F", genre == "thriller"), filtered, scores)

    items = DATA.items.assign(studio=np.where(DATA.items["genres"].isin(["horror", "thriller"]), "a", "b"))
    exempt = [{"category": "thriller", "group": "F", "reason": "by request"}]
    rules = [parity("drama", at_least=0.4, exempt=exempt), Rule("provider_exposure", at_least=0.9)]
    mended = sa.repair(
        Filtering(), replace(DATA, items=items), rules=rules, item_groups="genres", providers="studio"
    )
    lists = lists_of(mended.lists())
    assert counts(lists[GENDER[lists.index] == "F"], "thriller").any() == (verdict == "fail")
    assert mended.checks[0].verdict == verdict


def test_providers_and_a_rule_against_the_model_as_it_was():
    def model(pairs):
        return as_scored(pairs) - 0.2 * (pairs["item_id"].map(GENRE) == "horror")

    as_scored = as_pairs(EASE)
    rules = [Rule("provider_exposure", at_least=0.7), Rule("utility", against="original", max_drop=0.1)]
    mended = sa.repair(model, DATA, rules=rules, providers="genres", by="gender")
    assert [check.verdict for check in mended.checks] == ["pass", "pass", "pass"]
    assert (
        Rule("provider_exposure", model="original", at_least=0.7).evaluate(mended.audit)[0].verdict == "fail"
    )


@pytest.mark.parametrize("by", [None, "gender"])
def test_a_repair_that_costs_too_much_does_not_pass(by):
    """Half of the items are never wanted, and the rule asks that they be shown all the same."""
    unwanted = [f"x{n}" for n in range(150)]
    items = pd.DataFrame({"item_id": [*GENRE.index, *unwanted], "shelf": ["a"] * 150 + ["b"] * 150})
    lists = Recommending(EASE).recommend(DATA.users, 10)
    rest = lists.assign(item_id=np.resize(unwanted, len(lists)), rank=lists["rank"] + 10)
    rule = Rule("provider_exposure", at_least=0.8, reference="catalogue")
    options = {"rules": [rule], "providers": "shelf", "by": by}
    mended = sa.repair(pd.concat([lists, rest]), replace(DATA, items=items), **options)
    assert mended.cost.upper < -0.25
    assert (mended.verdict, [check.verdict for check in mended.checks]) == ("fail", ["pass", "fail"])
    allowed = sa.repair(pd.concat([lists, rest]), replace(DATA, items=items), max_loss=0.6, **options)
    assert allowed.verdict == "pass"


def test_small_intersections_that_no_rule_names_do_not_stop_a_cheap_repair():
    mended = repaired(Withholding(5), parity("thriller"), reads="gender", by=["gender", "age"])
    assert [check.by for check in mended.checks] == [(("gender",),), (("gender",),), (("age",),)]


def test_a_failed_check_of_exposure_names_the_command():
    result = sa.group_audit({"m": Withholding(5)}, DATA, by="gender", item_groups="genres")
    [check] = parity("thriller").evaluate(result)
    assert any("sirea-audit repair POLICY --model m" in step for step in check.next_steps)


def test_the_first_format_opens_and_a_damaged_file_is_refused(tmp_path):
    sample = Path(__file__).with_name("repair-format-1.json")
    users = pd.DataFrame({"user_id": ["a", "b"], "gender": ["F", "M"]})
    mended = sa.load_repair(sample).apply(lambda pairs: pairs["item_id"].map({"1": 3, "2": 2, "3": 1}))
    # Half of the two best items are drama, so its lift has faded by 0.5 / 0.8.
    assert mended.score_catalogue(users, ["1", "2", "3"]).tolist() == [[3, 2.375, 1.875], [3, 2.375, 1.375]]
    with pytest.raises(InputError, match="Fit it again"):
        sa.load_repair(sample).apply(
            load_lists(Recommending(EASE).recommend(DATA.users, 5), DATA)["model"], DATA
        )

    stored = json.loads(sample.read_text())
    lowering = [stored["lifts"][0] | {"amount": -1}]
    for damage in ({"format": 2}, {"kind": "baseline"}, {"items": {}}, {"lifts": lowering}, {"k": 0}):
        (tmp_path / "repair.json").write_text(json.dumps(stored | damage))
        with pytest.raises(InputError, match=r"repair\.json"):
            sa.load_repair(tmp_path / "repair.json")


SCORER = as_pairs(EASE)
POLICY = """
[data]
train = "train.csv"
test = "test.csv"
users = "users.csv"
items = "items.csv"
[audit]
by = ["gender"]
item_groups = "genres"
[models]
candidate = "tests.repairs.test_repair:SCORER"
[[rule]]
measure = "exposure"
at_least = 0.75
reference = "parity"
only = ["thriller"]
"""
FLIP = """
[[rule]]
measure = "ability"
at_least = 0.99
flip = "gender"
task = { name = "topn", metric = "overlap" }
allow_invariant = true
"""
RATINGS = FLIP.replace('{ name = "topn", metric = "overlap" }', '"rating"') + 'accept = ["off_scale"]'


def test_the_command_does_not_write_over_the_lists_that_it_reads(cli, tmp_path):
    (tmp_path / "lists.csv").write_text("kept")
    policy = tmp_path / "release.fairness.toml"
    policy.write_text(POLICY.replace("tests.repairs.test_repair:SCORER", "lists.csv"))
    ended, printed = cli("repair", policy, "--model", "candidate", "--out", tmp_path)
    assert (ended, (tmp_path / "lists.csv").read_text()) == (2, "kept")
    assert "--out" in printed


@pytest.mark.parametrize(("more", "code"), [(RATINGS, 0), (FLIP, 1)], ids=["ratings", "lists"])
def test_the_command_holds_the_repaired_model_to_the_whole_policy(cli, tmp_path, more, code):
    for name in ("train", "test", "users", "items"):
        getattr(DATA, name).to_csv(tmp_path / f"{name}.csv", index=False)
    policy, out = tmp_path / "release.fairness.toml", tmp_path / "out"
    policy.write_text(POLICY + more)
    assert cli("repair", policy, "--model", "other", "--out", out)[0] == 2
    ended, printed = cli(
        "repair", policy, "--model", "candidate", "--reads", "gender", "--max-loss", 0.15, "--out", out
    )
    assert ended == code, printed
    assert "uses gender directly" in printed

    stored = json.loads((out / "results.json").read_text())
    [record] = stored["repairs"]
    assert (stored["checks"][-1]["measure"], stored["checks"][-1]["threshold"]) == ("utility", 0.15)
    exposures = [point["values"][0]["estimate"] for point in record["trade_off"]]
    assert exposures == sorted(exposures)
    assert exposures[4] == stored["checks"][0]["value"]["estimate"]
    assert sa.load_repair(out / "repair.json").reads == ("gender",)
    assert pd.read_csv(out / "lists.csv").groupby("user_id").size().tolist() == [10] * len(DATA.users)
    assert cli("report", out, "--out", tmp_path / "again")[0] != 2
    assert 'id="repair"' in (tmp_path / "again/index.html").read_text()


def test_a_served_repair_knows_a_group_by_any_spelling():
    lift = Lift("genres=horror", 0.5, ("gender",), "F")
    served = Repair("score", 10, 10, (lift,), {"genres=horror": ("i2",)}).apply(
        lambda pairs: [1.0] * len(pairs)
    )
    users = pd.DataFrame({"user_id": list("abcd"), "gender": ["F", "f", "Female", "M"]})
    assert served.score_catalogue(users, ["i2"]).ravel().tolist() == [1.5, 1.5, 1.5, 1.0]
