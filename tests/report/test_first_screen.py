"""The first screen, the comment, the terminal's failure and the record to sign."""

import hashlib
import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import MagicMock

import pandas as pd
import pytest

from sirea_audit import Dataset, Rule, log_audit
from sirea_audit.diagnosis.record import Row
from sirea_audit.groups import group_audit
from sirea_audit.measures.ratio import Ratio
from sirea_audit.report.harms import bars, harms
from sirea_audit.report.page import own_lead, sections
from sirea_audit.report.run import History, Trend, TrendPoint
from sirea_audit.report.scoreboard import scores, unchecked
from sirea_audit.report.terminal import render_terminal
from sirea_audit.report.terms import Glossary
from sirea_audit.report.write import render_files, write_report
from sirea_audit.rules.check import Check
from sirea_audit.stats import Estimate
from tests.helpers import save_baseline
from tests.report import runs
from tests.report.test_outputs import section, text_of


def withholding(pairs):
    """It never shows romance to women."""
    romance = runs.data(600).items.set_index("item_id")["genres"].str.contains("romance")
    return (
        runs.model(0)(pairs) - 9 * (pairs["gender"] == "F").to_numpy() * romance[pairs["item_id"]].to_numpy()
    )


@cache
def served():
    models = {"live": runs.model(0), "candidate": withholding}
    return group_audit(models, runs.data(600), by="gender", item_groups="genres")


def run_of(*rules):
    return runs.document([served()], [check for rule in rules for check in rule.evaluate(served())])


EXPOSURE = Rule("exposure", model="candidate", at_least=0.6, reference="parity", only=["romance"])


def test_a_failure_names_the_group_and_the_category_and_charts_their_two_shares():
    [harm] = harms(run_of(EXPOSURE), 3)
    assert all(words in harm.sentence for words in ("romance", "women", "100%"))
    women, men = bars(harm.check.contrast)
    assert (women.length, men.length) == (0, 100)
    # Of the six genres, a model that ranks at random gives each about a sixth.
    assert harm.check.contrast.expected == pytest.approx(1 / 6, abs=0.07)


def test_a_failure_of_providers_leakage_or_utility_names_who_is_hurt_and_has_a_chart(tmp_path):
    """In `worse`, women get one of their two wanted films, and studio B's films go to the men alone."""
    users = pd.DataFrame({"user_id": [f"u{at}" for at in range(400)], "gender": ["F", "M"] * 200})
    items = pd.DataFrame({"item_id": ["a", "b", "c", "seen"], "studio": ["A", "B", "A", "A"]})
    test = users[["user_id"]].merge(items[["item_id"]][:2], how="cross")
    data = Dataset(users[["user_id"]].assign(item_id="seen"), test, users, items=items)

    def audit(second_for_women):
        second = users["gender"].map({"F": second_for_women, "M": "b"})
        lists = pd.concat([users.assign(item_id="a", rank=1), users.assign(item_id=second, rank=2)])
        models = {"m": lists.drop(columns="gender")}
        options = {"metric": "precision@2", "providers": "studio", "attention": "flat"}
        return group_audit(models, data, by="gender", **options)

    before, worse = audit("b"), audit("c")
    Rule("utility", at_least=0.8).evaluate(before)
    save_baseline(tmp_path / "baseline.json", before)
    expected = [
        (Rule("provider_exposure", at_least=0.8), "B", 0.25, 0.5),
        (Rule("leakage", at_most=0.75), "men (", 1.0, 0.5),
        (Rule("utility", at_least=0.8), "women", 0.5, 0.8),
        (Rule("utility", baseline=tmp_path / "baseline.json", max_drop=0.05), "women", 0.5, 1.0),
    ]
    for rule, who, received, due in expected:
        [harm] = harms(runs.document([worse], rule.evaluate(worse)), 3)
        contrast = harm.check.contrast
        assert who in contrast.harmed
        assert contrast.harmed in harm.sentence
        assert (contrast.received, contrast.expected) == pytest.approx((received, due))
        assert len(bars(contrast)) == 2


