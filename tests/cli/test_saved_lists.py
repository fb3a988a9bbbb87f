"""Saved lists in the commands: what orders them, what pads them, and what reaches the terminal."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit import (
    Dataset,
    Flip,
    InputError,
    TopN,
    group_audit,
    load_lists,
    score_predictions,
    situation_test,
)
from sirea_audit.models import order

USERS = pd.DataFrame({"user_id": range(1, 61), "gender": ["F", "M"] * 30})
TEST = USERS[["user_id"]].assign(item_id=100)
#: Item 100 is first for men and fourth for women, so their reciprocal ranks are 1 and 1/4.
ITEMS = USERS["gender"].map({"M": [100, 101, 102, 103], "F": [103, 102, 101, 100]})
SCORES = [0.9, 0.7, 0.5, 0.3]
NESTED = USERS[["user_id"]].assign(items=ITEMS)
LISTS = NESTED.explode("items", ignore_index=True).rename(columns={"items": "item_id"}).infer_objects()
RANK = np.tile([1, 2, 3, 4], 60)
SCORED = LISTS.assign(score=SCORES * 60)
RIGHT = {"F": 0.25, "M": 1.0}


def csv(table, **options):
    return table.to_csv(index=False, **options)


def padded(item, score):
    return csv(pd.concat([SCORED, *[USERS[["user_id"]].assign(item_id=item, score=score)] * 2]))


def personalize():
    answers = [
        {
            "input": {"userId": str(user)},
            "output": {"recommendedItems": items, "scores": SCORES},
            "error": None,
        }
        for user, items in NESTED.to_numpy()
    ]
    failed = {"input": {"userId": "999"}, "output": None, "error": "no such user"}
    return "\n".join(map(json.dumps, [failed, *answers]))


def scored_items(write):
    return ITEMS.map(lambda items: write(list(zip(items, SCORES, strict=True))[::-1]))


FORMS = {
    "shuffled": csv(SCORED.assign(rank=RANK).sample(frac=1, random_state=0)),
    "position that agrees": csv(SCORED.assign(position=RANK - 1)),
    "score called rating": csv(SCORED.rename(columns={"score": "rating"})),
    "Surprise": csv(SCORED.set_axis(["uid", "iid", "est"], axis=1).assign(r_ui=3)),
    "Elliot": csv(SCORED, sep="\t", header=False),
    "cells of item_id": csv(USERS[["user_id"]].assign(item_id=ITEMS.map(lambda v: "|".join(map(str, v))))),
    "TREC, ordered by score": "".join(f"{u:.0f} Q0 {i:.0f} 0 {s} mine\n" for u, i, s in SCORED.to_numpy()),
    "Kaggle": csv(
        pd.DataFrame(
            {"customer_id": USERS["user_id"], "prediction": ITEMS.map(lambda v: " ".join(map(str, v)))}
        )
    ),
    "adjacency": "".join(f"{user} {' '.join(map(str, items))}\n" for user, items in NESTED.to_numpy()),
    "Personalize": personalize(),
    "Spark": NESTED[["user_id"]]
    .assign(recommendations=scored_items(lambda pairs: [{"movieId": i, "rating": s} for i, s in pairs[::-1]]))
    .to_parquet(),
    "ranx": json.dumps(dict(zip(USERS["user_id"], scored_items(dict), strict=True))),
    "padded with -1": padded(-1, np.nan),
    "padded with 0": padded(0, 1.0),
    "minus infinity": padded(100, -np.inf),
    "the lowest float": padded(100, np.finfo(np.float32).min),
    "a score that is not needed": csv(LISTS.assign(rank=RANK, score="high")),
}


@pytest.fixture
def groups(cli, tmp_path, monkeypatch):
    """The exit code, what was printed, and each group's mean reciprocal rank."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(order, "BLOCK_ROWS", 50)

    def run(lists, *options, **files):
        arguments = ["--by", "gender", "--metric", "mrr@10", "--out", "out", *options]
        for name, content in {"lists": lists, "test": csv(TEST), "users": csv(USERS), **files}.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
            arguments += [name] if name == "lists" else [f"--{name}", name]
        code, printed = cli("groups", *arguments)
        if code == 2:
            return code, printed, None
        [audit] = json.loads(Path("out/results.json").read_text())["group_audits"]
        return code, printed, {name: round(group["estimate"], 9) for name, group in audit["groups"].items()}

    return run


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(order, "BLOCK_ROWS", 50)
    return Dataset.from_files(test=TEST, users=USERS)


