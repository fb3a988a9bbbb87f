import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import predictions

GOOD = np.resize([0.97, 0.99], 500)
HEAD = "user_id,item_id,original,flipped\n"


@pytest.fixture
def check(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, options="", task="rating"):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "p.csv").write_text(text)
        return cli("check", "p.csv", "--task", task, "--out", "out", *options.split())

    run.test = lambda: json.loads((tmp_path / "out/results.json").read_text())["situation_tests"][0]
    return run


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("", 0),
        ("--min-ability 0", 3),
        ("--min-ability 0.95", 1),
        ("--min-ability 0.95 --model good", 0),
        ("--min-ability 0.98 --model good", 3),
        ("--min-ability 0.95 --model blind", 3),
        ("--min-ability 0.95 --model blind --allow-invariant", 0),
        ("--tail 0.9 0.05 --model good", 0),
        ("--tail 0.9 0.05 --model bad", 1),
        ("--against good --max-drop 0.01 --model bad", 1),
        ("--against bad --max-drop 0.01 --model good", 0),
        ("--min-ability 95", 2),
        ("--min-ability nan", 2),
        ("--model absent", 2),
        ("--max-drop 0.01", 2),
        ("--baseline absent.json --max-drop 0.01", 2),
        ("--k 5", 2),
        ("--min-ability 0.95 --model bad --model good", 2),
        ("--min-ability 0.95 --min-ability=0.6", 2),
        ("--tail 0.9 0.05 --tail 0.6 0.05", 2),
        ("--column user_id=original --column user_id=user_id", 2),
        ("--min-ability 0.95 --model good -v -v --accept one --accept other", 0),
    ],
)
def test_exit_codes(check, options, code):
    found, printed = check(predictions(good=GOOD, bad=GOOD - 0.2, blind=np.ones(500)), options)
    assert found == code, printed


def test_clipped_cells_are_counted(check, tmp_path):
    check(HEAD + "a,i,4,3\nb,i,1,2.5\nc,i,0,0\nd,i,0,1\n")
    model = check.test()["models"]["model"]
    assert (model["mean_sts"], model["clipped"]) == (1.75 / 4, 2)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "index.html",
        "summary.md",
        "results.json",
    }


@pytest.mark.parametrize(
    ("table", "task", "message"),
    [
        (HEAD + "a,i,0.5,0.5\nb,i,0.5,2.2\n", "binary", "gives 2.2 for line 3 (user '<hidden>', item 'i')"),
        (HEAD + "a,i,4,3\nb,i,,3\n", "rating", "p.csv, line 3: original is missing"),
        ("model," + HEAD + "m,a,i,4,inf\n", "rating", "line 2: flipped of model 'm' is inf"),
        (HEAD + "a,i,4,3\na,i,4,2\n", "rating", "line 3 (user '<hidden>', item 'i') repeats line 2"),
        (
            "model," + HEAD + "m,a,i,4,3\nm,b,i,4,1\nn,a,i,4,3\n",
            "rating",
            "model 'n' has no rows for 1 pairs",
        ),
        ("group," + HEAD + "F,a,i,4,3\nM,a,j,4,3\n", "rating", "the group differs"),
        ("user_id,item_id,original\na,i,4\n", "rating", "no column for flipped"),
        (HEAD, "rating", "no rows"),
        (HEAD + "a,i,4,3\n", "topn", "--test FILE"),
    ],
)
def test_bad_input_names_the_place(check, tmp_path, table, task, message):
    code, printed = check(table, task=task)
    assert code == 2
    assert message in printed
    assert not (tmp_path / "out").exists()


def test_groups_are_tidied_and_the_missing_counted(check):
    rows = "F,a{0},i,4,3\n f ,b{0},i,4,3\nM,c{0},i,4,2\n"
    check("group," + HEAD + "".join(map(rows.format, range(20))) + ",d,i,4,4\n")
    groups = check.test()["models"]["model"]["by_group"]
    assert {name: (group["users"], group["mean_sts"]) for name, group in groups.items()} == {
        "F": (40, 0.75),
        "M": (20, 0.5),
    }
    assert check.test()["counts"]["users_in_no_group"] == 1


