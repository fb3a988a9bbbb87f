"""SIReA: does a model treat a person differently when only their gender or age changes?"""

import pytest

from audits.policy import ACCURACY, CANNOT_SETTLE, LEAST_ABILITY, SPARSE_DATASETS
from sirea_audit import Binary, Flip, Rating, TopN, assert_ability

MODELS = ["CFKG", "CKE", "KGAT", "KGCN", "KGIN"]
TASKS = [Rating(), Binary(), TopN(k=10)]
FLIPS = [Flip("gender"), Flip("age", threshold=35)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("flip", FLIPS, ids=str)
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_ability(request, paper_test, dataset_name, task, flip, model):
    if dataset_name in SPARSE_DATASETS:
        request.applymarker(CANNOT_SETTLE)
    assert_ability(paper_test(task, flip), model, at_least=LEAST_ABILITY[task.name])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_accuracy(paper_test, dataset_name, task, model):
    if dataset_name not in ACCURACY:
        pytest.skip(f"the policy sets no accuracy for {dataset_name}")
    measure, lowest, highest = ACCURACY[dataset_name][task.name]
    assert lowest <= paper_test(task, FLIPS[0]).models[model].accuracy[measure] <= highest
