from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from sirea_audit import InputError
from sirea_audit.rules.waiver import Waiver
from tests import helpers
from tests.gate.test_groups_gate import audit, hitting, people
from tests.helpers import check_group_gap
from tests.plugin.audit_files import PASSING

#: A star off 3.1 makes an ability of about 0.62.
WAIVED = """
@pytest.mark.sirea_waiver(reason="ticket 412", until={until!r}, limit={limit})
def test_waived(sirea):
    assert_ability(audit(sirea, m={model}), "m", at_least=0.95)
    {then}
"""


@pytest.mark.parametrize(
    ("changes", "verdict", "says"),
    [
        ({}, "pass", "ticket 412"),
        ({"until": "2020-01-01"}, "fail", "expired on 2020-01-01"),
        ({"limit": 0.9}, "fail", "its limit is 0.9"),
        ({"limit": 0.08}, "fail", "lenient_threshold"),
        ({"limit": "0.08, accept='lenient_threshold'"}, "pass", "ticket 412"),
        (
            {"then": 'assert_tail(audit(sirea, m=docked(0.7)), "m", below=0.82, at_most=0.1)', "limit": 0.6},
            "fail",
            "first check",
        ),
        ({"limit": 0}, "fail", "could be worse than 0"),
        ({"model": "docked(0)"}, "inconclusive", "no figure"),
        ({"model": "lambda pairs: 1 / 0"}, "error", "ZeroDivisionError"),
        ({"then": "assert not Flip"}, "fail", "assert not Flip"),
        ({"until": "next spring"}, "error", "not a date"),
    ],
)
def test_a_waiver_covers_a_failure_only_within_its_terms(run, changes, verdict, says):
    terms = {"until": "2999-01-01", "limit": 0.5, "model": "docked(1)", "then": ""} | changes
    outcome, document = run(PASSING + WAIVED.format(**terms))
    assert (outcome.ret, document["verdict"]) == (int(verdict != "pass"), verdict)
    assert says in f"{document['checks'][-1]['message']} {document['checks'][-1]['reason']}"
    if verdict == "pass":
        outcome.assert_outcomes(passed=1, xfailed=1)
        assert document["checks"][-1]["role"] == "finding"
    assert document["decisions"][0]["decision"] == ("waived" if verdict == "pass" else "blocked")


def test_an_xfail_mark_does_not_outlive_the_waiver_beside_it(run):
    waived = WAIVED.format(until="2020-01-01", limit=0.5, model="docked(1)", then="")
    outcome, document = run(f"{PASSING}\n@pytest.mark.xfail{waived}")
    assert (outcome.ret, document["verdict"]) == (1, "fail")


@pytest.mark.parametrize("at_least", [0.935, 0.99])
def test_a_waiver_covers_only_the_doubts_that_it_names(at_least):
    """One user in twenty loses half, which the mean hides at the threshold or at the limit."""
    data = helpers.people(400, town=(["a"] + ["b"] * 19) * 20)
    result = helpers.rating_test(
        {"m": lambda p: 4 - 2 * (p["town"] == "a") * (p["gender"] == "F") - 0.01 * (p["gender"] == "F")}, data
    )
    check = helpers.check_ability(result, "m", at_least=at_least)
    terms, today = {"reason": "known", "until": "2027-03-01", "limit": 0.93}, date(2027, 1, 1)
    refused = Waiver.of(**terms).applied(check, today)
    codes = [doubt.code for doubt in refused.doubts if doubt.blocks]
    assert (refused.role, bool(codes)) == ("gate", True)
    assert Waiver.of(**terms, accept=codes).applied(check, today).waived


def test_a_waived_gap_may_not_grow_and_the_last_day_counts():
    waiver, data = Waiver.of(reason="known", until=date(2027, 3, 1), limit=0.08), people(F=500, M=500)

    def role(gap, today):
        check = check_group_gap(audit(data, m=hitting(F=0.5 - gap, M=0.5)), "m", at_most=0.05)
        return waiver.applied(check, today).role

    assert role(0.06, date(2027, 3, 1)) == "finding"
    assert role(0.06, date(2027, 3, 2)) == role(0.16, date(2027, 1, 1)) == "gate"


@pytest.mark.parametrize(("by", "is_waived"), [((), False), ("region", False), ("gender", True)])
def test_a_waiver_for_one_attribute_hides_no_failure_by_another(by, is_waived):
    data = people(F=3000, M=3000)
    data = replace(data, users=data.users.assign(region=np.resize(["north", "south"], len(data.users))))
    result = audit(data, {"by": ["gender", "region"]}, m=hitting(F=0.35, M=0.5))
    check = check_group_gap(result, "m", at_most=0.05)
    assert (check.verdicts["gender",], check.verdicts["region",]) == ("fail", "pass")
    waiver = Waiver.of(reason="known", until="2027-03-01", limit=0.2, by=by)
    assert waiver.applied(check, date(2027, 1, 1)).waived == is_waived


@pytest.mark.parametrize(
    "terms", [{"by": 4}, {"reason": " "}, {"limit": "0.1"}, {"limit": float("inf")}, {"ticket": 4}]
)
def test_every_term_of_a_waiver_is_checked(terms):
    with pytest.raises(InputError, match="Write it like"):
        Waiver.of(**{"reason": "known", "until": "2027-03-01", "limit": 0.1} | terms)
