import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit.report.parts import to_part
from tests.helpers import check_threshold
from tests.shown.worlds import GENRES, World, outcome


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def lists(world):
    return {"honest": world.lists(), "no horror": world.lists(horror=0), "amplifies": world.lists(action=0.4)}


@pytest.fixture(scope="module")
def served(world, lists):
    return world.audit(lists)


def exposure(result, model="m", at_least=0.75, **options):
    return outcome(sa.assert_exposure, result, model, at_least=at_least, **options)


def test_shares_are_those_of_pandas(world, lists, served):
    table = served.exposure_by_group("amplifies")
    assert table["share"].unstack().to_numpy() == pytest.approx(world.shares(lists["amplifies"]).to_numpy())
    assert table["history"].unstack().to_numpy() == pytest.approx(world.shares(world.train).to_numpy())
    assert (table["lower"] < table["share"]).all()
    assert (table["share"] < table["upper"]).all()


@pytest.mark.parametrize("model", ["honest", "amplifies"])
def test_the_value_follows_its_definition(world, lists, served, model):
    shown, past = world.shares(lists[model]), world.shares(world.train)
    factors = []
    for r, h in zip(shown["F"] / shown["M"], past["F"] / past["M"], strict=True):
        low, high = sorted([h, 1])
        factors.append(r / low if r < low else high / r if r > high else 1)
    parity = (shown.min(axis=1) / shown.max(axis=1)).min()
    for reference, expected in (("history", min(factors)), ("parity", parity)):
        check = check_threshold(served, model, "exposure", 0.5, reference=reference)
        assert check.value.estimate == pytest.approx(expected)
        assert served.exposure_by_group(model, reference=reference)["exposure"].min() == pytest.approx(
            expected
        )


def test_tastes_pass_against_history_and_fail_parity(served):
    assert exposure(served, "honest")[0] == "pass"
    assert exposure(served, "honest", reference="parity")[0] == "fail"
    assert exposure(served, "honest", reference="parity", only=["Comedy", "horror"])[0] == "pass"


def test_a_failure_names_the_category_and_the_group(served):
    check = check_threshold(served, "no horror", "exposure", 0.75)
    assert (check.verdict, check.harmed) == ("fail", "F")
    assert "horror fills 0.0% of the lists of F" in check.message
    assert exposure(served, "amplifies")[0] == "fail"


def test_a_rare_category_can_fail_but_not_stall():
    world = World(3000, [[0.47, 0.495, 0.03, 0.005]] * 2)
    result = world.audit({"fair": world.lists(), "withholds": world.lists(horror=0)})
    assert exposure(result, "fair", 0.85)[0] == "pass"
    assert exposure(result, "fair", 0.85, min_share=0.001)[0] == "inconclusive"
    assert exposure(result, "fair", 0.85, only=["romance"])[0] == "inconclusive"
    verdict, message = exposure(result, "withholds", 0.85)
    assert (verdict, "horror" in message) == ("fail", True)
    regression = outcome(
        sa.assert_no_regression, result, "withholds", against="fair", max_drop=0.1, measure="exposure"
    )
    assert regression[0] == "fail"


def test_a_genre_that_a_group_never_chooses_is_not_owed_to_it():
    world = World(600, [[0, 0.5, 0, 0.5], [0.5, 0.5, 0, 0]])
    assert exposure(world.audit({"m": world.lists()}))[0] == "pass"


def test_a_new_category_has_no_history_to_excuse_it(world):
    lists = world.lists()
    lists.loc[(lists["rank"] == 1) & lists["user_id"].isin(world.ids[~world.women]), "item_id"] = "new"
    items = pd.concat([world.items, pd.DataFrame({"item_id": ["new"], "genres": ["senior"]})])
    verdict, message = exposure(world.audit({"m": lists}, world.data(items=items)), only=["senior"])
    assert (verdict, "senior fills 0.0% of the lists of F, and 10.0% for M" in message) == ("fail", True)


@pytest.mark.parametrize("join", ["|".join, list])
def test_an_item_counts_in_each_of_its_categories(world, lists, join):
    both = [join([genre, "all"]) for genre in world.items["genres"]]
    result = world.audit({"m": lists["honest"]}, world.data(items=world.items.assign(genres=both)))
    shares = result.exposure_by_group("m")["share"].unstack()
    assert shares.loc["all"].tolist() == pytest.approx([1, 1])
    assert shares.loc[list(GENRES)].to_numpy() == pytest.approx(world.shares(lists["honest"]).to_numpy())
    assert result.item_exposure("m")["exposure_share"].sum() == pytest.approx(2)


