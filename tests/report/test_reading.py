"""What a release manager reads first: what may ship, the gravest failure, the terms, and a short terminal."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Flip, TopN, situation_test
from sirea_audit.doubts import Doubt
from sirea_audit.groups import group_audit
from sirea_audit.measures.gap import Gap
from sirea_audit.report.decisions import QUALIFIED, decisions, standings
from sirea_audit.report.run import History, Omission, Trend, TrendPoint
from sirea_audit.report.terminal import render_terminal
from sirea_audit.report.terms import Glossary
from sirea_audit.report.write import render_files
from sirea_audit.rules.check import Check
from sirea_audit.stats import Estimate
from tests.helpers import check_threshold
from tests.report import runs
from tests.report.test_outputs import rating_test, section, text_of


def check(model, verdict="pass", **fields):
    subject = runs.situation()
    return Check(f"ability of {model}", verdict, f"{model} is judged", model=model, subject=subject, **fields)


def decided(checks, results=(), **options):
    run = runs.document([runs.situation(), *results], checks, **options)
    files = render_files(run, export=False)
    terminal = render_terminal(run, messages=False, verbose=True)
    for standing in standings(run):
        assert str(standing) in files["summary.md"]
        assert str(standing) in terminal
        banner = text_of(files["index.html"].split("</header>")[0]).replace(" :", ":")
        assert f"{standing.mark}: {standing.names}" in banner
        assert standing.why in banner.lower()
    return {row["model"]: row["decision"] for row in json.loads(files["results.json"])["decisions"]}


def test_a_model_is_cleared_only_if_every_check_passed_it():
    checks = [check("mild"), check("harsh"), check("harsh", "fail"), check("middling", "inconclusive")]
    assert decided(checks) == {"harsh": "blocked", "middling": "blocked", "mild": "cleared"}
    assert decided([check("mild")]) == {"mild": "cleared", "middling": "not_gated", "harsh": "not_gated"}
    assert set(decided([]).values()) == {"not_gated"}


@pytest.mark.parametrize("role", ["gate", "finding"])
@pytest.mark.parametrize("verdict", ["error", "fail", "inconclusive"])
def test_a_problem_that_names_no_model_clears_none(verdict, role):
    checks = [Check("test_accuracy", verdict, "it broke"), check("mild")]
    assert decided(checks, roles=[role])["mild"] == "blocked"


@pytest.mark.parametrize(
    ("role", "waived", "decision"),
    [("finding", False, "blocked"), ("finding", True, "waived"), ("control", False, "cleared")],
)
def test_only_a_waiver_excuses_a_failed_check(role, waived, decision):
    checks = [check("mild", "fail", waived=waived), check("mild")]
    assert decided(checks, roles=[role])["mild"] == decision
    summary = render_files(runs.document([runs.situation()], checks, roles=[role]), export=False)[
        "summary.md"
    ]
    assert ("May ship" in summary) == (decision == "cleared")
    assert "2 checks" in summary


@pytest.mark.parametrize(
    "options",
    [{"skipped": [Omission("test_age", "no data")]}, {"results": [runs.situation("rating", "age")]}],
)
def test_a_pass_with_a_caveat_is_no_clean_clearance(options):
    run = runs.document([runs.situation(), *options.pop("results", [])], [check("mild")], **options)
    assert (standings(run)[0].mark, decisions(run)[0].decision) == (QUALIFIED, "cleared")


def test_a_partial_run_clears_nothing():
    assert decided([check("mild")], not_run=[Omission("test_age", "deselected")])["mild"] == "blocked"


def test_a_model_that_is_blocked_on_one_data_set_is_not_said_to_ship_on_another():
    other = rating_test({"mild": runs.model(0.3)}, replace(runs.data(), name="other"))
    run = runs.document(
        [runs.situation(), other], [check("mild"), replace(check("mild", "fail"), subject=other)]
    )
    assert [row[:3] for row in decisions(run)[:2]] == [
        ("mild", "other", "blocked"),
        ("mild", runs.data().name, "cleared"),
    ]
    assert "May ship" not in render_terminal(run, messages=False)


def test_a_drift_is_drawn_and_qualifies_the_pass_in_every_output(passing):
    gaps = [0.06, 0.08, 0.11, 0.13, 0.16]
    points = tuple(
        TrendPoint(f"v{at}", "", Estimate(gap, gap - 0.01, gap + 0.01)) for at, gap in enumerate(gaps)
    )
    steady = Trend("films", "utility by age", "mild", Gap.SPEC, points[:1] * 3, None)
    drifting = Trend("films", "utility by gender", "mild", Gap.SPEC, points, "The gap has drifted.")
    run = replace(passing, label="v4", history=History("h.jsonl", (steady, drifting), ("line 2 is damaged",)))
    files = render_files(run, export=False)
    for text in (text_of(files["index.html"]), files["summary.md"], render_terminal(run, messages=False)):
        assert "PASS, with 1 drifting figure and 1 line of the history unread" in text
        assert "mild (utility by gender, on films): The gap has drifted." in text
        assert "line 2 is damaged" in text
        assert "cleared: drift" in text.lower()
    assert "version: v4" in files["index.html"].split("<header")[1].split("<h1>")[0]
    chart = re.search("<svg.*?</svg>", files["index.html"].split('id="history"')[1])[0]
    assert "Drifting: mild" in chart
    ticks = {text: float(x) for x, text in re.findall(r'<text x="([\d.]+)"[^>]*>(v\d)<', chart)}
    line = re.search(r'd="(M[\d. ]+(?:L[\d. ]+){4})"', chart)[1]
    xs, ys = zip(*(map(float, step.split()) for step in line[1:].split("L")), strict=True)
    assert list(xs) == [ticks[f"v{at}"] for at in range(5)]
    assert (ys[0] - ys[2]) / (ys[0] - ys[4]) == pytest.approx(0.5, abs=0.01)


def test_the_gravest_failure_comes_first_with_who_is_hurt_and_what_to_try():
    values = {"a": 0.88, "b": 0.89, "c": 0.343, "d": 0.6}
    checks = [
        check(name, "fail", value=Estimate(value), threshold=0.9, harmed="F", next_steps=(f"retrain {name}",))
        for name, value in values.items()
    ]
    run = runs.document([runs.situation()], checks)
    summary, terminal = render_files(run, export=False)["summary.md"], render_terminal(run, messages=True)
    for text in (section(run, "summary"), summary.split("<details>")[0], terminal):
        assert list(dict.fromkeys(re.findall(r"(\w) is judged", text))) == ["c", "d", "a", "b"]
    assert "Worse off with c: F" in section(run, "summary")
    assert "What to try retrain c" in section(run, "summary")
    assert "Must not ship: c, d, a, b" in summary


def test_terms_are_explained_where_they_first_appear():
    result = group_audit({"UU-B": runs.model(0.3)}, runs.data(), by="gender")
    checks = [replace(check_threshold(result, "UU-B", "gap", 0.05), verdict="inconclusive")]
    run = runs.document([result, runs.situation()], checks)
    assert "inconclusive: The evidence" in section(run, "groups")
    for words, first in (("nDCG: How near the top", "groups"), ("UU-B: Recommends what similar", "summary")):
        assert section(run, first).count(words) == 1
        assert words in section(run, "glossary")
    assert "ability: How little" in section(run, "individuals")
    assert "item characteristic curve: The ICC" in section(run, "instances")
    assert "KGAT" not in section(run, "glossary")


@pytest.mark.parametrize(("metric", "name"), [("rbo", "top-5 order"), ("overlap", "top-5 overlap")])
def test_a_comparison_of_lists_goes_by_a_plain_name_that_the_glossary_explains(metric, name):
    task = TopN(k=5, metric=metric)
    result = situation_test({"m": runs.model(0.9)}, runs.data(), task=task, flip=Flip("gender"))
    run = runs.document([result], [check_threshold(result, "m", "ability", 0.99)])
    for text in (render_terminal(run, messages=True), render_files(run, export=False)["summary.md"]):
        assert (name in text, f"{metric}@5" in text) == (True, False)
    assert len(Glossary(run).new_in(name)) == 1
    assert result.anchor.startswith(f"topn-{metric}-5")


def test_a_perfect_ability_beside_moved_scores_is_explained_and_has_one_interval():
    blind = runs.model(0)
    models = {"shifted": lambda pairs: blind(pairs) + 0.5 * (pairs["gender"] == "F").to_numpy()}
    run = runs.document([situation_test(models, runs.data(), task=TopN(k=10), flip=Flip("gender"))])
    text = section(run, "individuals")
    assert re.search(r"shifted 1\.000 \([^)]*\) 100\.0%", text)
    assert "it can be 1 while all scores move" in text

    run = runs.document([runs.situation("topn")])
    first, again = (
        re.search(r"harsh.*?(\S+ \(.*?\))", section(run, part))[1] for part in ("individuals", "accuracy")
    )
    assert first == again


def test_a_failed_exposure_leads_to_its_own_evidence_and_leaves_the_ability_unmarked():
    data, blind = runs.data(), runs.model(0)
    romance = data.items.set_index("item_id")["genres"].str.contains("romance")

    def withholding(pairs):
        return blind(pairs) - (pairs["gender"] == "F").to_numpy() * romance[pairs["item_id"]].to_numpy()

    task = TopN(k=10, metric="overlap")
    result = situation_test({"m": withholding}, data, task=task, flip=Flip("gender"), item_groups="genres")
    run = runs.document(
        [result],
        [check_threshold(result, "m", "exposure", 0.8), check_threshold(result, "m", "ability", 0.7)],
    )
    target = re.search(r'href="#([^"]*)">Evidence', render_files(run, export=False)["index.html"])[1]
    assert "romance" in section(run, target)
    assert "fail" in section(run, "shown")
    assert "fail" not in section(run, "individuals")


def crowded(copies, codes):
    """A passing run of many audits, with every kind of caveat."""
    result = runs.situation()
    one = runs.document([result], [check_threshold(result, "mild", "ability", 0.9)])
    places = [f"audit-{at}" for at in range(copies)]
    audit, passed = replace(one.audits[0], left_out={"users_missing_attribute": 7}), one.checks[0]
    return replace(
        one,
        audits=tuple(replace(audit, anchor=at, title=at, warnings=("Read as cp1252.",)) for at in places),
        measurements=tuple(replace(each, anchor=at) for at in places for each in one.measurements),
        checks=tuple(
            replace(
                passed,
                anchor=at,
                role=role,
                verdict=verdict,
                waived=role == "finding",
                reason=f"ticket of {at}",
            )
            for at in places
            for role, verdict in (("gate", "pass"), ("finding", "fail"))
        ),
        doubts=tuple(
            Doubt(f"code_{n}", "Something is odd.", anchor=at) for at in places for n in range(codes)
        ),
        skipped=tuple(Omission(at, f"no data for {at}") for at in places),
        records={},
    )


@pytest.mark.parametrize("messages", [False, True])
@pytest.mark.parametrize(("copies", "codes"), [(1, 1), (3, 0), (9, 2), (200, 3), (20, 40)])
def test_a_passing_summary_is_short_and_keeps_every_doubt_and_note(copies, codes, messages):
    run = crowded(copies, codes)
    text = render_terminal(run, messages=messages)
    assert len(text.splitlines()) <= 25
    kept = [
        *(f"[code_{n}]" for n in range(codes)),
        "Read as cp1252.",
        "users missing attribute: 7",
        "Skipped",
    ]
    for words in [*kept, "Known findings", "mild (waived)", "Verdict: PASS"]:
        assert words in text
    whole = render_terminal(run, messages=messages, verbose=True)
    assert ("-v prints everything" in text) == (text != whole)
    assert whole.count("Read as cp1252.") == whole.count("ticket of") == copies


def test_a_summary_with_no_room_for_tables_still_gives_the_range_of_what_passed():
    mild = runs.situation().models["mild"].calibrated_ability.estimate
    assert f"Passed: ability {mild:.3f} (200)" in render_terminal(crowded(200, 1), messages=False)


def test_a_command_prints_the_rest_under_v(cli, tmp_path):
    scores = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 1, (40, 35))).add_prefix("model_")
    scores.rename_axis("user_id").to_csv(tmp_path / "scores.csv")
    (_, short), (code, whole) = (
        cli("fit", tmp_path / "scores.csv", "--out", tmp_path, *v) for v in ([], ["-v"])
    )
    assert code == 0
    assert len(short.splitlines()) <= 30
    assert "-v prints everything" in short
    assert all(f" {name} " in whole for name in scores)
