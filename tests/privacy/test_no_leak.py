"""Marked ids and rare values are planted in the data, and every output of every kind of run is searched."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sirea_audit as sa
from sirea_audit import privacy
from sirea_audit.challenge import run
from sirea_audit.data import example_dataset
from tests.helpers import save_baseline

#: In every user id, name and rare value.
MARK = re.compile("zq(?:id|name|rare)", re.IGNORECASE)
PSEUDONYM = re.compile(r"\bu-(?!3fa91c07)[0-9a-f]{8}\b")
#: The 7 users of the team "small" all have this rate in the log, and nobody else does.
SMALL_RATE = re.compile(r"0\.7391|73\.9")
POLICY = """
data = { train = "train.csv", test = "test.csv", users = "users.csv", items = "items.csv" }
audit = { by = ["team"], item_groups = "genres", providers = "genres" }
models = { live = "lists.csv", candidate = "next.csv" }

[[rule]]
measure = "utility"
against = "live"
max_drop = 0.05
accept = ["small_groups"]

[[rule]]
measure = "exposure"
model = "candidate"
at_least = 0.8
"""
#: A proxy's probabilities all end in these digits.
CHANCE = re.compile(r"\.\d\d(?:7319|2681)")


def plant(folder):
    """Of 400 users, 7 are in the team "small", and 3 in teams of one or two."""
    data = example_dataset(users=400, items=40)
    ids = {user: f"ZQID{user}" for user in data.users["user_id"]}
    train, test, users = (
        frame.assign(user_id=frame["user_id"].map(ids)) for frame in (data.train, data.test, data.users)
    )
    teams = ["ZQRARE one", "ZQRARE two", "zqrare TWO", *["small"] * 7, *["north", "south"] * 195]
    users = users.assign(team=teams, full_name=[f"ZQNAME {n}" for n in range(400)])
    is_woman = users["gender"] == "F"
    lists = pd.concat(
        users[["user_id"]].assign(item_id=[f"i{(n + 3 * rank) % 40}" for n in range(400)], rank=rank)
        for rank in range(1, 11)
    )
    log = users.loc[users.index.repeat(23), ["user_id", "team"]].assign(item_id="i1")
    clicks = np.where(log.pop("team") == "small", 17, np.where(is_woman[log.index], 4, 8))
    log["timestamp"] = np.tile(np.arange(23), 400) * 86_400 + 1_700_000_000
    log["clicked"] = (np.tile(np.arange(23), 400) < clicks).astype(int)
    predictions = users[["user_id"]].assign(item_id="i1", group=teams, original=4, flipped=4 - 0.5 * is_woman)
    tables = {"train": train, "test": test, "users": users, "items": data.items, "lists": lists, "log": log}
    chance = np.where(is_woman, 0.607319, 0.207319) + np.arange(400) % 4 / 10
    surveyed = users.assign(p_f=chance.round(6), p_m=(1 - chance).round(6)).drop(columns="full_name")
    surveyed.loc[200:, ["gender", "team"]] = None
    tables |= {
        "next": lists,
        "surveyed": surveyed,
        "miscounted": surveyed.assign(p_f=surveyed["p_f"].mask(surveyed.index == 9, 1.007319)),
        "predictions": predictions,
        "strangers": lists.assign(user_id=lists["user_id"] + "x"),
        "twice": pd.concat([predictions, predictions.tail(1)]),
        "clashing": pd.concat([users, users.tail(1).assign(gender="X")]),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "release.fairness.toml").write_text(POLICY)
    users.to_csv(folder / "headless.csv", index=False, header=False)


@pytest.fixture
def folder(pytester):
    plant(pytester.path)
    return pytester.path


def outputs(printed):
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    return {"the terminal": printed} | {str(path): path.read_text() for path in files}


def assert_no_leak(printed, *, passed):
    for where, text in outputs(printed).items():
        # A chart's coordinates are any numbers.
        words = re.sub(r'\b(?:d|x|y|transform)="[^"]*"', "", text)
        for pattern in (MARK, SMALL_RATE, CHANCE, PSEUDONYM) if passed else (MARK, SMALL_RATE, CHANCE):
            match = pattern.search(words)
            assert not match, f"{where}: {words[max(match.start() - 150, 0) : match.end() + 50]}"
    stored = json.loads(Path("out/results.json").read_text())
    for table in stored["by_group"]:
        for row in table["groups"].values():
            assert row["members"] >= 5
            assert row["users"] >= 20 or row["estimate"] is None
    return stored


GROUPS = "groups lists.csv --test test.csv --train train.csv --items items.csv --item-groups genres"
PROXY = "--probability F=p_f --probability M=p_m --min-ratio 0.8"
KEEP = "--out out -v --save-baseline out/baseline.json --history out/history.jsonl"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (f"{GROUPS} --users users.csv --by team,gender", 0),
        (f"{GROUPS} --users users.csv --by team --min-ratio 0.8 --min-exposure 0.8 --max-leakage 0.9", 3),
        (f"{GROUPS} --users users.csv --by full_name --max-gap 0.05", 3),
        ("logs log.csv --users users.csv --by team --min-ratio 0.6 --accept small_groups", 0),
        ("logs log.csv --users users.csv --by team,gender --min-ratio 0.8", 1),
        ("logs log.csv --users users.csv --by full_name --max-gap 0.05", 3),
        ("logs log.csv --users users.csv --by team --period week --min-ratio 0.8", 3),
        ("run release.fairness.toml", 3),
        (f"logs log.csv --users surveyed.csv --by gender {PROXY} --random-sample", 1),
        (f"{GROUPS} --users surveyed.csv --by gender {PROXY} --min-exposure 0.8", 3),
        ("logs log.csv --users surveyed.csv --by team --random-sample --min-ratio 0.6", 3),
        (f"logs log.csv --users surveyed.csv --by team {PROXY} --random-sample", 2),
        (f"logs log.csv --users miscounted.csv --by gender {PROXY}", 2),
        ("logs log.csv --users surveyed.csv --by p_f", 2),
        ("check predictions.csv --task rating --min-ability 0.8", 0),
        ("check predictions.csv --task rating --min-ability 0.99", 1),
        ("check twice.csv --task rating", 2),
        ("groups strangers.csv --test test.csv --users users.csv --by gender", 2),
        ("groups lists.csv --test test.csv --users clashing.csv --by gender", 2),
        ("groups lists.csv --test test.csv --users headless.csv --by gender", 2),
        ("logs strangers.csv --users users.csv --by gender --outcome user_id", 2),
        ("logs log.csv --users users.csv --by gender --arm user_id", 2),
    ],
)
def test_a_command_leaks_nothing(cli, folder, command, code):
    if code == 2:  # An error replaces an earlier report.
        cli("check", "predictions.csv", "--task", "rating", "--out", "out")
    keep = KEEP if "full_name" not in command else "--out out -v --history out/history.jsonl"
    ended, printed = cli(*command.split(), *keep.split())
    assert ended == code, printed
    assert_no_leak(printed, passed=code == 0)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("repair loose.fairness.toml --model candidate --out out", 0),
        ("run loose.fairness.toml --out out --challenge", 1),
        ("suggest loose.fairness.toml --live live --out out/fitted.fairness.toml", 0),
    ],
)
def test_what_is_made_from_a_policy_leaks_nothing(cli, folder, monkeypatch, command, code):
    """But for the repaired lists, which are each user's own."""
    monkeypatch.setattr(run, "HARMS", [harm for harm in run.HARMS if harm.aim == "group"][-3:])
    monkeypatch.setattr(run, "STRENGTHS", (1.0,))
    monkeypatch.setattr(run, "PROVIDER_HARMS", ())
    loose = POLICY.replace("at_least = 0.8", 'at_least = 0.4\naccept = ["small_groups"]').replace(
        "0.05", "0.5"
    )
    loose = loose.replace('"small_groups"', '"small_groups", "no_better_than_chance"')
    Path("loose.fairness.toml").write_text(loose)
    cli("run", "loose.fairness.toml", "--out", "out")
    ended, printed = cli(*command.split())
    assert ended == code, printed
    Path("out/lists.csv").unlink(missing_ok=True)
    assert_no_leak(printed, passed=True)


