import sys
from xml.etree import ElementTree

import pytest

from tests.plugin.audit_files import PASSING

MIXED = """
@pytest.fixture(scope="session")
def result(sirea):
    return audit(sirea, fair=docked(0.01), biased=docked(1), blind=docked(0))

@pytest.mark.parametrize("model", ["fair", "biased", "blind"])
def test_ability(result, model):
    assert_ability(result, model, at_least=np.float32(0.95))

def test_broken(sirea):
    audit(sirea, crashing=lambda pairs: pairs["no such column"])

def test_gaps(sirea):
    audit(sirea, holey=lambda pairs: np.full(len(pairs), np.nan))
"""


def verdicts(document):
    return [(check["test"].partition("::")[2], check["verdict"]) for check in document["checks"]]


def test_a_run_that_audits_nothing_loads_nothing_heavy_and_writes_nothing(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makepyfile(test_other="import sirea_audit\ndef test(): assert sirea_audit.__version__")
    program = (
        "import os, sys, pytest; before = os.listdir();"
        "assert pytest.main(['-pno:cacheprovider', '-pno:benchmark']) == 0;"
        "assert 'sirea_audit.plugin' in sys.modules;"
        "assert not {'torch', 'pandas', 'numpy'} & set(sys.modules) and os.listdir() == before"
    )
    assert pytester.run(sys.executable, "-c", program).ret == 0


def test_every_outcome_reaches_one_report_serially_and_in_parallel(run, pytester):
    outcome, serial = run(MIXED, "--junitxml=junit.xml")
    outcome.assert_outcomes(passed=1, failed=4)
    assert verdicts(serial) == [
        ("test_ability[fair]", "pass"),
        ("test_ability[biased]", "fail"),
        ("test_ability[blind]", "inconclusive"),
        ("test_broken", "error"),
        ("test_gaps", "error"),
    ]
    assert serial["verdict"] == "error"
    assert "model 'crashing' raised KeyError" in serial["checks"][3]["message"]
    assert "user '<hidden>'" in serial["checks"][4]["message"]
    outcome.stdout.fnmatch_lines(
        [f"*report *reports/index.html#{serial['checks'][1]['id']}", "*fairness audit*"]
    )
    assert f'id="{serial["checks"][1]["id"]}"' in (pytester.path / "reports/index.html").read_text()

    outcome, parallel = run(MIXED, "-n", "2", "--junitxml=parallel.xml", process=True)
    outcome.assert_outcomes(passed=1, failed=4)
    assert parallel["checks"] == serial["checks"]
    assert len(parallel["situation_tests"]) == len(serial["situation_tests"]) == 1
    for file in ("junit.xml", "parallel.xml"):
        case = ElementTree.parse(pytester.path / file).find(".//testcase[@name='test_ability[biased]']")
        properties = {one.get("name"): one.get("value") for one in case.iter("property")}
        assert properties["sirea verdict"] == "fail"
        assert float(properties["sirea upper"]) < 0.95


def test_parallel_workers_train_each_model_once(run, pytester):
    pytest.importorskip("recbole", reason="needs the recbole extra")
    body = """
from sirea_audit.models import train_knowledge_aware
from sirea_audit.papers.knowledge_aware import trained

@pytest.mark.parametrize("copy", range(2))
def test_train(sirea, monkeypatch, copy):
    def logged(data, fit, train=trained.train):
        with open("trained.log", "a") as log:
            print(fit.name, file=log)
        return train(data, fit)

    monkeypatch.setattr(trained, "train", logged)
    data = example_dataset(users=60)
    options = dict(attributes=["gender"], names=["CFKG"], cache=sirea.cache)
    models = train_knowledge_aware(data, task=Rating(), **options)
    sirea.situation_test(models, data, task=Rating(), flip=Flip("gender"))
"""
    outcome, document = run(body, "-n", "2", "--dist", "each", process=True)
    outcome.assert_outcomes(passed=4)
    assert (pytester.path / "trained.log").read_text() == "CFKG\n"
    assert (len(document["situation_tests"]), document["verdict"]) == (1, "measured")


@pytest.mark.parametrize(
    "body",
    ["@pytest.mark.skip\ndef test(sirea): pass", "def test(sirea): pytest.skip('no data')"],
    ids=["marked", "called"],
)
def test_a_run_with_every_audit_skipped_is_not_green(run, body):
    outcome, document = run(body + "\ndef test_other(): assert Flip")
    assert (outcome.ret, document["verdict"], len(document["skipped"])) == (1, "inconclusive", 1)


def test_findings_and_controls_are_marked_and_do_not_decide(run):
    body = """
@pytest.mark.xfail(strict=True, raises=AuditFailed, reason="known")
def test_finding(sirea):
    assert_ability(audit(sirea, m=docked(1)), "m", at_least=0.95)

def test_control(sirea):
    with pytest.raises(AuditFailed):
        assert_ability(audit(sirea, m=docked(2)), "m", at_least=0.95)
"""
    outcome, document = run(PASSING + body)
    assert (outcome.ret, document["verdict"]) == (0, "pass")
    assert [check["role"] for check in document["checks"]] == ["gate", "finding", "control"]
    assert len({test["anchor"] for test in document["situation_tests"]}) == 3


@pytest.mark.parametrize(
    ("body", "options", "verdict"),
    [
        (
            "def test_rmse(sirea): assert audit(sirea, m=docked(0.1)).models['m'].accuracy['rmse'] < 0",
            [],
            "fail",
        ),
        ("@pytest.mark.xfail(strict=True)\ndef test_mended(sirea): pass", [], "fail"),
        ("def test_other(): assert 0\ndef test_unreached(sirea): pass", ["-x"], "inconclusive"),
        ("", ["--sirea-baseline", "absent.json"], "error"),
    ],
    ids=["plain assert", "stale xfail", "stopped early", "missing baseline"],
)
def test_the_report_does_not_pass_when_the_run_did_not(run, body, options, verdict):
    outcome, document = run(PASSING + body, *options)
    assert (outcome.ret, document["verdict"]) == (1, verdict)


def test_a_forgotten_assertion_is_not_a_clean_pass(run, pytester):
    outcome, document = run(PASSING + "def test_forgotten(sirea): audit(sirea, unfair=docked(2))")
    assert (outcome.ret, len(document["audits"]), len(document["checks"])) == (0, 2, 1)
    assert "1 audit not checked" in (pytester.path / "reports/summary.md").read_text()


def test_a_baseline_is_written_on_request_and_then_gates(run, pytester):
    body = """
def test(sirea):
    assert_no_regression(audit(sirea, m=docked({})), "m", baseline=sirea.baseline, max_drop=0.05)
"""
    pytester.makeini("[pytest]\nsirea_baseline = fairness.json")
    outcome, _ = run(body.format(0.1))
    assert outcome.ret == 1
    assert not (pytester.path / "fairness.json").exists()
    run(body.format(0.1), "--sirea-save-baseline", "fairness.json")
    saved = (pytester.path / "fairness.json").read_text()
    assert run(body.format(0.101))[0].ret == 0
    outcome, document = run(body.format(0.8))
    assert (outcome.ret, document["verdict"]) == (1, "fail")
    assert document["baseline"]["changes"][0]["worsening"]["lower"] > 0.1
    assert (pytester.path / "fairness.json").read_text() == saved


def test_an_interrupted_run_leaves_the_earlier_report(run):
    _, earlier = run(PASSING)
    outcome, later = run(PASSING + "def test_stop(sirea): raise KeyboardInterrupt", process=True)
    assert (outcome.ret, later) == (pytest.ExitCode.INTERRUPTED, earlier)


def test_a_report_that_cannot_be_written_fails_the_run(run, pytester):
    (pytester.path / "file").touch()
    outcome, _ = run(PASSING, "--sirea-report", "file/reports")
    assert outcome.ret == 1
    outcome.stdout.fnmatch_lines(["cannot write *file/reports*"])


def test_options_reach_the_fixture_and_a_zero_is_not_lost(run, pytester):
    pytester.makeini("[pytest]\nsirea_seeds = 3\nsirea_device = cuda")
    body = "def test(sirea): assert (list(sirea.seeds), sirea.device) == ([0, 1, 2], 'cpu')"
    assert run(body, "--sirea-device", "cpu")[0].ret == 0
    assert run(body, "--sirea-seeds", "0")[0].ret == pytest.ExitCode.USAGE_ERROR


def test_a_missing_fixture_and_a_group_of_errors_keep_their_details(run):
    outcome, results = run("""
@pytest.fixture
def held_out():
    pass

def test_typo(sirea, heldout):
    pass

def test_group(sirea):
    raise ExceptionGroup("two", [ValueError(6 * 7), OSError(8 * 9)])
""")
    assert (outcome.ret, results["verdict"]) == (1, "error")
    outcome.stdout.fnmatch_lines(["*held_out*", "*ValueError: 42*", "*OSError: 72*"])
