"""The exit code, the terminal and the report agree, and a report never outlives or overstates its run."""

import json
import sys
from pathlib import Path

import pytest

from tests.plugin.audit_files import HEADER, PASSING

FAILS = 'assert_ability(audit(sirea, m=docked(1)), "m", at_least=0.95)'
SECOND = PASSING.replace("test_fair", "test_second")


def headline():
    return Path("reports/summary.md").read_text().splitlines()[0]


@pytest.mark.parametrize("broken", ["import no_such_module", "def test_cut(sirea:"])
def test_an_audit_file_that_does_not_import_replaces_the_earlier_pass(run, broken):
    assert run(PASSING)[1]["verdict"] == "pass"
    outcome, document = run(PASSING + broken)
    assert (outcome.ret != 0, document["verdict"]) == (True, "error")
    assert "ERROR" in headline()


def test_a_conftest_that_does_not_import_replaces_the_earlier_pass(run, pytester):
    run(PASSING)
    pytester.makeconftest("import no_such_module")
    outcome, document = run(PASSING)
    assert (outcome.ret != 0, document["verdict"]) == (True, "error")


def test_a_broken_file_of_other_tests_writes_no_report(pytester):
    pytester.makepyfile(test_other="import no_such_module")
    pytester.runpytest_inprocess()
    assert not Path("reports").exists()


@pytest.mark.parametrize("parallel", [False, True])
def test_a_file_skipped_whole_counts_as_skipped_audits(run, pytester, parallel):
    pytester.makepyfile(test_optional=f"{HEADER}pytest.importorskip('no_such_module'){PASSING}")
    outcome, document = run(PASSING + SECOND, "-k", "not second", *["-n", "1"] * parallel, process=parallel)
    assert (outcome.ret, [skip["name"] for skip in document["skipped"]]) == (0, ["test_optional.py"])
    assert document["not_run"] == [{"name": "test_audit.py::test_second", "reason": "deselected"}]
    assert "skipped" in headline()


def test_a_run_of_only_skipped_files_is_not_green(run):
    outcome, document = run(f"pytest.importorskip('no_such_module'){PASSING}")
    assert (outcome.ret, document["verdict"]) == (1, "inconclusive")


@pytest.mark.parametrize(
    ("between", "options", "code", "reason"),
    [
        ("", ["-k", "test_fair"], 0, "deselected"),
        ("", ["test_audit.py::test_fair"], 0, "deselected"),
        (f"def test_bad(sirea): {FAILS}", ["-x"], 1, "the run stopped early"),
        ("def test_leave(): pytest.exit('enough', returncode=0)", [], 1, "the run stopped early"),
    ],
    ids=["-k", "one test", "-x", "exit"],
)
def test_audits_left_out_are_listed_and_the_headline_says_partial(run, between, options, code, reason):
    outcome, document = run(PASSING + between + SECOND, *options)
    assert (outcome.ret, document["not_run"]) == (
        code,
        [{"name": "test_audit.py::test_second", "reason": reason}],
    )
    assert "partial" in headline().lower()
    assert "Every check met" not in Path("reports/summary.md").read_text()


def test_last_failed_is_a_partial_run(run, pytester):
    pytester.makepyfile(test_more=HEADER + PASSING)
    run(f"{PASSING}def test_bad(sirea): {FAILS}", cache=True)
    outcome, document = run(PASSING + PASSING.replace("test_fair", "test_bad"), "--lf", cache=True)
    assert outcome.ret == 0
    assert {each["name"] for each in document["not_run"]} == {"test_audit.py::test_fair", "test_more.py"}