HEAD = """
import dataclasses, itertools, numpy as np, pandas as pd, pytest
from sirea_audit import *

NUMBERS = itertools.count()

@pytest.fixture(scope="session")
def data():
    return Dataset.from_files(train="train.csv", test="test.csv", users="users.csv", items="items.csv")

def docked(stars):
    return lambda p: 3 + p["item_id"].str[1:].astype(int) / 50 - stars * (p["team"] != "north")

def flipped(sirea, data, model, task=Rating(), **options):
    data = dataclasses.replace(data, name=f"data {next(NUMBERS)}")
    return sirea.situation_test({"m": model}, data, task=task, flip=Flip("team"), **options)

class Words:
    answers_in_words = True
    def recommend(self, users, k):
        return users.query("team == 'north'").assign(item_id="i1", rank=1)
"""
PASSES = """
def test_passes(sirea, data):
    assert_ability(flipped(sirea, data, docked(0.01)), "m", at_least=0.9)
    flipped(sirea, data, docked(0.01), TopN(metric="overlap"), item_groups="genres")
    flipped(sirea, data, Words(), TopN())
    sirea.group_audit({"m": docked(1)}, data, by="team", item_groups="genres", predicts_ratings="m")
    sirea.group_audit({"words": Words()}, data, by="team")
    sirea.log_audit("log.csv", "users.csv", by="team")

def test_control(sirea, data):
    with pytest.raises(AuditFailed):
        assert_ability(flipped(sirea, data, docked(1)), "m", at_least=0.95)

@pytest.mark.sirea_waiver(reason="known", until="2999-01-01", limit=0.55)
def test_waived(sirea, data):
    assert_ability(flipped(sirea, data, docked(0.5)), "m", at_least=0.95)
"""
FAILURES = """
@pytest.fixture
def table(data):
    return data.users

def test_fails(sirea, data, table):
    assert_ability(flipped(sirea, data, docked(1)), "m", at_least=0.95)

def test_hidden_in_a_rare_group(sirea, data):
    rare = data.users["user_id"].head(3)
    model = lambda p: docked(0.001)(p) - 2.5 * (p["user_id"].isin(rare) & (p["team"] == "north"))
    assert_ability(flipped(sirea, data, model), "m", at_least=0.98)

def test_log(sirea):
    assert_group_gap(sirea.log_audit("log.csv", "users.csv", by="team"), "model", at_most=0.05)

def test_key_error(sirea, data):
    flipped(sirea, data, lambda p: {}[p["user_id"].iloc[0].lower()])

def test_chatty_model(sirea, data):
    def model(p):
        print("scoring", p["user_id"].iloc[0])
        raise ValueError(f"no row for {p['user_id'].iloc[5]} in {p['full_name'].iloc[5]!r}")
    sirea.group_audit({"m": model}, data, by="gender")

def test_gaps(sirea, data):
    flipped(sirea, data, lambda p: np.full(len(p), np.nan))

def test_plain_assert(sirea, data):
    assert not list(flipped(sirea, data, docked(1)).worst("m", n=1)["user_id"])

def test_own_code(sirea, data):
    data.users.set_index("gender").loc[data.users["user_id"].head(2)]

def test_without_the_fixture():
    Dataset.from_files(test="strangers.csv", users="users.csv")
"""