@pytest.mark.parametrize("flipped", [False, True])
def test_a_failed_exposure_names_titles_of_its_category(flipped):
    data, result = runs.data(600), served()
    if flipped:
        options = {"task": runs.TASKS["topn"], "flip": runs.FLIPS["gender"], "item_groups": "genres"}
        result = runs.situation_test({"candidate": withholding}, data, **options)
    [check] = EXPOSURE.evaluate(result)
    titles = dict(check.rows)["such as"].split("; ")
    assert len(titles) == 3
    assert data.items.set_index("title").loc[titles, "genres"].str.contains("romance").all()


@pytest.mark.parametrize(
    ("measure", "kind", "threshold", "value", "side"),
    [
        ("ratio", "group ratio", 0.8, Estimate(0.9, 0.85, 0.95), "right"),
        ("ratio", "group ratio", 0.8, Estimate(0.7, 0.65, 0.75), "left"),
        ("ratio", "group ratio", 0.8, Estimate(0.82, 0.75, 0.9), "across"),
        ("gap", "group gap", 0.05, Estimate(0.01, 0.0, 0.02), "left"),
        ("gap", "group gap", 0.05, Estimate(0.3, 0.2, 0.4), "right"),
        ("ratio", "group ratio regression", 0.05, Estimate(0.3, 0.2, 0.4), "right"),
        ("ratio", "group ratio regression", 0.05, Estimate(-0.3, -0.4, -0.2), "left"),
    ],
)
def test_larger_figures_lie_further_right_and_the_limit_sets_the_green_side(
    measure, kind, threshold, value, side
):
    fields = {"kind": kind, "measure": measure, "value": value, "threshold": threshold, "subject": served()}
    [score] = scores(runs.document([served()], [Check("a check", "fail", "", **fields)]))
    point, start, end, meets_from = score.gauge
    assert meets_from == (50 if kind == "group ratio" else 0)
    assert 0 < start <= point <= end < 100
    assert ("right" if start > 50 else "left" if end < 50 else "across") == side


@pytest.mark.parametrize(
    ("options", "key", "limits", "tightest"),
    [({}, "at_least", (0.5, 0.55), 0.55), ({"against": "live"}, "max_drop", (0.4, 0.45), 0.4)],
)
def test_a_figure_that_meets_two_limits_has_one_row_with_the_tighter(options, key, limits, tightest):
    run = run_of(*(Rule("ratio", model="candidate", **options, **{key: limit}) for limit in limits))
    assert [check.verdict for check in run.checks] == ["pass", "pass"]
    assert [score.check.threshold for score in scores(run)] == [tightest]


def test_a_pass_says_what_stands_out_unchecked():
    ratio = Rule("ratio", model="candidate", at_least=0.5)
    run = run_of(ratio)
    [line] = unchecked(run)
    assert run.verdict == "pass"
    assert all(words in line for words in ("women", "only 0%", "romance"))
    assert line in section(run, "summary")
    assert line in render_files(run, export=False)["summary.md"].split("<details>")[0]
    assert unchecked(run_of(ratio, Rule("exposure", model="candidate", at_least=0.6))) == []


def test_a_pass_names_the_categories_that_were_too_rare_to_prove():
    [check] = Rule("exposure", model="live", at_least=0.5, min_share=0.2).evaluate(served())
    [line] = unchecked(runs.document([served()], [check]))
    assert dict(check.rows)["not proven"] in line


def test_a_gap_between_rates_is_in_percentage_points():
    log = pd.DataFrame(
        {"user_id": [f"u{at}" for at in range(400)], "item_id": "a", "gender": ["F", "M"] * 200}
    )
    result = log_audit(log.assign(clicked=[0, 1, 0, 1, 1, 0, 0, 0] * 50), by="gender", outcome="clicked")
    [score] = scores(runs.document([result], Rule("gap", at_most=0.02).evaluate(result)))
    # A quarter of the women click, and half of the men.
    assert (score.figure.value, score.limit) == (pytest.approx(25), "at most 2 points")


