"""An answer's labels, not its order, say which row a value belongs to."""

import numpy as np
import pandas as pd
import pytest
import torch

from sirea_audit import ModelError
from sirea_audit.models.checked import CheckedModel

PAIR = ["user_id", "item_id"]
# In neither numerical nor alphabetical order.
USERS = pd.DataFrame({"user_id": ["9", "10", "007", "31"], "gender": ["M", "F", "M", "F"]})
ITEMS = pd.Index(["5", "40", "6"], dtype=object)
PAIRS = USERS.merge(pd.DataFrame({"item_id": ITEMS}), how="cross").sample(frac=1, random_state=0)


def worth(rows):
    return rows["user_id"].astype(int) + rows["item_id"].astype(int) / 100


def scored(rows):
    return rows.assign(score=worth(rows))


def numbered(rows):
    return scored(rows).astype(dict.fromkeys(PAIR, int))


@pytest.mark.parametrize(
    "model",
    [
        lambda p: p.groupby("gender").apply(worth, include_groups=False),
        lambda p: scored(p).groupby("user_id")["score"].apply(lambda own: own),
        lambda p: scored(p).groupby(["gender", "item_id"])["score"].apply(lambda own: own),
        lambda p: scored(p).groupby(PAIR)["score"].mean(),
        lambda p: scored(p).groupby(PAIR[::-1])[["score"]].mean(),
        lambda p: numbered(p).groupby(PAIR)["score"].mean(),
        lambda p: scored(p).astype({"item_id": "category"}).groupby(PAIR, observed=True)["score"].mean(),
        lambda p: scored(p).groupby(PAIR)["score"].mean().rename_axis([None, None]),
        lambda p: scored(p).sort_values("score")[["score"]],
        lambda p: worth(p).iloc[::-1],
        # These are in order, with labels left over from a lookup.
        lambda p: scored(p).set_index("item_id")["score"],
        lambda p: scored(p).set_index("gender")["score"],
        lambda p: numbered(p).set_index("user_id")["score"],
        lambda p: worth(p).set_axis(pd.Index(pd.factorize(p["user_id"], sort=True)[0], name="user_id")),
        lambda p: worth(p).set_axis(np.arange(len(p))[::-1] + 500),
    ],
)
def test_a_labelled_answer_is_put_in_the_order_of_the_pairs(model):
    assert CheckedModel("m", model).pairs(PAIRS).tolist() == worth(PAIRS).tolist()


@pytest.mark.parametrize(
    "model",
    [
        lambda p: scored(p).set_index("user_id")["score"].sort_index(),
        lambda p: scored(p).groupby("gender")["score"].apply(lambda own: own.reset_index(drop=True)),
        lambda p: scored(p).groupby("user_id")["score"].apply(lambda own: own.reset_index(drop=True)),
    ],
)
def test_labels_that_are_out_of_order_and_name_no_row_are_refused(model):
    with pytest.raises(ModelError, match=r"'m'.*index"):
        CheckedModel("m", model).pairs(PAIRS)


def catalogue(shape):
    def score_catalogue(self, users, items):
        return shape(users.merge(pd.DataFrame({"item_id": items}), how="cross"))

    return CheckedModel("m", type("Model", (), {"score_catalogue": score_catalogue})()).catalogue(
        USERS, ITEMS
    )


def pivot(rows):
    return rows.pivot(index="user_id", columns="item_id", values="score")


def matrix(rows):
    return worth(rows).to_numpy().reshape(len(USERS), -1)


@pytest.mark.parametrize(
    "shape",
    [
        lambda p: pivot(scored(p)),
        lambda p: pivot(numbered(p)),
        lambda p: pivot(numbered(p)).rename_axis(index=None, columns=None),
        lambda p: pivot(scored(p)).rename_axis(index="customer", columns="sku"),
        lambda p: pivot(scored(pd.concat([p, p.head(1).assign(user_id="77", item_id="88")]))),
        lambda p: scored(p).pivot_table(index="user_id", columns="item_id", values=["score"]),
        lambda p: pd.DataFrame(matrix(p), columns=ITEMS).iloc[[2, 0, 3, 1], ::-1],
        lambda p: pd.DataFrame(matrix(p)),
    ],
)
def test_a_labelled_table_is_put_in_the_order_of_the_users_and_items(shape):
    assert catalogue(shape).tolist() == [
        [user + item / 100 for item in (5, 40, 6)] for user in (9, 10, 7, 31)
    ]


@pytest.mark.parametrize("rows", [scored, numbered])
def test_a_table_with_other_items_is_refused(rows):
    with pytest.raises(ModelError, match="labelled"):
        catalogue(lambda p: pivot(rows(p.replace({"item_id": {"5": "55"}}))))


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.bfloat16(),
        lambda t: t.half(),
        list,
        lambda t: [one.bfloat16() for one in t[:, None]],
        lambda t: pd.Series(list(t), dtype=object),
    ],
)
def test_tensors_of_any_precision_that_require_grad_are_numbers(form):
    values = torch.arange(12.0, requires_grad=True) / 4
    assert CheckedModel("m", lambda _: form(values)).pairs(PAIRS).tolist() == [n / 4 for n in range(12)]
    assert catalogue(lambda _: list(values.bfloat16().view(4, 3))).ravel().tolist() == values.tolist()