@pytest.mark.parametrize(
    "body",
    [
        f"def test(sirea):\n try: {FAILS}\n except AssertionError: pass",
        f"def test(sirea):\n import contextlib\n with contextlib.suppress(Exception): {FAILS}",
        f"def test(sirea):\n try: {FAILS}\n except AssertionError: pytest.skip('later')",
        f"def test(sirea):\n try: {FAILS}\n except Exception: pass\n with pytest.raises(KeyError): {{}}[0]",
        f"def test(sirea):\n with pytest.raises(KeyError):\n  try: {FAILS}\n  except Exception: {{}}[0]",
        f"def test(sirea):\n try:\n  with pytest.raises(KeyError): {FAILS}\n except AssertionError: pass",
        f"def test(sirea):\n try:\n  with pytest.raises(AuditFailed, match='^$'): {FAILS}\n except: pass",
    ],
    ids=["except", "suppress", "skip", "beside raises", "inside raises", "past raises", "past its match"],
)
def test_a_swallowed_failure_fails_the_run(run, body):
    outcome, document = run(PASSING + body)
    outcome.assert_outcomes(passed=1, failed=1)
    assert (document["verdict"], document["checks"][1]["role"]) == ("fail", "gate")


BARE = FAILS.replace("audit(sirea", "audit(sirea_audit")


@pytest.mark.parametrize("file", ["conftest.py", "deep/conftest.py", "test_more.py"])
@pytest.mark.parametrize(
    ("body", "code", "verdict"),
    [
        (f"try: {BARE}\nexcept AssertionError: pass", 1, "error"),
        (f"with pytest.raises(AuditFailed): {BARE}", 0, "pass"),
    ],
    ids=["swallowed", "control"],
)
def test_a_failure_swallowed_outside_any_test_fails_the_run(run, file, body, code, verdict):
    Path("deep").mkdir()
    Path(file).write_text(f"{HEADER}import sirea_audit\n{body}")
    outcome, document = run(PASSING)
    assert (outcome.ret, document["verdict"]) == (code, verdict)


def test_a_control_may_come_as_a_parameter(run):
    mark = "@pytest.mark.parametrize('expectation', [pytest.raises(AuditFailed)])"
    outcome, document = run(f"{PASSING}{mark}\ndef test(sirea, expectation):\n with expectation: {FAILS}")
    assert (outcome.ret, [check["role"] for check in document["checks"]]) == (0, ["gate", "control"])


def test_every_failure_of_one_rule_is_a_control(run):
    result = "audit(sirea, a=docked(1), b=docked(2))"
    body = (
        f"def test(sirea):\n with pytest.raises(AuditFailed): Rule('ability', at_least=0.95).check({result})"
    )
    outcome, document = run(PASSING + body)
    assert (outcome.ret, [check["role"] for check in document["checks"]]) == (
        0,
        ["gate", "control", "control"],
    )


@pytest.mark.parametrize(("skipped", "code"), [("ab", 1), ("a", 0)])
def test_a_test_whose_subtests_are_all_skipped_fails_the_run(run, skipped, code):
    body = f"""
def test(sirea, subtests):
    for name in "ab":
        with subtests.test(name):
            if name in {skipped!r}:
                pytest.skip("no data")
            assert_ability(audit(sirea, m=docked(0.01)), "m", at_least=0.95)
"""
    outcome, document = run(PASSING + body)
    assert (outcome.ret, len(document["skipped"])) == (code, len(skipped))


def test_xfail_keeps_the_exit_code_and_blocks_the_model(run):
    outcome, document = run(f"{PASSING}@pytest.mark.xfail\ndef test(sirea): {FAILS}")
    assert (outcome.ret, [row["decision"] for row in document["decisions"]]) == (0, ["blocked"])
    assert "PASS" not in headline()


def test_an_option_given_twice_is_refused_but_may_override_addopts(run, pytester):
    body = "def test(sirea): assert list(sirea.seeds) == [0, 1]"
    assert run(body, "--sirea-seeds=3", "--sirea-seeds", "2")[0].ret == pytest.ExitCode.USAGE_ERROR
    pytester.makeini("[pytest]\naddopts = --sirea-seeds 3")
    assert run(body, "--sirea-seeds", "2")[0].ret == 0
    pytester.makeini("[pytest]\naddopts = --sirea-seeds 3 --sirea-seeds 2")
    assert run(body)[0].ret == pytest.ExitCode.USAGE_ERROR


def test_a_failure_that_the_test_declares_expected_is_one_finding(run):
    _, document = run(
        PASSING + f"def test(sirea):\n try: {FAILS}\n except AuditFailed: pytest.xfail('known')"
    )
    assert [(check["role"], check["model"]) for check in document["checks"]] == [
        ("gate", "m"),
        ("finding", "m"),
    ]