def test_a_pass_names_the_attributes_that_no_rule_covers():
    result = runs.groups()
    checks = Rule("ratio", model="popular", at_least=0.5, by="gender").evaluate(result)
    assert "age band" in unchecked(runs.document([result], checks))[0]


def test_a_failure_gives_each_of_its_figures_once_outside_its_evidence():
    rules = Rule("exposure", model="candidate", at_least=0.6), Rule("ratio", model="candidate", at_least=0.99)
    run = run_of(*rules)
    text = section(run, "summary")
    for check in run.checks:
        value = check.value
        assert text.count(f"{value.estimate:.1%} ({value.lower:.1%} to {value.upper:.1%})") == 1
        assert f"{value.upper:.3f}" not in text
    assert text.count(f"{run.checks[0].contrast.expected:.1%}") == 1
    assert "percentage points" not in text


def test_the_evidence_of_a_regression_opens_with_its_figure():
    result = served.__wrapped__()
    [check] = Rule("utility", model="candidate", against="live", max_drop=0.01).evaluate(result)
    check = replace(check, verdict="fail", value=Estimate(0.123, 0.1, 0.15))
    page = render_files(runs.document([result], [check]), export=False)["index.html"]
    assert "12.3% (10.0% to 15.0%)" in text_of(page.split('id="groups"')[1].split("<figure")[1])


@pytest.mark.parametrize("name", ["failing", "passing"])
def test_the_first_screen_has_no_term_of_the_glossary(request, name):
    run = request.getfixturevalue(name)
    texts = [f"{score.title} {score.scope}" for score in scores(run)]
    texts += [*(harm.sentence for harm in harms(run, 3)), *unchecked(run)]
    assert {term.name for term in Glossary(run).new_in(*texts)} <= {"gap"}


def test_the_evidence_of_a_failed_exposure_has_its_figure_and_its_model_first():
    result = served.__wrapped__()
    [check] = Rule("exposure", model="candidate", at_least=0.6).evaluate(result)
    check = replace(check, value=Estimate(0.123, 0.1, 0.15), category="musical")
    text = section(runs.document([result], [check]), "shown")
    assert "0.123 (0.100 to 0.150) musical" in text
    assert text.index("candidate: shares") < text.index("live: shares")


@pytest.mark.parametrize("models", [1, 6, 300])
def test_the_comment_shows_25_lines_and_folds_the_rest(models):
    [failed] = EXPOSURE.evaluate(served())
    verdicts = ["fail", "inconclusive", "pass", "error"]
    checks = [replace(failed, model=f"m{at % models}", verdict=verdicts[at % 4]) for at in range(5 * models)]
    summary = render_files(runs.document([served()], checks), export=False)["summary.md"]
    visible, folded = summary.split("<details>")
    assert visible.count("\n") + 1 <= 25
    assert "m0" in visible
    assert folded.endswith("</details>\n")


def test_a_failure_takes_12_lines_of_the_terminal_and_keeps_what_decides():
    rows = [
        Row("ratio", "0.5"),
        *(Row("also low", f"no. {at}") for at in range(20)),
        Row("waiver", "expired"),
    ]
    check = Check("a check", "fail", "it fails", tuple(rows), next_steps=("retrain", "wait"))
    run = runs.document([], [check])
    short, whole = (render_terminal(run, messages=True, verbose=v).split("\n\n")[0] for v in (False, True))
    assert (len(short.splitlines()), len(whole.splitlines())) == (12, 25)
    assert all(words in short for words in ("0.5", "expired", "retrain", "14 more"))