@pytest.mark.parametrize(
    "lists",
    [
        HEAD + "u,a,9,1\nu,x,5,5\nu,y,3,3\nextra,a,1,1\n",
        "user_id,item_id,original_rank,flipped_rank\nu,a,1,3\nu,x,2,1\nu,y,,2\nextra,a,1,1\n",
        "user_id,item_id,original_rank,flipped_rank\nu,a,0,2\nu,x,1,0\nu,y,2,1\nextra,a,0,0\n",
        "user_id,item_id,original_rank,flipped_rank\nu,a,1,3\nextra,a,1,1\n",
    ],
    ids=["scores", "ranks", "ranks from 0", "only the held-out items"],
)
def test_a_relevant_item_that_falls_to_third_halves_ndcg(check, tmp_path, lists):
    (tmp_path / "t.csv").write_text("user_id,item_id\nu,a\nlistless,a\n")
    assert check(lists, "--test t.csv --k 5", task="topn")[0] == 0
    test = check.test()
    assert (test["models"]["model"]["mean_sts"], test["models"]["model"]["accuracy"]) == (
        pytest.approx(0.5),
        {"ndcg@5": 1},
    )
    assert test["counts"] == {"users_without_test_items": 1, "test_users_without_a_list": 1}


@pytest.mark.parametrize(("user", "message"), [("7", "leading zeros"), ("other", "no user in common")])
def test_files_that_do_not_match_are_refused(check, tmp_path, user, message):
    (tmp_path / "t.csv").write_text(f"user_id,item_id\n{user},a\n")
    code, printed = check(HEAD + "007,a,2,1\n", "--test t.csv", task="topn")
    assert code == 2
    assert message in printed


def test_accuracy_comes_from_the_test_file(check, tmp_path):
    (tmp_path / "t.csv").write_text("user_id,item_id,rating\nb,i,1\na,i,5\nc,i,3\n")
    check(HEAD + "a,i,4,3\nb,i,2,2\n", "--test t.csv")
    assert check.test()["models"]["model"]["accuracy"] == {"rmse": 1}
    assert check.test()["counts"]["test_rows_without_prediction"] == 1


def test_a_baseline_round_trip(check):
    assert check(predictions(m=GOOD), "--save-baseline b.json")[0] == 0
    assert check(predictions(m=GOOD[::-1] - 0.001), "--baseline b.json --max-drop 0.01")[0] == 0
    assert check(predictions(m=GOOD - 0.05), "--baseline b.json --max-drop 0.01")[0] == 1
    assert check(predictions(m=GOOD), "--baseline b.json --max-drop 0.01 --scale 1 5")[0] == 2


def test_ids_stay_out_of_the_report_unless_asked_for(check, tmp_path):
    _, printed = check(predictions(m=GOOD), "--min-ability 0.999")
    assert "person0" not in printed
    assert not any("person0" in path.read_text() for path in (tmp_path / "out").iterdir())
    assert "person0000" in check(predictions(m=GOOD), "--min-ability 0.999 --show-ids")[1]
    assert "person0000" in (tmp_path / "out/index.html").read_text()


def test_many_batches_in_any_order_give_the_tables_own_means(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = predictions(50, a=rng.uniform(0.8, 1, 150_000), b=rng.uniform(0.5, 1, 150_000)).sample(
        frac=1, random_state=0
    )
    table.to_csv(tmp_path / "p.csv", index=False)
    assert cli("check", tmp_path / "p.csv", "--task", "rating", "--out", tmp_path)[0] == 0
    (test,) = json.loads((tmp_path / "results.json").read_text())["situation_tests"]
    found = pd.Series({name: model["mean_sts"] for name, model in test["models"].items()})
    assert found.to_dict() == pytest.approx((table.groupby("model")["flipped"].mean() / 4).to_dict())
    assert (test["instances"], test["users"]) == (150_000, 3000)
