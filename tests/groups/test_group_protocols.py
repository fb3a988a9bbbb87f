"""The protocols that split the data anew and retrain."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import example_dataset, load_dataset
from sirea_audit.errors import InputError, ModelError
from sirea_audit.groups import Splits, group_audit
from sirea_audit.report.parts import to_part
from sirea_audit.runtime import workers

PAIR = ["user_id", "item_id"]
SHARED = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture(scope="module")
def data():
    return example_dataset(users=100, items=40)


class Counting:
    """Recommends what is popular, and keeps what it was trained on."""

    def __init__(self, cache_key=None):
        self.cache_key, self.seen = cache_key, []

    def train(self, data):
        self.seen.append(data)
        counts = data.train["item_id"].value_counts()
        return lambda pairs: pairs["item_id"].map(counts).fillna(0)


def run(data, protocol, **options):
    trainer = Counting(options.pop("cache_key", None))
    return group_audit({"m": trainer}, data, by="gender", protocol=protocol, **options), trainer.seen


def pairs_of(*frames):
    return {tuple(pair) for frame in frames for pair in frame[PAIR].to_numpy()}


def test_user_folds_test_everyone_once_on_five_items_and_train_on_the_rest(data):
    result, folds = run(data, "users")
    sizes = pd.concat([data.train, data.test])["user_id"].value_counts()
    held_out = pd.concat(fold.test for fold in folds)["user_id"].value_counts()
    assert held_out.to_dict() == dict.fromkeys(sizes.index[sizes > 5], 5)
    assert result.counts["users_with_too_few_items"] == np.sum(sizes <= 5) > 0
    assert len(folds) == 5
    for fold in folds:
        assert pairs_of(fold.train) == pairs_of(data.train, data.test) - pairs_of(fold.test)


def test_a_repeated_pair_does_not_leak_into_training(data):
    _, folds = run(replace(data, train=pd.concat([data.train] * 2)), "users")
    assert all(not pairs_of(fold.train) & pairs_of(fold.test) for fold in folds)


def test_sampled_folds_are_disjoint(data):
    result, folds = run(data, Splits("users", folds=3, sample=10))
    assert [fold.test["user_id"].nunique() for fold in folds] == [10, 10, 10]
    assert len(result.scores) == 30


def test_balanced_folds_train_on_equal_groups_only(data):
    result, folds = run(data, Splits("balanced", per_group=25))
    gender = data.users.set_index("user_id")["gender"]
    for fold in folds:
        assert gender[fold.train["user_id"].unique()].value_counts().to_dict() == {"F": 25, "M": 25}
    assert list(result.by_group("m")["users"]) == [25, 25]


def test_u1r_ranks_each_pair_alone_and_gives_both_averages(data):
    result, folds = run(data, "u1r", metric="mrr")
    assert set(pd.concat(fold.test for fold in folds)["item_id"].value_counts()) == {5}
    trials = []
    for fold in folds:
        counts = fold.train["item_id"].value_counts().reindex(data.catalogue, fill_value=0)
        for user, item in fold.test[PAIR].to_numpy():
            rivals = counts.drop(fold.train.loc[fold.train["user_id"] == user, "item_id"])
            ranks = np.arange(np.sum(rivals > counts[item]), np.sum(rivals >= counts[item])) + 1
            trials.append((user, np.mean(1 / ranks)))
    by_user = pd.DataFrame(trials, columns=["user", "value"]).groupby("user")["value"]
    overall = to_part(result).records["group_audits"][0]["overall"]
    assert overall["estimate"] == pytest.approx(by_user.sum().sum() / len(trials))
    assert overall["by_user"]["estimate"] == pytest.approx(by_user.mean().mean())
    women = data.users.set_index("user_id")["gender"][by_user.sum().index] == "F"
    expected = by_user.sum()[women].sum() / by_user.size()[women].sum(), by_user.mean()[women].mean()
    assert tuple(result.by_group("m").loc["F", ["estimate", "by_user"]]) == pytest.approx(expected)


def test_repeats_average_within_a_user_and_list_each_split(data):
    (once, _), (thrice, folds) = run(data, "users"), run(data, Splits("users", repeats=3))
    assert (len(folds), len(thrice.scores)) == (15, len(once.scores))
    gaps = [one["gap"]["estimate"] for one in to_part(thrice).records["group_audits"][0]["repeats"]]
    assert gaps[0] == pytest.approx(once.gap("m").estimate)
    assert len(set(gaps)) == 3


def test_splits_follow_the_seed_and_not_the_order_of_the_rows(data):
    shuffled = replace(data, train=data.train.sample(frac=1, random_state=0))
    assert run(data, "users")[0].scores.equals(run(shuffled, "users")[0].scores)
    assert not run(data, "users")[0].scores.equals(run(data, "users", seed=1)[0].scores)


def test_the_cache_serves_only_the_same_trainer_data_and_split(data, tmp_path):
    def trainings(data=data, **options):
        options = {"cache": tmp_path, "cache_key": "v1"} | options
        return len(run(data, Splits("users", folds=1), **options)[1])

    assert [trainings(), trainings(), trainings(discount="jarvelin")] == [1, 0, 0]
    changed = replace(data, train=data.train.assign(rating=data.train["rating"].clip(2)))
    assert (
        trainings(changed) == trainings(cache_key="v2") == trainings(seed=1) == trainings(metric="ndcg") == 1
    )
    assert trainings(cache_key=None) == trainings(cache_key=None) == 1


class Weighted:
    cache_key = "v1"

    def __init__(self, weight):
        self.weight = weight

    def train(self, data):
        counts, weight = data.train["item_id"].value_counts(), self.weight
        scores = weight(counts) if callable(weight) else weight * counts
        return lambda pairs: pairs["item_id"].map(scores).fillna(0)


def test_an_edited_trainer_is_trained_again_and_the_report_says_when_it_is_not(data, tmp_path, monkeypatch):
    def audit():
        result = group_audit({"m": Weighted(1)}, data, by="gender", cache=tmp_path)
        return result.scores["m"].mean(), to_part(result)

    def edited(self, data):
        counts = data.train["item_id"].value_counts()
        return lambda pairs: -pairs["item_id"].map(counts).fillna(0)

    (first, trained), (again, cached) = audit(), audit()
    monkeypatch.setattr(Weighted, "train", edited)
    after_edit, retrained = audit()
    assert first == again > 2 * after_edit
    assert trained.identity == cached.identity
    from_cache = ["cache" in " ".join(part.description.notes) for part in (trained, cached, retrained)]
    assert from_cache == [False, True, False]


@pytest.mark.parametrize("weights", [(1, -1), (lambda n: n, lambda n: -n)], ids=["numbers", "functions"])
def test_trainers_of_one_class_that_share_a_cache_key_get_their_own_results(
    data, tmp_path, monkeypatch, weights
):
    monkeypatch.setattr(workers, "local_cores", lambda: 1)
    popular, obscure = map(Weighted, weights)
    together = group_audit({"a": popular, "b": obscure}, data, by="gender").scores
    assert together["a"].mean() > 2 * together["b"].mean()
    for name, trainer in (("a", popular), ("b", obscure)):
        assert (
            group_audit({"m": trainer}, data, by="gender", cache=tmp_path).scores["m"].equals(together[name])
        )
    assert len(list(tmp_path.glob("*.npz"))) == 2


def test_folds_on_a_cluster_equal_local_ones(data, scheduler, tmp_path):
    pytest.importorskip("lenskit", reason="needs the lenskit extra")
    from sirea_audit.models.lenskit import Classical

    class InProcess:
        def train(self, data):
            return Classical("UU-B").train(data)

    options = {"by": "gender", "protocol": "users"}
    there = group_audit({"m": Classical("UU-B")}, data, scheduler=scheduler, cache=tmp_path, **options)
    assert to_part(there).records == to_part(group_audit({"m": InProcess()}, data, **options)).records
    assert len(list(tmp_path.glob("*.npz"))) == 5


def test_a_trainer_on_the_given_split_sees_that_split(data):
    result, [seen] = run(replace(data, test=data.test[PAIR]), "given")
    pd.testing.assert_frame_equal(seen.train, data.train, check_dtype=False)
    assert "retention" in result.unavailable


def test_impossible_splits_and_failing_trainers_are_explained(data):
    class Broken:
        def train(self, data):
            raise KeyError("weights")

    with pytest.raises(ModelError, match=r"'m'.*KeyError.*train\(\)"):
        group_audit({"m": Broken()}, data, by="gender", protocol="users")
    with pytest.raises(InputError, match=r"90 .*gender.*'F'"):
        run(data, Splits("balanced", per_group=90))
    with pytest.raises(InputError, match=r"50 items.*held_out"):
        run(data, Splits("users", held_out=50))
    for protocol, sizes in [("users", {"folds": 0}), ("users", {"per_group": 5}), ("given", {"repeats": 2})]:
        with pytest.raises(InputError):
            Splits(protocol, **sizes)


@pytest.mark.skipif(not (SHARED / "ml-100k").is_dir(), reason="needs MovieLens-100K in ../shared/data")
def test_retention_on_movielens():
    model = {"m": lambda pairs: np.zeros(len(pairs))}
    table = group_audit(model, load_dataset("ml-100k", SHARED), by="gender").retention()
    assert table[["returned", "users"]].to_numpy().tolist() == [[85, 273], [283, 670]]
    assert table.attrs["p_value"] == pytest.approx(0.00196, abs=1e-5)
