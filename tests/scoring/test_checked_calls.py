import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from sirea_audit import Binary, InputError, ModelError, Rating, TopN
from sirea_audit.models import checked
from tests.helpers import docks_women, people, rating_test


class Catalogue:
    def __init__(self, value):
        self.value = value

    def score_catalogue(self, users, items):
        return np.where(np.asarray(items) == "i1", self.value, 1.0) * np.ones((len(users), 1))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda pairs: 1 / 0, "'mine' raised ZeroDivisionError"),
        (lambda pairs: np.ones(len(pairs) - 1), "'mine' returned 119 predictions for 120 rows.*user 'u000'"),
        (lambda pairs: 4.0, "'mine' returned an array of shape"),
        (lambda pairs: np.ones((len(pairs), 2)), r"'mine' returned an array of shape \(120, 2\)"),
        (lambda pairs: None, "'mine' did not return numbers"),
        (lambda pairs: pairs["gender"], "'mine' did not return numbers"),
        (
            lambda pairs: np.where(pairs["item_id"] == "i1", np.nan, 4),
            "'mine' .* 40 of 120.*'u000', item 'i1'",
        ),
        (lambda pairs: np.full(len(pairs), np.inf), "'mine' returned NaN or infinity"),
    ],
)
def test_a_faulty_model_is_named(model, message):
    with pytest.raises(ModelError, match=message):
        rating_test({"sound": docks_women(1), "mine": model})


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_faulty_catalogue_names_the_pair(value):
    with pytest.raises(ModelError, match=r"'mine'.*NaN.*user 'u000', item 'i1'"):
        rating_test({"mine": Catalogue(value)}, task=TopN())


def test_logits_are_not_taken_for_probabilities():
    with pytest.raises(ModelError, match="logits"):
        rating_test({"mine": docks_women(1)}, task=Binary())


def test_ratings_on_another_scale_are_not_bounded_into_fairness():
    with pytest.raises(ModelError, match="scale 1 to 5"):
        rating_test({"mine": lambda pairs: 20 * docks_women(1)(pairs)}, task=Rating(scale=(1, 5)))


@pytest.mark.parametrize(
    ("models", "message"),
    [({}, "no model"), ({"m": Ridge()}, "from_estimator"), ({"m": "model.pkl"}, "gives no predictions")],
)
def test_what_is_no_model_is_refused(models, message):
    with pytest.raises(InputError, match=message):
        rating_test(models)


def test_pairs_arrive_in_batches_and_a_reordered_series_is_realigned(monkeypatch):
    monkeypatch.setattr(checked, "BATCH_ROWS", 50)
    sizes = []

    def model(pairs):
        sizes.append(len(pairs))
        return pd.Series(pairs["n"]).sort_values(ascending=False)

    pairs = pd.DataFrame({"user_id": "u", "item_id": "i", "n": np.arange(120.0)})
    assert checked.CheckedModel("m", model).pairs(pairs).tolist() == list(range(120))
    assert sizes == [50, 50, 20]


def test_a_model_that_edits_its_input_harms_no_other():
    def rude(pairs):
        answer = docks_women(1)(pairs)
        pairs.loc[:, "gender"] = "M"
        return answer

    data = people()
    result = rating_test({"rude": rude, "next": docks_women(1)}, data)
    assert result.models["next"].mean_sts.estimate == pytest.approx((2 / 3 + 3 / 4) / 2)
    assert data.users["gender"].nunique() == 2


def test_unknown_users_are_an_error_or_a_counted_exclusion():
    model = docks_women(1)
    model.known_users = [f"u{n:03}" for n in range(38)]
    with pytest.raises(ModelError, match=r"'mine'.* 2 .* 40 .*'u038', 'u039'"):
        rating_test({"mine": model})
    result = rating_test({"mine": model}, unknown_users="exclude")
    assert (result.counts["users_unknown_to_a_model"], result.counts["test_rows_unknown_to_a_model"]) == (
        2,
        6,
    )
    assert len(result.scores) == 114


class Retrieving:
    """Its scores are blind, and its lists leave women's test items out."""

    def score(self, pairs):
        return pairs["item_id"].map({"i0": 3, "i1": 2, "i2": 1})

    def recommend(self, users, k):
        return users.assign(item_id=np.where(users["gender"] == "F", "seen", "i0"), rank=1)


def test_a_model_with_scores_and_lists_is_ranked_by_its_lists():
    assert rating_test({"m": Retrieving()}, task=TopN(k=1)).scores["m"].tolist() == [0] * 40
    assert rating_test({"m": Retrieving()}).scores["m"].min() == 1

    class OneAtATime(Retrieving):
        def recommend(self, user_id, n):
            raise NotImplementedError

    assert rating_test({"m": OneAtATime()}, task=TopN(k=1)).scores["m"].min() == 1
