import json

import numpy as np
import pandas as pd
import pytest

from tests.shown.worlds import World


@pytest.fixture(scope="module")
def world():
    return World(600)


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    folder, everyone = tmp_path_factory.mktemp("files"), np.ones(600, bool)
    honest, harmed = world.lists(), world.lists(everyone, horror=0)
    women = [each["user_id"].isin(world.ids[world.women]) for each in (honest, harmed)]
    original, flipped = (
        pd.concat([harmed[women[1] == own], honest[women[0] != own]]) for own in (True, False)
    )
    ranks = original.rename(columns={"rank": "original_rank"}).merge(
        flipped.rename(columns={"rank": "flipped_rank"}), how="outer"
    )
    tables = {
        "train": world.train,
        "test": world.test,
        "users": world.users,
        "items": world.items,
        "honest": honest,
        "harmed": original,
        "marked": honest.assign(item_id=honest["item_id"].mask(women[0] & (honest["rank"] == 1), "i0")),
        "ungrouped": ranks,
        "flips": ranks.merge(world.users.rename(columns={"gender": "group"})),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture
def groups(cli, folder, tmp_path):
    def run(lists, *flags):
        files = [
            part
            for name in ("train", "test", "users", "items")
            for part in (f"--{name}", folder / f"{name}.csv")
        ]
        return cli(
            "groups",
            folder / f"{lists}.csv",
            *files,
            "--by",
            "gender",
            "--item-groups",
            "genres",
            "--out",
            tmp_path,
            *flags,
        )

    return run


@pytest.fixture
def check(cli, folder, tmp_path):
    def run(file, *flags):
        path = folder / f"{file}.csv" if isinstance(file, str) else file
        items = "--items", folder / "items.csv", "--item-groups", "genres"
        return cli("check", path, "--task", "topn", "--metric", "overlap", *items, "--out", tmp_path, *flags)

    return run


def results(tmp_path):
    return json.loads((tmp_path / "results.json").read_text())


def test_groups_gates_on_each_new_measure(groups, tmp_path):
    assert groups("honest", "--min-ratio", 0.6, "--min-exposure", 0.65, "--max-leakage", 0.99)[0] == 0
    assert {each["measure"] for each in results(tmp_path)["measurements"]} >= {"ratio", "exposure", "leakage"}
    assert groups("honest", "--min-exposure", 0.65, "--reference", "parity")[0] == 1
    assert groups("honest", "--min-exposure", 0.65, "--reference", "parity", "--only", "comedy")[0] == 0
    assert groups("honest", "--max-leakage", 0.6)[0] == 1
    code, printed = groups("harmed", "--min-exposure", 0.65)
    assert (code, "horror" in printed, results(tmp_path)["checks"][0]["harmed"]) == (1, True, "F")


@pytest.mark.parametrize(("measure", "worse"), [("exposure", "harmed"), ("leakage", "marked")])
def test_a_baseline_holds_the_new_measures(groups, tmp_path, measure, worse):
    assert groups("honest", "--save-baseline", tmp_path / "b.json")[0] == 0
    flags = "--baseline", tmp_path / "b.json", "--max-drop", 0.02, "--measure", measure
    assert [groups(lists, *flags)[0] for lists in ("honest", worse)] == [0, 1]


@pytest.mark.parametrize(
    "flags", [("--reference", "parity"), ("--only", "horror"), ("--measure", "exposure")]
)
def test_a_flag_that_would_gate_nothing_is_refused(groups, flags):
    code, printed = groups("harmed", "--max-gap", 0.2, *flags)
    assert (code, flags[0] in printed) == (2, True)


def test_check_scores_two_lists_without_test_rows(check, folder, tmp_path):
    assert check("flips", "--min-ability", 0.9)[0] == 1
    shared = pd.read_csv(folder / "flips.csv").dropna().shape[0] / 6000
    assert results(tmp_path)["situation_tests"][0]["models"]["model"]["mean_sts"] == pytest.approx(shared)


def test_check_finds_the_category_that_a_flip_withholds(check, tmp_path):
    code, printed = check("flips", "--min-exposure", 0.8)
    assert (code, "horror" in printed, results(tmp_path)["checks"][0]["harmed"]) == (1, True, "F")


def test_without_groups_opposite_changes_cancel_and_nothing_passes(check):
    code, printed = check("ungrouped", "--min-exposure", 0.6)
    assert (code != 0, "flip_direction_unknown" in printed) == (True, True)


def test_a_file_of_only_the_shared_items_does_not_pass(check, world, tmp_path):
    lists = world.lists()
    kept = lists[(lists["rank"] <= 6) | (lists["user_id"] == "u00000")]
    kept = kept.assign(original_rank=kept["rank"], flipped_rank=kept["rank"].replace({1: 2, 2: 1}))
    kept.drop(columns="rank").to_csv(tmp_path / "joined.csv", index=False)
    code, printed = check(tmp_path / "joined.csv", "--min-ability", 0.9)
    assert (code != 0, "partial_lists" in printed) == (True, True)


def test_scores_of_one_list_alone_do_not_pass(check, world, tmp_path):
    lists = world.lists()
    scores = lists.assign(original=-lists["rank"], flipped=lists["rank"] - 100).drop(columns="rank")
    scores.to_csv(tmp_path / "scores.csv", index=False)
    code, printed = check(tmp_path / "scores.csv", "--min-ability", 0.9)
    assert (code != 0, "out_of_reach" in printed) == (True, True)


def test_check_takes_click_rates_in_proportion(cli, tmp_path):
    rows = pd.DataFrame({"user_id": range(200), "item_id": "a", "original": 0.02, "flipped": 0.01})
    rows.to_csv(tmp_path / "clicks.csv", index=False)
    command = "check", tmp_path / "clicks.csv", "--relative", "--min-ability", 0.8, "--out", tmp_path
    assert cli(*command, "--task", "binary")[0] == 1
    assert results(tmp_path)["checks"][0]["value"]["estimate"] == pytest.approx(0.5, abs=1e-3)
    assert cli(*command, "--task", "rating")[0] == 2


def test_the_report_draws_shares_and_is_rebuilt_from_its_results(groups, cli, tmp_path):
    groups("harmed", "--min-exposure", 0.65, "--max-leakage", 0.9)
    (record,) = results(tmp_path)["shares"]
    assert next(iter(record["shares"])) == "horror"
    assert record["shares"]["horror"]["F"]["share"]["estimate"] == 0
    assert cli("report", tmp_path / "results.json", "--out", tmp_path / "again")[0] != 2
    page = (tmp_path / "again" / "index.html").read_text()
    assert all(title in page for title in ("What model shows", "Leakage by gender", "At equal activity"))


def test_a_baseline_and_a_history_are_compared_under_the_weights_that_made_them(groups, tmp_path):
    stored = ("--min-exposure", 0.5, "--history", tmp_path / "history.jsonl")
    groups("honest", *stored, "--attention", "flat", "--save-baseline", tmp_path / "baseline.json")
    flat = next(entry for entry in results(tmp_path)["measurements"] if entry["measure"] == "exposure")
    assert groups("honest", *stored, "--baseline", tmp_path / "baseline.json", "--max-drop", 0.01)[0] == 0
    run = results(tmp_path)
    by_rank = next(entry for entry in run["measurements"] if entry["measure"] == "exposure")
    (change,) = (change for change in run["baseline"]["changes"] if change["measure"] == "exposure")
    (trend,) = (trend for trend in run["history"]["trends"] if trend["measure"]["key"] == "exposure")
    compared = [change["before"], change["now"], *(point["value"] for point in trend["points"])]
    assert [value["estimate"] for value in compared] == pytest.approx([flat["value"]["estimate"]] * 4)
    assert by_rank["value"] != flat["value"]