def test_xfail_never_covers_an_error(run):
    outcome, document = run(
        PASSING + "@pytest.mark.xfail\ndef test(sirea): audit(sirea, m=lambda pairs: 1 / 0)"
    )
    outcome.assert_outcomes(passed=1, failed=1)
    assert document["verdict"] == "error"


def test_a_check_in_a_test_without_the_fixture_counts(run):
    bare = "import sirea_audit\ndef test_bare(): " + FAILS.replace("audit(sirea", "audit(sirea_audit")
    outcome, document = run(bare + PASSING)
    assert (outcome.ret, document["verdict"], document["checks"][0]["model"]) == (1, "fail", "m")
    assert run(PASSING)[1]["verdict"] == "pass"
    assert run(bare)[1]["verdict"] == "fail"


def test_another_tests_failure_leaves_no_pass(run):
    outcome, document = run(PASSING + "def test_other(): assert not Flip")
    assert (outcome.ret, document["verdict"]) == (1, "inconclusive")
    assert "test_other" in document["checks"][-1]["message"]


FLAKY = """
stars = iter({})
def test(sirea):
    assert_ability(audit(sirea, m=docked(next(stars, None) or pytest.skip())), "m", at_least=0.95)
"""


@pytest.mark.parametrize(
    ("stars", "options", "code", "verdict", "doubts"),
    [
        ([1, 1, 1], [], 1, "fail", []),
        ([1, 0.01, 0.01], [], 1, "inconclusive", ["verdict_changed"]),
        ([1], [], 1, "fail", []),
        (["'text'", 0.01], [], 0, "pass", ["verdict_changed"]),
        (["'text'", 0.01, 0.01], ["--sirea-strict"], 1, "inconclusive", ["verdict_changed"]),
    ],
)
def test_a_check_that_failed_blocks_whatever_a_rerun_gives(run, stars, options, code, verdict, doubts):
    pytest.importorskip("pytest_rerunfailures")
    outcome, document = run(FLAKY.format(stars), "--reruns", "2", *options)
    assert (outcome.ret, [check["verdict"] for check in document["checks"]]) == (code, [verdict])
    assert ([doubt["code"] for doubt in document["doubts"]], len(document["audits"])) == (doubts, 1)


def test_a_forgotten_assertion_stops_a_strict_run(run):
    forgotten = "def test_forgotten(sirea): audit(sirea, unfair=docked(2))"
    outcome, document = run(f"pytestmark = pytest.mark.sirea_strict{PASSING}{forgotten}")
    assert (outcome.ret, document["verdict"]) == (1, "inconclusive")


def test_a_run_that_fails_never_replaces_the_baseline_that_it_was_compared_with(run):
    body = 'def test(sirea): assert_no_regression(audit(sirea, m=docked({})), "m", '
    body += 'baseline="b.json", max_drop=0.1)'
    run(body.format(0.1), "--sirea-save-baseline", "b.json")
    saved = Path("b.json").read_text()
    for _ in range(2):
        outcome, _ = run(body.format(1.5), "--sirea-save-baseline", "b.json")
        assert (outcome.ret, Path("b.json").read_text()) == (1, saved)
    outcome, _ = run(body.format(0.11), "--sirea-save-baseline", "b.json")
    outcome.stdout.fnmatch_lines(["  replaced 0.9* with 0.9* for m *"])
    assert json.loads(Path("b.json").read_text()) != json.loads(saved)


def test_a_name_cannot_command_the_log_or_collapse_it(pytester, monkeypatch):
    name = "模型\n::error::boom \u202e ##[group]"
    body = (
        f"def test(sirea): assert_ability(audit(sirea, **{{{name!a}: docked(1)}}), {name!a}, at_least=0.95)"
    )
    pytester.makepyfile(test_audit=HEADER + body)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252:strict")
    popen = pytester.popen([sys.executable, "-m", "pytest", "--tb=line"], stdin=None)
    lines = popen.communicate()[0].decode("cp1252").splitlines()
    assert not [line for line in lines if line.lstrip().startswith("::") or "##[" in line]
    assert any(line.startswith("Verdict: FAIL") for line in lines)