def means(models, data):
    result = group_audit(models, data, by="gender", metric="mrr@10")
    return (
        result.scores[result.models[0]]
        .groupby(data.users.set_index("user_id")["gender"])
        .mean()
        .round(9)
        .to_dict()
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_lists_gives_the_same_means(data, tmp_path, form):
    path = tmp_path / "lists"
    path.write_bytes(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    assert means({"mine": path}, data) == RIGHT


def test_the_library_takes_a_table_of_several_models_or_one_of_them(data):
    both = pd.concat([SCORED.assign(model="a"), SCORED.assign(model="b", score=-SCORED["score"])])
    assert group_audit(both, data, by="gender").models == ("a", "b")
    assert means({"b": both}, data) == {"F": 1.0, "M": 0.25}
    with pytest.raises(InputError, match="those of the models 'a', 'b'"):
        means({"c": both}, data)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"rank": 0}, "rank is the same all down a list"),
        ({"rank": LISTS["user_id"]}, "rank is the same all down a list"),
        ({"rank": np.arange(240)}, "number the file's rows"),
        ({"rank": np.arange(240) % 80 + 1}, "number the file's rows"),
        ({"rank": SCORED["score"].rank(ascending=False, method="first")}, "number the file's rows"),
        ({"position": np.tile([2, 1, 3, 4], 60)}, "position disagrees with the scores in 60 places"),
        ({"rank": 5 - RANK}, "rank disagrees with the scores"),
    ],
    ids=["constant", "the user", "row number", "row of a part", "over all users", "position", "reversed"],
)
def test_ranks_that_are_no_order_are_refused_and_the_option_decides(data, columns, cause):
    with pytest.raises(InputError, match=f"{cause}.*--order score"):
        load_lists(SCORED.assign(**columns), data)
    assert means(load_lists(SCORED.assign(**columns), data, order="score"), data) == RIGHT


def test_the_other_orders(groups):
    assert "--order rows" in groups(csv(LISTS))[1]
    assert groups(csv(LISTS), "--order", "rows")[2] == RIGHT
    assert groups(csv(SCORED.assign(rank=5 - RANK)), "--order", "rank")[2] == {"F": 1.0, "M": 0.25}
    assert groups(csv(SCORED), "--order", "best")[0] == 2


def test_ranks_that_rearrange_the_scores_are_followed_with_a_warning(groups):
    _, printed, found = groups(csv(SCORED.assign(rank=np.tile([2, 1, 3, 4], 60))))
    assert found == {"F": 0.25, "M": 0.5}
    assert "rank disagrees with the scores in 60 places" in printed


#: Three training items head each man's list, which hides the whole gap.
TRAIN = USERS[USERS["gender"] == "M"][["user_id"]].merge(pd.DataFrame({"item_id": [7, 8, 9]}), how="cross")
WITH_SEEN = pd.concat([TRAIN.assign(score=TRAIN["item_id"]), SCORED])


@pytest.mark.parametrize("ranked", [False, True])
def test_training_items_on_the_lists_are_a_doubt_and_can_be_dropped(groups, ranked):
    ranks = WITH_SEEN.groupby("user_id")["score"].rank(ascending=False)
    lists = csv(WITH_SEEN.drop(columns="score").assign(rank=ranks) if ranked else WITH_SEEN)
    code, printed, found = groups(lists, "--max-gap", "0.2", train=csv(TRAIN))
    assert (code, found) == (3, {"F": 0.25, "M": 0.25})
    assert "90 of 330 recommendations" in printed
    assert "--drop-train-items" in printed
    code, _, found = groups(lists, "--max-gap", "0.2", "--drop-train-items", train=csv(TRAIN))
    assert (code, found) == (1, RIGHT)


def test_training_items_that_hide_nothing_do_not_block(groups):
    lists = pd.concat(
        [TRAIN.assign(score=0.1), LISTS.assign(item_id=[100, 101, 102, 103] * 60, score=SCORES * 60)]
    )
    train = pd.concat([TRAIN, pd.DataFrame({"user_id": 1, "item_id": range(200, 300)})])
    code, printed, _ = groups(csv(lists), "--max-gap", "0.3", train=csv(train))
    assert (code, "training_items_listed" in printed) == (0, True)


def test_repeats_can_be_hits_on_saved_lists_and_for_a_live_model(groups):
    assert "--keep-repeats" in groups(csv(SCORED), train=csv(TEST))[1]
    _, printed, found = groups(csv(SCORED), "--keep-repeats", train=csv(TEST))
    assert (found, "training_items_listed" in printed) == (RIGHT, False)
    data = Dataset.from_files(train=LISTS, test=TEST, users=USERS, keep_repeats=True)

    def model(pairs):
        return pairs["item_id"].astype(int) * pairs["gender"].map({"F": 1, "M": -1})

    assert means({"live": model}, data) == RIGHT
    flipped = situation_test({"live": model}, data, task=TopN(metric="mrr"), flip=Flip("gender"))
    assert flipped.scores["live"].round(9).tolist() == [0.25] * 60


SHOWN = LISTS.assign(bought=LISTS["item_id"] == 100)


