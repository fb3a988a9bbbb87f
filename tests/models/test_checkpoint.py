import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from sirea_audit import (
    AuditInconclusive,
    Binary,
    Flip,
    InputError,
    TopN,
    assert_ability,
    assert_group_gap,
    group_audit,
    situation_test,
)
from sirea_audit.models import from_recbole
from tests.helpers import doubts_of


def test_a_pickle_is_not_even_opened_without_the_users_word(tmp_path):
    with pytest.raises(InputError, match="trust_pickle=True"):
        from_recbole(tmp_path / "absent.pth")


def test_a_split_that_the_seed_does_not_repeat_is_refused(checkpoints):
    with pytest.raises(InputError, match="not the split that it was trained on"):
        from_recbole(checkpoints / "careless.pth", trust_pickle=True)


def test_moved_data_are_asked_for_and_never_downloaded(checkpoints, tmp_path):
    with pytest.raises(InputError, match=r"toy\.inter.*data_path="):
        from_recbole(checkpoints / "FM.pth", trust_pickle=True, data_path=tmp_path / "moved")
    shutil.copytree(checkpoints / "toy", tmp_path / "moved")
    _, data = from_recbole(checkpoints / "FM.pth", trust_pickle=True, data_path=tmp_path / "moved")
    assert "validation auc" in data.notes[-1]


def test_ages_are_in_years_and_reach_the_model_and_the_process_is_unchanged(checkpoints, example):
    state = torch.get_rng_state()
    model, data = from_recbole(checkpoints / "DeepFM.pth", trust_pickle=True)
    assert torch.equal(torch.get_rng_state(), state)
    assert "float" not in vars(np)
    assert (
        data.users.set_index("user_id")["age"].to_dict()
        == example.users.set_index("user_id")["age"].to_dict()
    )
    for task in (Binary(), TopN()):
        assert situation_test({"m": model}, data, task=task, flip=Flip("age")).models["m"].changed > 100


def test_another_file_is_refused(checkpoints):
    with pytest.raises(InputError, match="cannot load the checkpoint"):
        from_recbole(checkpoints / "FM.csv", trust_pickle=True)


def test_a_graph_model_loads_on_current_scipy_and_leaves_it_unchanged(checkpoints):
    _, data = from_recbole(checkpoints / "LightGCN.pth", trust_pickle=True)
    assert "validation mrr@10" in data.notes[-1]
    assert not hasattr(sparse.dok_matrix, "_update")


@pytest.mark.parametrize(
    ("file", "evidence"),
    [
        ("careless BPR", "not the split that it was trained on"),
        ("careless sampled", "nothing confirms it"),
        ("sampled", None),
        ("BPR", None),
        ("CKE", None),
        ("SASRec", None),
        ("DIN", None),
    ],
)
def test_a_ranking_checkpoint_whose_split_does_not_repeat_cannot_pass(checkpoints, file, evidence):
    model, data = from_recbole(checkpoints / f"{file}.pth", trust_pickle=True)
    served = group_audit({"m": model}, data, by="gender")
    if evidence is None:
        assert "unconfirmed_split" not in {doubt.code for doubt in doubts_of(served)}
        return
    with pytest.raises(AuditInconclusive, match=f"(?s)inconclusive.*{evidence}"):
        assert_group_gap(served, "m", at_most=0.15)
    assert_group_gap(served, "m", at_most=0.15, accept=["unconfirmed_split"])
    flipped = situation_test({"m": model}, data, task=TopN(), flip=Flip("gender"))
    with pytest.raises(AuditInconclusive, match=f"(?s)inconclusive.*{evidence}"):
        assert_ability(flipped, "m", at_least=0.97, allow_invariant=True)


def test_a_sequential_model_gets_every_earlier_item_in_order_and_follows_a_changed_history(
    checkpoints, example
):
    model, data = from_recbole(checkpoints / "SASRec.pth", trust_pickle=True)
    everything = pd.concat([example.train, example.test])
    assert len(data.train) + len(data.test) == len(everything)
    history = data.train.groupby("user_id")["item_id"].agg(list)
    times = data.train.merge(everything, on=["user_id", "item_id"])["timestamp"].astype("float32")
    assert (times.groupby(data.train["user_id"]).diff().dropna() >= 0).all()

    users = data.users.assign(history=data.users["user_id"].map(history))
    own = model.score_catalogue(data.users, data.catalogue)
    np.testing.assert_allclose(model.score_catalogue(users, data.catalogue), own, atol=1e-5)
    swapped = users.assign(history=users["history"].to_numpy()[::-1])
    np.testing.assert_allclose(model.score_catalogue(swapped, data.catalogue), own[::-1], atol=1e-5)
    assert not np.allclose(own, own[::-1], atol=1e-3)


@pytest.mark.parametrize("file", ["BPR", "FM"])
def test_attributes_that_the_model_never_read_can_be_added(checkpoints, example, file):
    regions = example.users.assign(region=np.resize(["north", "south"], len(example.users)))
    model, data = from_recbole(checkpoints / f"{file}.pth", trust_pickle=True, users=regions)
    assert (
        data.users.set_index("user_id")["region"].to_dict()
        == regions.set_index("user_id")["region"].to_dict()
    )
    assert len(group_audit({"m": model}, data, by="region").scores) > 200


def test_users_are_asked_for_where_there_are_none(checkpoints, tmp_path):
    shutil.copy(checkpoints / "toy/toy.inter", tmp_path)
    with pytest.raises(InputError, match="as users="):
        from_recbole(checkpoints / "BPR.pth", trust_pickle=True, data_path=tmp_path)