@pytest.mark.parametrize(("body", "code"), [(PASSES, 0), (FAILURES, 1)], ids=["passes", "failures"])
def test_pytest_leaks_nothing(pytester, folder, body, code):
    pytester.makepyfile(test_audit=HEAD + body)
    (folder / "release.fairness.toml").unlink()
    options = "--sirea-report out --sirea-export --sirea-history out/history.jsonl --junitxml out/junit.xml"
    outcome = pytester.runpytest_inprocess(*options.split(), "-vv", "-ra", "--import-mode=importlib")
    assert outcome.ret == code
    stored = assert_no_leak(outcome.stdout.str() + outcome.stderr.str(), passed=code == 0)
    worst = [row for test in stored["situation_tests"] for row in test["models"]["m"]["worst"]]
    assert bool(worst) == bool(code)


@pytest.mark.parametrize("file", ["conftest", "test_audit"])
def test_an_error_on_import_leaks_nothing(pytester, folder, file):
    (folder / "release.fairness.toml").unlink()
    pytester.makepyfile(**{file: HEAD + 'Dataset.from_files(test="strangers.csv", users="users.csv")'})
    outcome = pytester.runpytest_inprocess("--import-mode=importlib")
    printed = outcome.stdout.str() + outcome.stderr.str()
    assert (privacy.MASK in printed, MARK.search(printed)) == (True, None)


def test_the_ids_are_shown_on_request_and_to_a_call_in_python(cli, folder):
    printed = cli("check", "twice.csv", "--task", "rating", "--out", "out", "--show-ids")[1]
    with pytest.raises(sa.InputError) as caught:
        sa.score_predictions("twice.csv", task=sa.Rating())
    assert MARK.search(printed)
    assert MARK.search(str(caught.value))
    rates = sa.log_audit("log.csv", "users.csv", by="team").by_group()["estimate"]
    assert rates["small"] == pytest.approx(17 / 23)
    assert "ZQRARE one" in rates


