import pickle

import pytest

import sirea_audit as sa
from sirea_audit import Rule
from sirea_audit.runtime import journal
from tests.helpers import check_ability, result_with

RESULT = result_with(good=[0.99, 0.98] * 200, bad=[0.5, 0.6] * 200, live=[0.98, 0.99] * 200)


def test_a_rule_is_its_assertion():
    (check,) = Rule("ability", model="bad", at_least=0.9).evaluate(RESULT)
    assert check == check_ability(RESULT, "bad", at_least=0.9)
    assert check.value.estimate == pytest.approx(0.55, abs=1e-3)
    Rule("ability", model="good", at_least=0.9).check(RESULT)


def test_with_no_model_every_model_but_the_reference_is_checked_and_reported():
    recorded = []
    with journal.listening(recorded.append), pytest.raises(sa.AuditFailed):
        Rule(against="live", max_drop=0.05).check(RESULT)
    assert {check.model: check.verdict for check in recorded} == {"good": "pass", "bad": "fail"}


def test_a_rule_is_data():
    rule = Rule("exposure", model="m", at_least=0.8, by="gender", reference="parity", only=["Senior"])
    assert pickle.loads(pickle.dumps(rule)) == rule


@pytest.mark.parametrize(
    ("measure", "arguments"),
    [
        ("ratio", {}),
        ("ratio", {"at_least": 0.8, "max_drop": 0.1, "against": "live"}),
        ("ratio", {"at_most": 0.8}),
        ("gap", {"at_least": 0.1}),
        ("ratio", {"at_least": 80}),
        ("ratio", {"at_least": 0.8, "against": "live"}),
        ("ratio", {"at_least": 0.8, "only": ["drama"]}),
        ("ratio", {"max_drop": 0.1}),
        ("ratio", {"max_drop": 0.1, "model": "live", "against": "live"}),
        ("ratoi", {"at_least": 0.8}),
        (None, {"at_least": 0.8}),
        ("ratio", {"at_least": 0.8, "accept": [1]}),
    ],
)
def test_a_rule_that_could_mean_something_else_is_refused_when_it_is_made(measure, arguments):
    with pytest.raises(sa.InputError):
        Rule(measure, **arguments)


@pytest.mark.parametrize("rule", [Rule("ratio", at_least=0.8), Rule("tail", at_most=0.1)])
def test_a_rule_that_this_result_cannot_answer_is_an_error(rule):
    with pytest.raises(sa.InputError):
        rule.check(RESULT)
