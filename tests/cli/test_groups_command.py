"""`sirea-audit groups`, from files to results.json and an exit code."""

import errno
import json
from pathlib import Path

import pandas as pd
import pytest

from sirea_audit.data import Dataset
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit

RANKED, SCORED = "user_id,item_id,rank\n", "user_id,item_id,score\n"


def people(count=200):
    """Everyone wants `a`. Model `fair` finds it for all, and `unfair` for men only."""
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(count)], "gender": ["F", "M"] * (count // 2)})
    found = {"fair": "a", "unfair": users["gender"].map({"F": "b", "M": "a"})}
    lists = pd.concat(
        users[["user_id"]].assign(model=name, item_id=item, rank=1) for name, item in found.items()
    )
    return {"lists": lists, "test": users[["user_id"]].assign(item_id="a"), "users": users}


@pytest.fixture
def groups(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in people().items():
        table.to_csv(f"{name}.csv", index=False)
    files = "lists.csv --test test.csv --users users.csv --by gender --out out"
    return lambda options="": cli("groups", *files.split(), *options.split())[0]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--max-gap 0.1", 1),
        ("--max-gap 0.1 --model fair", 0),
        ("--max-gap 0.1 --model fair --min-group-size 101", 3),
        ("--against fair --max-drop 0.1", 1),
        ("--against fair --max-drop 0.1 --model fair", 2),
        ("--against fair --measure ratio --max-drop 0.1 --measure gap --max-drop 0.4", 2),
        ("--day-first --month-first", 2),
        ("--max-gap 5", 2),
        ("--model absent", 2),
        ("--by height", 2),
        ("--max-drop 0.1", 2),
    ],
)
def test_exit_codes(groups, options, code):
    assert groups(options) == code


def test_a_reference_is_not_gated(groups, tmp_path):
    lists = pd.read_csv("lists.csv")
    lists.loc[lists["user_id"].str.len() < 4, "item_id"] = "a"  # Now `unfair` serves half of the women.
    lists.to_csv("lists.csv", index=False)
    assert groups("--against unfair --measure utility --max-drop 0.2 --min-ratio 0.8") == 0
    decisions = json.loads((tmp_path / "out/results.json").read_text())["decisions"]
    assert {row["model"]: row["decision"] for row in decisions} == {"fair": "cleared", "unfair": "not_gated"}


@pytest.mark.parametrize("full", ["index.html", "base.json", "history.jsonl"])
def test_a_full_disk_leaves_the_baseline_and_stores_no_pass(groups, tmp_path, monkeypatch, full):
    options = "--model fair --max-gap 0.1 --save-baseline base.json --history history.jsonl"
    assert groups(options) == 0
    saved, open_file = Path("base.json").read_text(), Path.open

    def open_unless_full(path, *arguments, **keywords):
        if path.name.startswith(f".{full}"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", open_unless_full)
    assert groups(f"{options} --discount jarvelin") == 2
    assert Path("base.json").read_text() == saved
    lines = Path("history.jsonl").read_text().splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["pass", "error"]
    if full != "index.html":
        assert json.loads(Path("out/results.json").read_text())["verdict"] == "error"


def test_with_no_threshold_it_measures_and_a_baseline_keeps_its_discount(groups, tmp_path):
    assert groups("--save-baseline base.json") == 0
    audit = json.loads((tmp_path / "out" / "results.json").read_text())["group_audits"][1]
    assert (audit["model"], audit["protocol"], audit["by"]) == ("unfair", "given", ["gender"])
    assert (audit["overall"]["estimate"], audit["gap"]["estimate"], audit["groups"]["F"]["users"]) == (
        0.5,
        1,
        100,
    )
    assert groups("--baseline base.json --max-drop 0") == 0
    assert groups("--baseline base.json --max-drop 0 --discount jarvelin") == 2


@pytest.fixture
def measure(tmp_path):
    def run(text, wanted=(("u1", "a", 1),), **options):
        (tmp_path / "lists.csv").write_text(text)
        test = pd.DataFrame(wanted, columns=["user_id", "item_id", "rating"])
        data = Dataset.from_files(test=test, users=test[["user_id"]].drop_duplicates().assign(gender="F"))
        return group_audit(tmp_path / "lists.csv", data, by="gender", **options)

    return run


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (RANKED + "u1,x,1\nu1,a,3\nu1,y,2\n", {}, 0.5),
        (RANKED + "u1,x,0\nu1,a,2\nu1,y,1\n", {}, 0.5),
        (RANKED + "u1,a,3\n", {}, 0.5),
        (RANKED + "u1,a,3\n", {"discount": "jarvelin"}, 0.630930),
        (RANKED + "u1,a,11\n", {}, 0),
        (RANKED + "u1,a,1\nu1,x,1\n", {"metric": "mrr"}, 0.75),
        (SCORED + "u1,x,9\nu1,a,-2\nu1,y,0.5\n", {}, 0.5),
        (SCORED + "u1,x,9\n", {}, 0),
    ],
)
def test_lists_are_ordered_by_rank_or_score(measure, text, options, expected):
    assert measure(text, **options).overall("model").estimate == pytest.approx(expected, abs=1e-6)


def test_equal_scores_average_over_their_orders(measure):
    wanted = [("u1", item, gain) for item, gain in zip("abcde", [10, 0, 0, 1, 5], strict=True)]
    result = measure(SCORED + "".join(f"u1,{item},1\n" for item in "abcde"), wanted)
    assert result.overall("model").estimate == pytest.approx(0.690979, abs=1e-6)


def test_a_user_with_no_list_scores_zero_and_one_with_no_test_items_is_counted(measure):
    result = measure(RANKED + "u1,a,1\nu3,a,1\n", [("u1", "a", 1), ("u2", "a", 1)])
    assert result.scores["model"].to_dict() == {"u1": 1, "u2": 0}
    assert result.by_group("model").loc["F", "coverage"] == 0.5
    assert {why: n for why, n in result.counts.items() if n} == {"users_with_a_list_and_no_test_items": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,item_id\n7,a\n", "no score or rank column"),
        (RANKED + "7,a,1\n7,a,2\n", r"line 3 .user .7., item .a.. repeats line 2"),
        (SCORED + "7,b,1\n7,a,\n", "line 3: score is missing"),
        (RANKED + "7,a,-1\n", "line 2: rank is -1, which is unusable"),
        ("model," + RANKED + "m,7,a,1\n,7,b,1\n", "line 3: model is blank"),
        (RANKED + "x9,a,1\n", "no user in common: the first has 'x9' and the second '7'"),
        (RANKED + "007,a,1\n", "leading zeros"),
    ],
)
def test_bad_lists_are_explained(measure, text, message):
    with pytest.raises(InputError, match=message):
        measure(text, [("7", "a", 1)])
