import shutil

import numpy as np
import pytest
import torch

from sirea_audit import Binary, Flip, InputError, TopN, situation_test
from sirea_audit.models import from_recbole


def test_a_pickle_is_not_even_opened_without_the_users_word(tmp_path):
    with pytest.raises(InputError, match="trust_pickle=True"):
        from_recbole(tmp_path / "absent.pth")


def test_a_split_that_the_seed_does_not_repeat_is_refused(checkpoints):
    with pytest.raises(InputError, match="not the split that it was trained on"):
        from_recbole(checkpoints / "careless.pth", trust_pickle=True)


def test_moved_data_are_asked_for_and_never_downloaded(checkpoints, tmp_path):
    with pytest.raises(InputError, match=r"toy\.inter, is not in"):
        from_recbole(checkpoints / "FM.pth", trust_pickle=True, data_path=tmp_path / "moved")
    shutil.copytree(checkpoints / "toy", tmp_path / "moved")
    _, data = from_recbole(checkpoints / "FM.pth", trust_pickle=True, data_path=tmp_path / "moved")
    assert "repeats the recorded validation auc" in data.notes[-1]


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