def test_rows_that_say_no_are_no_hits_and_an_unnamed_verdict_blocks(groups):
    code, _, found = groups(
        csv(SCORED), "--max-gap", "0.3", test=csv(SHOWN.rename(columns={"bought": "clicked"}))
    )
    assert (code, found) == (1, RIGHT)
    code, printed, _ = groups(csv(SCORED), "--max-gap", "0.3", test=csv(SHOWN))
    assert (code, "--column liked=bought" in printed) == (3, True)
    assert groups(csv(SCORED), "--column", "liked=bought", test=csv(SHOWN))[2] == RIGHT


def test_a_mistyped_attribute_is_refused_before_the_other_files_are_read(groups):
    code, printed, _ = groups(b"\x80\x04", "--by", "gendr", test=b"\x80\x04")
    assert (code, "no attribute 'gendr'" in printed) == (2, True)


def test_columns_that_are_not_used_do_not_stop_the_audit(groups):
    files = {
        "users": csv(USERS.assign(age=["65+", *range(20, 79)])),
        "test": csv(TEST.assign(rating=[None, *[4] * 59], timestamp="01/02/2024")),
        "train": csv(TRAIN.assign(rating="good")),
    }
    assert groups(csv(SCORED), "--gain", "binary", **files)[2] == RIGHT
    assert "rating is missing" in groups(csv(SCORED), **files)[1]
    assert "line 2: '65+' in age" in groups(csv(SCORED), "--by", "age_band", **files)[1]


def test_only_what_bears_on_the_audit_reaches_the_terminal(groups):
    users = USERS.assign(gender=["Female", *USERS["gender"][1:]], region=["N", "North"] * 30)
    _, printed, found = groups(csv(SCORED), users=csv(users))
    assert (found, "'Female' as 'F'" in printed, "North" in printed) == (RIGHT, True, False)


def test_ranks_with_no_header_are_not_taken_for_scores(groups):
    bare = csv(LISTS.assign(rank=RANK * 1.0), header=False, sep="\t")
    assert groups(bare)[0] == 2
    assert groups(bare, "--names", "user_id,item_id,rank")[2] == RIGHT


def test_names_are_given_by_role_or_by_file(groups):
    bare = csv(SCORED[["score", "item_id", "user_id"]], header=False)
    for key in ("recommendations=", "lists=", ""):
        assert groups(bare, "--names", f"{key}score,item_id,user_id")[2] == RIGHT
    assert "no file of these" in groups(bare, "--names", "list=score,item_id,user_id")[1]


FLIPPED = {"original": ITEMS, "flipped": [[100, 101]] * 60}


@pytest.mark.parametrize(
    "predictions",
    [
        USERS[["user_id"]].assign(**FLIPPED),
        USERS[["user_id"]].assign(**{k: [" ".join(map(str, one)) for one in v] for k, v in FLIPPED.items()}),
        NESTED.assign(original=[SCORES] * 60, flipped=ITEMS.map(lambda items: [-one for one in items])),
        LISTS.assign(original=SCORED["score"], flipped=np.where(LISTS["item_id"] == 100, 0, -np.inf)),
    ],
    ids=["two lists", "two cells", "lists of scores", "minus infinity"],
)
def test_check_reads_lists_and_counts_only_relevant_rows(predictions):
    test = pd.concat([SHOWN, SHOWN.assign(bought=False)]).rename(columns={"bought": "label"})
    result = score_predictions(predictions, task=TopN(metric="mrr"), test=test)
    assert result.scores["model"].loc[["1", "2"]].round(9).tolist() == [0.25, 1.0]


def test_check_refuses_row_numbers_and_doubts_an_unnamed_verdict(cli, tmp_path):
    rows = np.arange(240)
    predictions = SCORED.assign(
        original=SCORED["score"], flipped=SCORED["score"] * 2, original_rank=rows, flipped_rank=rows
    )
    (tmp_path / "p").write_text(csv(predictions)), (tmp_path / "t").write_text(csv(SHOWN))
    command = ["check", tmp_path / "p", "--task", "topn", "--test", tmp_path / "t", "--out", tmp_path / "out"]
    code, printed = cli(*command)
    assert (code, "--order score" in printed) == (2, True)
    code, printed = cli(*command, "--order", "score", "--min-ability", "0.5")
    assert (code, "unused_label" in printed) == (3, True)


def test_the_manuals_examples_run(cli, tmp_path, monkeypatch):
    [page] = Path(__file__).parents[2].glob("docs/**/saved-lists.md")
    command, code = re.findall(r"^```\w+\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    WITH_SEEN.to_parquet("recs.parquet")
    for name, table in {"train": TRAIN, "test": TEST, "users": USERS}.items():
        table.to_csv(f"{name}.csv")
    assert cli(*command.split()[1:])[0] == 3
    exec(code, names := {})
    assert names["served"].overall("live").estimate == pytest.approx(1 / np.log2(5))
    assert names["unseen"].overall("model").estimate == pytest.approx((1 + 1 / np.log2(5)) / 2)