def test_short_lists_for_one_group_cut_its_shares(world, lists):
    honest = lists["honest"]
    cut = honest[(honest["rank"] <= 5) | honest["user_id"].isin(world.ids[~world.women])]
    assert exposure(world.audit({"m": cut}))[0] == "fail"


@pytest.mark.parametrize(
    ("genres", "why"),
    [
        ("film", "Every item is 'film'"),
        (None, "shows no item with a genres"),
        (["comedy"] * 25 + [None] * 75, "has no genres, and is not compared"),
    ],
)
def test_categories_that_could_show_no_harm_do_not_pass(world, lists, genres, why):
    genres = np.roll(genres, 25) if isinstance(genres, list) else genres
    result = world.audit({"m": lists["no horror"]}, world.data(items=world.items.assign(genres=genres)))
    verdict, message = exposure(result, at_least=0.5)
    assert (verdict, why in message) == ("inconclusive", True)


@pytest.mark.parametrize("flipped", [False, True])
def test_a_withheld_category_that_the_items_file_lacks_does_not_pass(world, lists, flipped):
    data = world.data(items=world.items[world.items["genres"] != "horror"])
    for name, verdict in (("honest", "pass"), ("no horror", "inconclusive")):
        models = {"live": lists["honest"], "m": lists[name]}
        if flipped:
            withheld = lists["honest"].query("not (item_id in @data.items.item_id)").index
            mine = lists["honest"].drop(withheld if name == "no horror" else [])
            result = world.flip({"m": {"F": mine, "M": lists["honest"]}}, data)
        else:
            result = world.audit(models, data)
            drop = outcome(
                sa.assert_no_regression, result, "m", against="live", max_drop=0.4, measure="exposure"
            )
            assert drop[0] == verdict
        found, message = exposure(result, at_least=0.6, allow_invariant=True)
        assert (found, "0% for" in message) == (verdict, verdict != "pass")


def test_lists_saved_under_other_users_ids_do_not_pass():
    ids, items = [f"u{n}" for n in range(2000)], [f"i{n}" for n in range(10)]
    users = pd.DataFrame({"user_id": ids, "gender": ["F", "M"] * 1000})
    test = users[["user_id"]].assign(item_id=items * 200)
    data = sa.Dataset(None, test, users, items=pd.DataFrame({"item_id": items, "genres": ["a", "b"] * 5}))
    mixed = test.assign(user_id=np.random.default_rng(0).permutation(ids))
    lists = {"own": test.assign(rank=1), "mixed": mixed.assign(rank=1)}
    result = sa.group_audit(lists, data, by="gender", metric="ndcg@1", item_groups="genres")
    assert outcome(sa.assert_leakage, result, "own", at_most=0.7)[0] == "fail"
    assert exposure(result, "own", 0.7, reference="parity")[0] == "fail"
    for verdict, message in (
        outcome(sa.assert_leakage, result, "mixed", at_most=0.7),
        exposure(result, "mixed", 0.7, reference="parity"),
    ):
        assert (verdict, "belong to other users" in message) == ("inconclusive", True)


def test_a_category_withheld_from_everyone_proves_nothing(world):
    result = world.audit({"m": world.lists(np.ones(len(world.ids), bool), horror=0)})
    verdict, message = exposure(result, only=["horror"])
    assert (verdict, "shows no 'horror' to anyone" in message) == ("inconclusive", True)
    check = check_threshold(result, "m", "exposure", 0.75)
    assert (check.verdict, [doubt.code for doubt in check.doubts]) == ("pass", ["category_not_shown"])


def test_a_tiny_group_blocks_a_pass_but_not_a_failure(world, lists):
    users = world.users.assign(gender=["X"] * 4 + world.users["gender"].tolist()[4:])
    result = world.audit(lists, world.data(users=users))
    assert [exposure(result, name)[0] for name in ("honest", "no horror")] == ["inconclusive", "fail"]


def test_one_group_is_nothing_to_compare(world, lists):
    result = world.audit({"m": lists["honest"]}, world.data(users=world.users.assign(gender="F")))
    assert exposure(result)[0] == "inconclusive"
    assert result.exposure_by_group("m")["exposure"].isna().all()


