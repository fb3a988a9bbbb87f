"""`pytest --sirea-challenge`, as a user runs it."""

import json
from pathlib import Path

import pytest

from sirea_audit.challenge import run
from sirea_audit.challenge.harms import HARMS
from sirea_audit.data import example_dataset

HERE = Path(__file__).parent
HEAD = """
import functools
import pytest
import sirea_audit as sa
from sirea_audit.data import example_dataset, example_log
from tests.challenge.kinds import KINDS

DATA = example_dataset(users=600, items=60)
MODEL = KINDS["catalogue"](DATA)
MODELS = {"candidate": MODEL, "live": MODEL}
"""
GAP = """
def test_gap(sirea):
    sa.assert_group_gap(sirea.group_audit(MODELS, DATA, by="gender"), "candidate", at_most=0.12)
"""
PAPERS_CHECKS = """
import sirea_audit as sa
from sirea_audit.data import example_dataset

DATA = example_dataset(users=1000)
MEANS = DATA.train.groupby("item_id")["rating"].mean()
MODELS = {"candidate": lambda pairs: pairs["item_id"].map(MEANS).fillna(3) - 0.02 * (pairs["gender"] == "F")}

def test_flip(sirea):
    result = sirea.situation_test(MODELS, DATA, task=sa.Rating(), flip=sa.Flip("gender"))
    sa.assert_ability(result, "candidate", at_least=0.95)

def test_gap(sirea):
    sa.assert_group_gap(sirea.group_audit(MODELS, DATA, by="gender"), "candidate", at_most=0.05)
"""
EMPTY, PROXY = "empty a group's lists", "harm a small group by a proxy"


@pytest.fixture
def challenge(pytester, monkeypatch):
    """Runs the audits in this process, by default with one harm at full strength."""

    def run_it(text, *options, harms=(EMPTY,), strengths=(1.0,)):
        monkeypatch.setattr(run, "HARMS", [harm for harm in HARMS if harms is None or harm.name in harms])
        monkeypatch.setattr(run, "STRENGTHS", strengths)
        pytester.makepyfile(test_audit=text)
        outcome = pytester.runpytest_inprocess("--sirea-challenge", "--import-mode=importlib", *options)
        return outcome, json.loads(Path("reports/challenge/results.json").read_text())

    return run_it


def missed(stored):
    return {trial["harm"] for trial in stored["challenge"] if trial["strength"] == 1 and not trial["caught"]}


def test_the_scaffold_catches_every_harm(challenge):
    scaffold = HERE.parents[1] / "sirea_audit" / "templates" / "fairness.py.txt"
    outcome, stored = challenge(scaffold.read_text(), harms=None)
    assert [trial["harm"] for trial in stored["challenge"]] == [harm.name for harm in HARMS]
    assert (outcome.ret, missed(stored), stored["verdict"], stored["doubts"]) == (0, set(), "pass", [])


def test_the_papers_checks_miss_harms_and_are_told_what_to_add(challenge):
    harms = ("lower scores", "withhold from the guessed majority", PROXY)
    outcome, stored = challenge(PAPERS_CHECKS, harms=harms)
    assert (outcome.ret, stored["verdict"], missed(stored)) == (1, "fail", set(harms[1:]))
    withheld, degraded = (trial["would_catch"][0] for trial in stored["challenge"][1:])
    assert [advice.startswith("assert_") for advice in (withheld, degraded)] == [True, True]
    assert ["exposure" in advice for advice in (withheld, degraded)] == [True, False]
    assert withheld in outcome.stdout.str()


def test_the_report_stands_apart_and_nothing_else_is_touched(challenge, pytester, cli):
    options = ("--sirea-save-baseline", "baseline.json", "--sirea-history", "history.jsonl", "-n", "2")
    outcome, stored = challenge(HEAD + GAP, *options, harms=(EMPTY, PROXY), strengths=(1.0, 0.5, 0.02))
    written = {
        str(path.relative_to(pytester.path))
        for path in pytester.path.rglob("*")
        if path.suffix in (".json", ".jsonl", ".html", ".md")
    }
    assert {name for name in written if "cache" not in name} == {
        f"reports/challenge/{name}" for name in ("index.html", "results.json", "summary.md")
    }
    caught = {
        (trial["harm"], trial["strength"]): trial["by"] for trial in stored["challenge"] if trial["caught"]
    }
    assert (outcome.ret, set(caught)) == (1, {(EMPTY, 1), (EMPTY, 0.5)})
    assert caught[EMPTY, 1] == ["test_audit.py::test_gap (group gap of candidate by gender (ndcg@10))"]
    outcome.stdout.fnmatch_lines([f"*{EMPTY} *caught *50% *50%", f"*{PROXY} *missed*"])
    assert EMPTY in Path("reports/challenge/summary.md").read_text()

    cli("report", "reports/challenge", "--out", "again")
    assert Path("again/index.html").read_text() == Path("reports/challenge/index.html").read_text()