def test_a_challenge_leads_with_what_gets_through():
    place = {"model": "m", "dataset": "films"}
    trial = place | {"harm": "hide horror", "what": "no horror", "by": [], "errors": [], "would_catch": []}
    trials = [
        trial | {"strength": strength, "caught": caught, "failed": caught}
        for strength, caught in ((1, True), (0.5, False), (0.2, False))
    ]
    tried = place | {"label": "ratio", "test": "t", "name": "ratio", "left_out": None, "is_of_log": False}
    run = runs.document([served()], [Check("challenge", "pass", "all are caught", kind="challenge")])
    audit = replace(run.audits[0], kind="challenge", dataset=None, models=(), measures=())
    records = {"challenge": trials, "challenge_checks": [tried]}
    run = replace(run, audits=(audit,), measurements=(), doubts=(), records=records)
    page = render_files(run, export=False)["index.html"]
    assert own_lead(run).title.startswith("2 of 3 ")
    assert '<header class="warn">' in page
    assert "50%" in page.split("<figure")[1]


def test_only_the_papers_algorithms_on_public_data_are_a_benchmark():
    def run_on(dataset, *names):
        models = {name: runs.model(bias) for name, bias in zip(names, (0.9, 0.1), strict=True)}
        result = runs.situation_test(
            models, replace(runs.data(), name=dataset), task=runs.TASKS["rating"], flip=runs.FLIPS["gender"]
        )
        return runs.document([result])

    run = run_on("ml-100k", "CKE", "KGAT")
    assert "MovieLens-100K" in own_lead(run).title
    assert [row[1] for row in sections(run)["Ranking"].blocks[0].rows] == ["KGAT", "CKE"]
    assert own_lead(run_on("ours", "CKE", "KGAT")) is None
    assert own_lead(run_on("ml-100k", "CKE", "candidate")) is None


def test_a_fall_is_named_after_two_releases(passing):
    points = (TrendPoint("v1", "", Estimate(0.76, 0.7, 0.8)), TrendPoint("v2", "", Estimate(0.0, 0.0, 0.02)))
    history = History("h.jsonl", (Trend("films", "by gender", "mild", Ratio.SPEC, points, None),), ())
    page = render_files(replace(passing, history=history), export=False)["index.html"]
    assert "fell" in re.search("<summary><h2>History.*", page)[0]


def test_the_record_holds_the_waivers_and_a_hash_that_follows_each_models_lists():
    [check] = EXPOSURE.evaluate(served())
    run = runs.document([served()], [replace(check, waived=True)], roles=["finding"])
    hashes = run.provenance.hashes
    assert hashes["lists of live"] != hashes["lists of candidate"]
    again = group_audit({"other": runs.model(0)}, runs.data(600), by="gender")
    assert runs.document([again]).provenance.hashes == {"lists of other": hashes["lists of live"]}
    record = section(run, "record")
    assert all(text in record for text in (check.name, hashes["lists of live"], "Approver"))


def test_a_run_records_its_commit_and_the_hash_of_every_policy_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"u{at},i{at % 7},{at // 2 % 2},{'FM'[at % 2]}" for at in range(400)]
    Path("log.csv").write_text("\n".join(["user_id,item_id,clicked,gender", *rows]))
    Path("base.fairness.toml").write_text('[[rule]]\nmeasure = "ratio"\nat_least = 0.6\n')
    Path("own.fairness.toml").write_text(
        'extends = "base.fairness.toml"\n[data]\nlog = "log.csv"\n'
        '[audit]\nby = "gender"\noutcome = "clicked"\n'
    )
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    assert cli("run", "own.fairness.toml", "--out", "out")[0] == 0
    provenance = json.loads(Path("out/results.json").read_text())["provenance"]
    assert provenance["commit"] == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert provenance["hashes"] == {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in Path().glob("*.toml")
    }


def test_the_manuals_recipe_logs_each_figure_under_a_name_that_mlflow_takes(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/how-to/ci.md").read_text()
    mlflow, run = MagicMock(), run_of(EXPOSURE)
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    monkeypatch.chdir(tmp_path)
    write_report(run, Path("reports"))
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], {})
    name, figure = mlflow.log_metric.call_args.args
    assert re.fullmatch(r"[/\w.\- ]+", name)
    assert figure == run.checks[0].value.estimate