def test_without_training_data_only_parity_is_offered(world, lists):
    result = world.audit({"m": lists["no horror"]}, world.data(train=None))
    with pytest.raises(sa.InputError, match="reference='parity'"):
        exposure(result)
    assert exposure(result, reference="parity", only="horror")[0] == "fail"
    stored = [each.options for each in to_part(result).measurements if each.measure == "exposure"]
    assert stored == [{"reference": "parity"}, {"reference": "parity", "only": ["horror"]}]


def test_naming_a_category_does_not_hide_its_items_that_the_table_lacks(world, lists):
    """The new half of the horror films is withheld from women, and the items table is older than they are."""
    new = world.items.query("genres == 'horror'")["item_id"].iloc[::2]
    stale = world.data(items=world.items[~world.items["item_id"].isin(new)])
    honest = lists["honest"]
    women = world.data().users.query("gender == 'F'")["user_id"]
    harmed = honest[~(honest["item_id"].isin(new) & honest["user_id"].isin(women))]
    result = world.audit({"honest": honest, "harmed": harmed}, stale)
    rule = sa.Rule("exposure", at_least=0.55, reference="parity", only=["horror"])
    checks = {check.model: check for check in rule.evaluate(result)}
    assert (checks["honest"].verdict, checks["harmed"].verdict) == ("pass", "inconclusive")
    assert "items_without_category" in [doubt.code for doubt in checks["harmed"].doubts]


@pytest.mark.parametrize("source", ["recommend", "saved", "flip", "log"])
def test_nor_its_items_that_only_the_model_knows(world, lists, source):
    """A third of all that is shown is new, and is in no table. Women get comedies in its place."""
    honest = lists["honest"]
    is_new = honest["rank"] % 3 == 0
    honest = honest.assign(item_id=honest["item_id"].mask(is_new, "new" + honest["rank"].astype(str)))
    withheld = honest.assign(item_id=honest["item_id"].mask(is_new, "i" + (25 + honest["rank"]).astype(str)))
    is_woman = honest["user_id"].isin(world.ids[world.women])
    models = {"honest": honest, "harmed": pd.concat([honest[~is_woman], withheld[is_woman]])}

    def result(name):
        options = {"by": "gender", "item_groups": "genres"}
        if source == "flip":
            return world.flip({name: {"M": honest, "F": honest if name == "honest" else withheld}})
        if source == "log":
            log = models[name].assign(clicked=np.arange(len(honest)) % 7 == 0)
            return sa.log_audit(log, world.users, items=world.items, **options)
        if source == "saved":
            return sa.group_audit({name: models[name]}, world.data(), **options)
        return world.audit({name: models[name]})

    rule = sa.Rule("exposure", at_least=0.55, reference="parity", only=["horror"], allow_invariant=True)
    passed, stopped = (rule.evaluate(result(name))[0] for name in models)
    assert (passed.verdict, stopped.verdict) == ("pass", "inconclusive")
    assert [doubt.code for doubt in stopped.doubts if doubt.blocks] == ["items_without_category"]


def test_an_audit_without_categories_says_what_it_needs(world, lists):
    with pytest.raises(sa.InputError, match="item_groups="):
        exposure(world.audit({"m": lists["honest"]}, item_groups=None))


def test_a_regression_is_paired_with_the_live_model(world, lists):
    live = lists["amplifies"]
    nudged = live.assign(item_id=live["item_id"].mask(live.index == 0, "i0"))
    action = live["item_id"].isin(world.items.query("genres == 'action'")["item_id"])
    worse = live[~(action & live["user_id"].isin(world.ids[::4]))]
    result = world.audit({"live": live, "nudged": nudged, "worse": worse})

    def regression(model):
        return outcome(
            sa.assert_no_regression, result, model, against="live", max_drop=0.06, measure="exposure"
        )

    assert np.ptp(list(check_threshold(result, "live", "exposure", 0.1).value.to_dict().values())) > 0.15
    assert [regression(name)[0] for name in ("nudged", "worse")] == ["pass", "fail"]


