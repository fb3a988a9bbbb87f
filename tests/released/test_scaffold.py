from pathlib import Path


def test_the_audit_that_the_first_release_wrote_still_passes(pytester):
    pytester.makepyfile(test_fairness=Path(__file__).with_name("scaffold.py.txt").read_text())
    run = pytester.runpytest_subprocess("--sirea-strict")
    run.assert_outcomes(passed=5)
    assert run.ret == 0
