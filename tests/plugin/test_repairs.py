import pytest

REPAIR = """
def test_repair(sirea):
    data = example_dataset(users=600)
    means = data.train.groupby("item_id")["rating"].mean()
    horror = data.items.set_index("item_id")["genres"] == "horror"
    rules = [Rule("provider_exposure", at_least=0.5)]
    model = lambda pairs: pairs["item_id"].map(means - horror * 1.0)
    sirea.record(repair(model, data, rules=rules, providers="genres", max_loss={max_loss}))
"""


@pytest.mark.parametrize(("max_loss", "code"), [(0.45, 0), (0.0001, 1)])
def test_a_recorded_repair_decides_its_test(run, max_loss, code):
    outcome, document = run(REPAIR.format(max_loss=max_loss))
    assert outcome.ret == code
    assert [check["measure"] for check in document["checks"]] == ["provider_exposure", "utility"]
