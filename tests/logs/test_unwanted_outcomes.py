"""Outcomes of which less is better, such as complaints."""

import pytest

from sirea_audit import Rule, log_audit
from sirea_audit.outcomes.log.outcome import OutcomeRule
from sirea_audit.outcomes.log.unwanted import is_unwanted
from tests.logs.simulated import simulated


def complaints(outcome="complaint=1", **factors):
    log, users = simulated(users=4000, rate=0.2, **factors)
    log = log.rename(columns={"clicked": "complaint"})
    return log_audit(log, users, by="gender", arm="arm", outcome=outcome)


def judged(rule, result):
    [check] = rule.evaluate(result)
    return check.verdict, [doubt.code for doubt in check.doubts if doubt.blocks]


@pytest.mark.parametrize(
    "rule",
    [
        *("complaint", "complaint=1", "complaint!=0", "isSkipped=true", "n_refunds>=2", "Unsubscribed"),
        *("event=hide,dislike", "action=not_interested", "churn_30d"),
    ],
)
def test_these_are_unwanted(rule):
    assert is_unwanted(OutcomeRule.parse(rule))


@pytest.mark.parametrize(
    "rule",
    [
        *("clicked", "complaint=0", "complaint!=1", "skipped=false", "skips<2", "event!=hide", "event=click"),
        *("not_skipped", "seconds_before_skip", "subscribed", "skipper_booked"),
    ],
)
def test_these_are_not(rule):
    assert not is_unwanted(OutcomeRule.parse(rule))


def test_more_complaints_are_no_gain():
    result = complaints(treated=(3, 1))
    utility = Rule("utility", against="live", max_drop=0.1)
    assert judged(utility, result) == ("inconclusive", ["out_of_reach"])
    assert judged(utility, complaints("complaint=0", treated=(3, 1)))[0] == "fail"
    assert result.effects("new").attrs["helped_least"] == "F"
    checks = {check.model: check for check in Rule("ratio", at_least=0.8).evaluate(result)}
    assert (checks["live"].verdict, checks["live"].doubts) == ("pass", ())
    assert (checks["new"].verdict, checks["new"].harmed) == ("fail", "F")


@pytest.mark.parametrize(
    ("treated", "expected"), [((1, 1), ("pass", [])), ((2, 2), ("inconclusive", ["levelling_down"]))]
)
def test_a_gap_in_complaints_is_closed_by_lowering_them(treated, expected):
    result = complaints(women=2, treated=treated)
    assert judged(Rule("ratio", against="live", max_drop=0.1), result) == expected
    assert result.effects("new").attrs["levelled_down"] == (expected[0] != "pass")