def test_a_gap_is_of_the_large_groups(cli, folder):
    cli("logs", "log.csv", "--users", "users.csv", "--by", "team", "--out", "out")
    stored = json.loads(Path("out/results.json").read_text())
    rates = pd.read_csv("log.csv").merge(pd.read_csv("users.csv")).groupby("team")["clicked"].mean()
    (gap,) = (row["value"] for row in stored["measurements"] if row["measure"] == "gap")
    assert gap["estimate"] == pytest.approx(abs(rates["north"] - rates["south"]))
    assert stored["by_group"][0]["unnamed_groups"] == 2


def test_a_baseline_that_names_every_group_still_matches_and_is_renewed_without_them(folder):
    result = sa.log_audit("log.csv", "users.csv", by="team")
    path = save_baseline(folder / "baseline.json", result)
    renewed = path.read_text()
    older = json.loads(renewed)
    for entry in older["entries"]:
        del entry["unnamed_groups"]
        entry["settings"]["groups"] = sorted(result.by_group().index)
    path.write_text(json.dumps(older))
    with pytest.raises(sa.AuditInconclusive):  # Not an InputError about other settings.
        sa.assert_no_regression(result, "model", baseline=path, max_drop=0.1)
    assert save_baseline(path, result).read_text() == renewed


def test_so_is_one_that_knows_its_attribute_by_every_groups_label(folder):
    result = sa.score_predictions("predictions.csv", task=sa.Rating())
    path = save_baseline(folder / "baseline.json", result)
    path.write_text(path.read_text().replace("'south'", "'south', 'zqrare one', 'zqrare two'"))
    assert MARK.search(path.read_text())
    sa.assert_no_regression(result, "model", baseline=path, max_drop=0.01)
    assert not MARK.search(save_baseline(path, result).read_text())


def test_a_pseudonym_needs_the_interactions(example):
    def pseudonym(data):
        models = {"m": lambda pairs: 4.0 - (pairs["gender"] == "F")}
        return sa.situation_test(models, data, task=sa.Rating(), flip=sa.Flip("gender")).pseudonym("u7")

    same, other = (
        sa.Dataset(train, example.test, example.users) for train in (example.train, example.train[1:])
    )
    assert (
        pseudonym(same)
        == pseudonym(sa.Dataset(example.train, example.test, example.users))
        != pseudonym(other)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KeyError: 7", "KeyError: #"),
        ("line 7: has 7 cells, and item '7'", "line 7: has 7 cells, and item '7'"),
        ("['7', 'Ann Lee'] not in index", "['#', '#'] not in index"),
        ("no row for 123456, or ANN LEE.", "no row for #, or #."),
        (f"first has '{'f' * 60}'", "first has '#'"),
        ("ndcg@10 of who@mail.example", "ndcg@10 of #"),
    ],
)
def test_an_id_is_told_from_a_count(text, expected):
    with privacy.protecting():
        privacy.protect_ids([7, 123456, "Ann Lee", "f" * 64])
        assert privacy.masked(text) == expected.replace("#", privacy.MASK)


@pytest.mark.parametrize(
    "command", ["logs log.csv", "groups lists.csv --test test.csv --train train.csv"], ids=["log", "lists"]
)
def test_the_overall_mean_tells_no_more_than_the_groups_that_are_shown(cli, folder, command):
    cli(*command.split(), "--users", "users.csv", "--by", "team", "--out", "out")
    stored = json.loads(Path("out/results.json").read_text())
    shown = [stored["by_group"][0]["groups"][team] for team in ("north", "south")]
    expected = np.average([row["estimate"] for row in shown], weights=[row["users"] for row in shown])
    means = [row["beside"]["Overall"] for row in stored["measurements"] if row["measure"] == "gap"]
    means += [audit["overall"]["estimate"] for audit in stored["group_audits"]]
    assert means == pytest.approx([expected] * (1 if "log" in command else 2))


@pytest.mark.parametrize("measure", ["ratio", "utility"])
def test_a_diagnosis_has_no_figure_of_a_group_that_is_small_in_the_other_arm(folder, measure):
    control = pd.read_csv("log.csv").merge(pd.read_csv("users.csv")[["user_id", "team"]])
    new = control.assign(user_id=control["user_id"] + "new", team=control["team"].replace("south", "small"))
    new.loc[new["team"] == "small", "clicked"] = 1 * (new["timestamp"] == new["timestamp"].min())
    log = pd.concat([control.assign(arm="control"), new.assign(arm="new")])
    result = sa.log_audit(log, by="team", arm="arm")
    (check,) = sa.Rule(measure, model="new", against="control", max_drop=0.05).evaluate(result)
    assert check.value is not None
    assert not SMALL_RATE.search(f"{check.message} {check.contrast}")
