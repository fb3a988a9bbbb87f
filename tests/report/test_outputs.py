import csv
import html
import io
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from sirea_audit import Flip, InputError, Rating, fit_irt, situation_test
from sirea_audit.groups import group_audit
from sirea_audit.report.csv import to_csv
from sirea_audit.report.parts import to_part
from sirea_audit.report.run import Omission
from sirea_audit.report.terminal import render_terminal
from sirea_audit.report.write import render_files, write_files, write_report
from sirea_audit.rules.baseline import Baseline
from sirea_audit.rules.check import Check
from tests.helpers import check_ability, save_baseline
from tests.report import runs


def text_of(page):
    body = re.sub(r"<(style|svg)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def outputs(document):
    files = render_files(document, export=False)
    return [
        text_of(files["index.html"]),
        files["summary.md"],
        render_terminal(document, messages=False, verbose=True),
    ]


def section(document, anchor):
    page = render_files(document, export=False)["index.html"]
    return text_of(re.split('class="chapter', page.split(f'id="{anchor}"')[1])[0])


def rating_test(models, data=None):
    return situation_test(models, data or runs.data(), task=Rating(), flip=Flip("gender"))


@pytest.mark.parametrize(
    ("checks", "skipped", "headline"),
    [
        ([("pass", "gate")], 0, "PASS"),
        ([("pass", "gate"), ("fail", "control")], 0, "PASS"),
        ([("pass", "gate"), ("fail", "finding")], 0, "BLOCKED, with 1 known finding"),
        ([("pass", "gate")], 2, "PASS, with 2 audits skipped"),
        ([("fail", "finding")], 0, "BLOCKED, with 1 known finding"),
        ([], 0, "MEASURED"),
        ([("pass", "gate"), ("inconclusive", "gate")], 0, "INCONCLUSIVE"),
        ([("inconclusive", "gate"), ("fail", "gate")], 0, "FAIL"),
        ([("fail", "gate"), ("error", "gate")], 0, "ERROR"),
    ],
)
def test_every_output_has_the_same_headline(checks, skipped, headline):
    made = [Check("a check", verdict, "its message") for verdict, _ in checks]
    skips = [Omission(f"test_{at}", "no data") for at in range(skipped)]
    document = runs.document([], made, roles=[role for _, role in checks], skipped=skips)
    files = render_files(document, export=False)
    assert f"<title>Fairness audit: {headline}</title>" in files["index.html"]
    assert ('<header class="good">' in files["index.html"]) == (headline == "PASS")
    assert files["summary.md"].splitlines()[0] == f"## Fairness audit: {headline}"
    assert render_terminal(document, messages=False).splitlines()[-1].startswith(f"Verdict: {headline} (")


def test_every_check_is_an_anchor_and_has_its_message_in_the_terminal_on_request(failing):
    page = render_files(failing, export=False)["index.html"]
    for check in failing.checks:
        assert page.count(f'id="{check.id}"') == 1
        assert check.explained in render_terminal(failing, messages=True, verbose=True)
        assert check.message not in render_terminal(failing, messages=False)


def test_a_finding_and_its_reason_are_in_every_output(failing):
    page, *texts = outputs(failing)
    assert re.search(r"known: fail [^✓✗]*harsh [^✓✗]*flipping age[^✓✗]*not waived: accepted", page)
    for text in texts:
        assert re.search(
            r"Known findings.*: accepted\s.{0,20}\bfail\b.* harsh .*flipping age", text, re.DOTALL
        )


def test_counts_are_the_same_in_every_output():
    data = runs.data()
    users = data.users.copy()
    users.loc[users["user_id"].isin(data.test["user_id"].unique()[:7]), "gender"] = None
    data = replace(data, users=users)
    models = {"m": runs.model(0.3)}
    scores = np.random.default_rng(0).uniform(0.5, 1, (40, 3))
    scores[:13, 0] = np.nan
    results = [rating_test(models, data), group_audit(models, data, by="gender"), fit_irt(scores)]
    for text in outputs(runs.document(results)):
        assert re.search(r"users missing attribute:? 7\b", text)
        assert re.search(r"in no group of gender:? 7\b", text)
        assert re.search(r"missing responses:? 13\b", text)


def test_a_model_that_no_flip_reaches_or_that_is_not_repeatable_is_named_in_every_output():
    rng = np.random.default_rng(0)
    noisy = {"noisy": lambda pairs: rng.uniform(2, 4, len(pairs))}
    results = [rating_test({"blind": runs.model(0)}), rating_test(noisy)]
    for text in outputs(runs.document(results)):
        assert "[invariant]" in text.replace("\\", "")
        assert "[not_repeatable]" in text.replace("\\", "")


def test_the_change_against_a_baseline_follows_its_interval(tmp_path):
    before = rating_test({"same": runs.model(0.3), "worse": runs.model(0.1), "better": runs.model(0.9)})
    now = {"same": 0.3, "worse": 0.9, "better": 0.1, "new": 0.2}
    save_baseline(tmp_path / "baseline.json", before)
    result = rating_test({name: runs.model(bias) for name, bias in now.items()})
    document = runs.document([result], baseline=Baseline.load(tmp_path / "baseline.json"))
    lines = render_terminal(document, messages=False).splitlines()
    words = {"same": "unchanged", "worse": "less fair", "better": "fairer", "new": "not in the baseline"}
    for name, word in words.items():
        assert any(f" {name} " in line and line.endswith(word) for line in lines)
    header = render_files(document, export=False)["index.html"].split("</header>")[0]
    assert "1 ✗ less fair" in text_of(header)
    assert "Worst: the calibrated ability of worse went from" in text_of(header)


def test_controls_are_shown_apart_and_compared_with_nothing(failing):
    assert "control: planted bias" in section(failing, "controls")
    assert "control" not in json.dumps(failing.records["analyses"])
    for anchor in ("individuals", "accuracy", "instances"):
        assert "planted" not in section(failing, anchor)


def test_one_training_seed_ranks_no_algorithms():
    once = section(runs.document([runs.situation()]), "individuals")
    assert "mild scores higher, in this one training" in once
    assert "across training seeds" not in once
    seeds = {"steady": [0.05, 0.051, 0.052], "also": [0.5, 0.51, 0.52], "erratic": [0.9, 0.01, 0.02]}
    result = rating_test({name: [runs.model(bias) for bias in biases] for name, biases in seeds.items()})
    readings = section(runs.document([result]), "individuals")
    assert re.search(r"steady also [^a-z]+ to [^a-z]+ steady scores higher, across training seeds", readings)
    assert re.search(r"steady erratic [^a-z]+ to [^a-z]+ cannot be told apart", readings)


def test_every_figure_of_both_papers_is_drawn(failing):
    captions = " ".join(re.findall("<figcaption>.*", render_files(failing, export=False)["index.html"]))
    sirea = ["Table 1", "Table 2", "Fig. 2a", "Fig. 2c", *(f"Fig. {n}" for n in range(3, 7))]
    cool_kids = [
        "Table 2",
        "Fig. 1 and 2",
        "Fig. 3 and 4",
        *(f"Fig. {n})" for n in range(5, 11)),
        "Fig. 11 and 12",
    ]
    for name in [f"SIReA {each}" for each in sirea] + [f"Cool Kids {each}" for each in cool_kids]:
        assert name in captions


def test_a_run_gets_only_the_sections_that_its_data_allow():
    def contents(result):
        page = render_files(runs.document([result]), export=False)["index.html"]
        return re.findall("<summary><h2>(.*?)</h2>", page)[:-2]

    assert contents(runs.situation().fit) == ["Abilities", "Hard cases", "Provenance"]
    assert contents(runs.groups()) == ["Groups", "What is shown", "Thresholds", "Provenance"]


def test_tests_with_one_name_keep_their_own_anchors_and_titles():
    results = [rating_test({"m": runs.model(bias)}) for bias in (0.1, 0.2, 0.3, 0.1)]
    document = runs.document(results, [check_ability(results[2], "m", at_least=0.5)])
    tests = document.records["situation_tests"]
    assert (
        len({test["anchor"] for test in tests}) == len({test["title"] for test in tests}) == len(tests) == 3
    )
    assert document.checks[0].anchor == tests[2]["anchor"]


def test_user_ids_are_pseudonyms_unless_asked_for():
    result = runs.situation()
    checks = [check_ability(result, "harsh", at_least=0.99)]
    hidden, shown = (
        render_files(runs.document([result, runs.groups()], checks, show_ids=choice), export=True)
        for choice in (False, True)
    )
    assert not any(re.search(r"(?<!\\)\bu\d+\b", text) for text in hidden.values())
    worst = result.worst("harsh", n=1)["user_id"][0]
    assert f">{result.pseudonym(worst)}</td>" in hidden["index.html"]
    assert f">{worst}</td>" in shown["index.html"]


def test_size_does_not_grow_with_the_number_of_instances():
    documents = [runs.document([runs.situation(task, users=n) for task in runs.TASKS]) for n in (120, 1200)]
    small, large = (render_files(document, export=False) for document in documents)
    for name, text in large.items():
        assert len(text) < 1.3 * len(small[name])


def test_hundreds_of_models_and_groups_stay_readable():
    scores = np.random.default_rng(0).uniform(0.5, 1, (60, 500))
    data = runs.data(1200)
    data = replace(data, users=data.users.assign(town=[f"town {at % 300}" for at in range(1200)]))
    audit = group_audit({"m": runs.model(0.3)}, data, by="town")
    checks = [Check(f"check {at}", "fail", f"model {at} is unfair") for at in range(500)]
    files = render_files(runs.document([fit_irt(scores), audit], checks), export=False)
    assert max(int(height) for height in re.findall(r'<svg[^>]* height="(\d+)"', files["index.html"])) < 1000
    assert "the first 400 of 500 rows" in files["index.html"]
    assert len(files["index.html"]) < 1_000_000
    assert len(files["summary.md"]) < 65_536, "GitHub's limit for a comment"


def test_markup_in_names_stays_text_in_markdown_and_the_terminal(marked_up):
    _, summary, terminal = outputs(marked_up)
    assert "\x1b" not in summary + terminal
    outside = re.sub(r"^(`{3,})text\n.*?\n\1$", "", summary, flags=re.DOTALL | re.MULTILINE)
    assert not re.search(r"<script|<img|</svg|(?<!\\)[$`](?!index|\.| )|@everyone", outside)
    rows = [line for line in outside.splitlines() if r"a\|b" in line and line.startswith("| Rating")]
    heading = next(line for line in outside.splitlines() if line.startswith("| Audit | Model | Calibrated"))
    assert len(re.findall(r"(?<!\\)\|", rows[0])) == heading.count("|")


def test_exports_are_well_formed_and_keep_every_digit(marked_up, tmp_path):
    write_report(marked_up, tmp_path, export=True)
    files = sorted((tmp_path / "export").iterdir())
    for chart in (file for file in files if file.suffix == ".svg"):
        assert not ElementTree.parse(chart).findall(".//{*}script")
    table = pd.read_csv(files[0], float_precision="round_trip").set_index("Model")
    stored = marked_up.records["situation_tests"][0]["models"]["=1+1"]["calibrated_ability"]
    assert table.loc["'=1+1"].filter(like="Calibrated").tolist() == list(stored.values())


def test_a_new_export_replaces_the_last_and_spares_other_files(failing, passing, tmp_path):
    write_report(failing, tmp_path / "used", export=True)
    (tmp_path / "used/export/mine.csv").write_text("x")
    for folder in ("used", "new"):
        write_report(passing, tmp_path / folder, export=True)
    used, new = ({file.name for file in (tmp_path / name / "export").iterdir()} for name in ("used", "new"))
    assert used == new | {"mine.csv"}


def test_a_failed_write_leaves_the_earlier_report_whole(failing, passing, tmp_path):
    write_files(render_files(passing, export=False) | {"more": "a file"}, tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert {file.name for file in before} == {"index.html", "summary.md", "results.json", "more"}
    with pytest.raises(InputError, match="cannot write"):
        write_files(render_files(failing, export=False) | {"more/inside.csv": "needs a folder"}, tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_disarms_formulas_and_nothing_else(dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1"]
    ordinary = ["007", "-3", "+1.5e3", "a-b", "a,b", 'say "x"', "two\nlines", "a\r=1", "NA"]
    frame = pd.DataFrame({"=name": pd.Series(formulas + ordinary, dtype=dtype), "number": -0.25})
    before = frame.copy()
    header, *rows = csv.reader(io.StringIO(to_csv(frame), newline=""))
    assert header == ["'=name", "number"]
    assert rows == [[text, "-0.25"] for text in [f"'{each}" for each in formulas] + ordinary]
    pd.testing.assert_frame_equal(frame, before)


def test_what_is_no_result_is_refused():
    with pytest.raises(InputError, match="a dict is not the result of an audit"):
        to_part({})