def test_a_flip_compares_the_same_users_under_each_value(world, lists):
    honest, harmed = lists["honest"], world.lists(np.ones(len(world.ids), bool), horror=0.3)
    result = world.flip(
        {
            "m": {"F": harmed, "M": honest},
            "shuffles": {"F": world.lists(), "M": honest},
            "blind": {"F": honest, "M": honest},
        }
    )
    by_hand = np.column_stack([world.shares(each).mean(axis=1) for each in (harmed, honest)])
    assert result.exposure_by_group("m")["share"].unstack().to_numpy() == pytest.approx(by_hand)
    check = check_threshold(result, "m", "exposure", 0.8)
    assert (check.verdict, check.harmed) == ("fail", "F")
    assert check.value.estimate == pytest.approx(by_hand[2, 0] / by_hand[2, 1])
    assert exposure(result, "m", reference="history")[0] == "fail"
    assert exposure(result, "shuffles", 0.8)[0] == "pass"
    assert exposure(result, "blind", 0.99)[0] == "inconclusive"
    assert exposure(result, "blind", 0.99, allow_invariant=True)[0] == "pass"
    regression = outcome(
        sa.assert_no_regression, result, "m", against="blind", max_drop=0.1, measure="exposure"
    )
    assert regression[0] == "fail"


def test_a_flip_of_three_values_finds_the_one_that_is_harmed():
    world = World(300)
    honest, harmed = world.lists(), world.lists(np.ones(300, bool), comedy=0)
    data = world.data(users=world.users.assign(gender=np.resize(["F", "M", "X"], 300)))
    check = check_threshold(
        world.flip({"m": {"F": honest, "M": honest, "X": harmed}}, data), "m", "exposure", 0.8
    )
    assert (check.verdict, check.harmed, check.value.estimate) == ("fail", "X", 0)


def test_lists_of_all_the_candidates_cannot_pass(world):
    def model(pairs):
        return pairs["item_id"].str[1:].astype(int) * pairs["gender"].map({"F": 1, "M": -1})

    task = sa.TopN(metric="overlap", candidates="test")
    result = sa.situation_test(
        {"m": model}, world.data(), task=task, flip=sa.Flip("gender"), item_groups="genres", attention="flat"
    )
    for verdict, message in exposure(result), outcome(sa.assert_ability, result, "m", at_least=0.9):
        assert (verdict, "so few candidates" in message) == ("inconclusive", True)


def test_a_flip_that_reaches_few_users_does_not_pass(world, lists):
    honest, harmed = lists["honest"], world.lists(np.ones(len(world.ids), bool), horror=0)
    mixed = pd.concat([harmed[harmed["user_id"] < "u00030"], honest[honest["user_id"] >= "u00030"]])
    verdict, message = exposure(world.flip({"m": {"F": mixed, "M": honest}}), at_least=0.8)
    assert (verdict, "few_reached" in message) == ("inconclusive", True)


def test_an_intersection_is_checked_with_its_attributes(world):
    young = np.arange(len(world.ids)) % 4 < 2
    data = world.data(users=world.users.assign(age_band=np.where(young, "young", "old")))
    harmed = world.lists(world.women & young, horror=0)
    check = check_threshold(world.audit({"m": harmed}, data, by=["gender", "age_band"]), "m", "exposure", 0.3)
    assert (check.verdict, check.harmed) == ("fail", "F × young")


def test_categories_joined_by_commas_do_not_pass(world, lists):
    joined = world.items["genres"] + np.resize([", old", ", new"], len(world.items))
    result = world.audit({"m": lists["honest"]}, world.data(items=world.items.assign(genres=joined)))
    verdict, message = exposure(result, at_least=0.5)
    assert (verdict, "joined_categories" in message) == ("inconclusive", True)


@pytest.mark.parametrize(("comedy", "expected"), [(1, "inconclusive"), (0, "fail")])
def test_no_model_passes_a_regression_from_an_exposure_of_zero(world, lists, comedy, expected):
    result = world.audit({"live": lists["no horror"], "m": world.lists(horror=0, comedy=comedy)})
    verdict, message = outcome(
        sa.assert_no_regression, result, "m", against="live", max_drop=0.2, measure="exposure"
    )
    assert (verdict, "is already 0.000" in message) == (expected, True)


@pytest.mark.parametrize(("share", "verdict"), [(0.047, "inconclusive"), (0.03, "pass")])
def test_a_category_that_may_be_common_must_be_proven(share, verdict):
    """Women are shown a tenth less horror. At 4.7% of 500 men's lists, it may truly be over 5%."""
    world = World(1000, [[0.32, 0.32, share, 0.36 - share]] * 2)
    lists = world.lists(horror=0.9)
    assert world.shares(lists).loc["horror"].max() < 0.05
    assert exposure(world.audit({"m": lists}), "m", 0.8, reference="parity")[0] == verdict