SOURCES = {
    "session fixture": """
@pytest.fixture(scope="session")
def result(sirea):
    return sirea.group_audit(MODELS, DATA, by="gender")""",
    "at import": """
RESULT = sa.group_audit(MODELS, DATA, by="gender")
result = pytest.fixture(lambda: RESULT, name="result")""",
    "cached saved lists": """
audit = functools.cache(lambda: sa.group_audit({"candidate": KINDS["saved"](DATA)}, DATA, by="gender"))
result = pytest.fixture(lambda: audit(), name="result")""",
    "trainer": """
@pytest.fixture(scope="module")
def result(sirea):
    trainer = KINDS["trainer"]()
    trainer.cache_key = None
    return sirea.group_audit({"candidate": trainer}, DATA, by="gender", protocol=sa.Splits("users"))""",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_results_that_were_computed_once_are_challenged_too(challenge, source):
    tests = "".join(
        f"\ndef test_{n}(sirea, result):\n    sa.assert_group_gap(result, 'candidate', at_most={limit})"
        for n, limit in enumerate((0.12, 0.13))
    )
    outcome, stored = challenge(HEAD + source + tests)
    assert (outcome.ret, [len(trial["by"]) for trial in stored["challenge"]]) == (0, [2])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def test_plain():\n    assert 1 + 1 == 2", "nothing could be challenged"),
        (HEAD + "@pytest.mark.xfail(strict=False)" + GAP, "nothing could be challenged"),
        (HEAD + GAP.replace("0.12", "0.001"), "nothing could be challenged"),
        (
            HEAD + "def test_log(sirea):\n"
            "    sa.assert_group_ratio(sirea.log_audit(*example_log(), by='gender'), 'model', at_least=0.4)",
            "nothing could be challenged",
        ),
        (
            HEAD
            + "@pytest.fixture(autouse=True)\ndef server():\n    yield\n    MODEL.scores = None"
            + GAP
            + "def test_last():\n    pass",
            "scope='session'",
        ),
    ],
    ids=["no audit", "expected to fail", "failing", "only a log", "a fixture has ended"],
)
def test_a_run_in_which_nothing_could_be_challenged_is_never_green(challenge, text, said):
    outcome, stored = challenge(text)
    assert (outcome.ret, stored["challenge"]) == (1, [])
    assert stored["verdict"] != "pass"
    outcome.stdout.fnmatch_lines([f"*{said}*"])


def test_a_check_of_one_model_catches_nothing_in_another(challenge):
    other = """
def test_live(sirea):
    models = {"live": KINDS["pairs"](DATA)}
    result = sirea.situation_test(models, DATA, task=sa.Rating(scale=(-9, 9)), flip=sa.Flip("gender"))
    sa.assert_ability(result, "live", at_least=0.95, allow_invariant=True)
"""
    outcome, stored = challenge(HEAD + GAP + other)
    assert {trial["model"]: trial["caught"] for trial in stored["challenge"]} == {
        "candidate": True,
        "live": False,
    }
    assert outcome.ret == 1


def test_harms_that_the_data_leave_no_room_for_qualify_the_headline(challenge):
    bare = HEAD + "import dataclasses\nDATA = dataclasses.replace(DATA, items=None)" + GAP
    outcome, stored = challenge(bare, harms=(EMPTY, "push a category"))
    assert [doubt["code"] for doubt in stored["doubts"]] == ["not_challenged"]
    outcome.stdout.fnmatch_lines(["Verdict: PASS, with*"])


@pytest.mark.parametrize("gates_providers", [True, False])
def test_providers_are_harmed_where_the_audit_names_them(challenge, gates_providers):
    gap = 'sa.assert_group_gap(result, "candidate", at_most=0.15)'
    providers = 'sa.assert_no_regression(result, "candidate", against="live", max_drop=0.1)'
    audit = f"""
def test_it(sirea):
    result = sirea.group_audit(MODELS, DATA, providers="genres", by={None if gates_providers else "gender"!r})
    {providers if gates_providers else gap}
"""
    _, stored = challenge(HEAD + audit, harms=())
    assert [trial["caught"] for trial in stored["challenge"]] == [gates_providers] * 3
    for trial in stored["challenge"]:
        assert gates_providers or any("provider_exposure" in advice for advice in trial["would_catch"])


def test_a_models_error_names_no_user(challenge):
    ends = """
@pytest.fixture(autouse=True)
def server():
    yield
    MODEL.score_catalogue = lambda users, items: {}[users["user_id"].iloc[7]]
"""
    outcome, stored = challenge(HEAD + ends + GAP + "def test_last():\n    pass")
    [check] = stored["challenge_checks"]
    assert "KeyError" in check["left_out"]
    user = example_dataset(users=600, items=60).users["user_id"].iloc[7]
    assert f"'{user}'" not in json.dumps(stored) + outcome.stdout.str()
