"""What holds for the result of every kind of audit."""

import json
import re
from functools import cache

import msgspec
import pytest

from sirea_audit import InputError, Rule, group_audit, log_audit, recover, simulate
from sirea_audit.challenge.policy import PassedRule
from sirea_audit.challenge.run import challenge
from sirea_audit.challenge.verdicts import challenge_part
from sirea_audit.data import example_dataset, example_log
from sirea_audit.report.document import assemble
from sirea_audit.report.parts import ReportPart, to_part
from sirea_audit.report.rebuild import rebuild_report
from sirea_audit.report.write import write_report
from sirea_audit.runtime.calls import Call
from sirea_audit.runtime.files import to_jsonable
from tests.challenge.kinds import Catalogue
from tests.helpers import check_regression, check_threshold, save_baseline
from tests.report import runs


def logs():
    log, users = example_log()
    items = log[["item_id", "category"]].drop_duplicates()
    return log_audit(log, users, by=["gender", "age_band"], arm="arm", items=items, item_groups="category")


def challenged():
    data = example_dataset(users=200, items=30)
    audit = Call(
        group_audit, {"models": {"ease": Catalogue(data)}, "data": data, "by": "gender", "metric": "ndcg@5"}
    )
    return challenge([PassedRule("test_gap", Rule("gap", model="ease", at_most=0.2), audit.again(), audit)])


RECOMMENDERS = {
    "situation": runs.situation,
    "groups": lambda: runs.groups("users", "gender"),
    "logs": cache(logs),
}
OTHER_PARTS = {
    "challenge": cache(lambda: challenge_part(challenged())),
    "fit": lambda: to_part(runs.situation().fit),
    "recovery": cache(lambda: to_part(recover(simulate()))),
}


@pytest.fixture(params=RECOMMENDERS)
def result(request):
    return RECOMMENDERS[request.param]()


@pytest.fixture(params=[*RECOMMENDERS, *OTHER_PARTS])
def part(request):
    kind = request.param
    made = to_part(RECOMMENDERS[kind]()) if kind in RECOMMENDERS else OTHER_PARTS[kind]()
    assert made.description.kind == kind
    return made


def test_measurements_are_of_declared_models_and_measures_and_lie_in_their_range(part):
    assert len({measurement.key for measurement in part.measurements}) == len(part.measurements)
    for measurement in part.measurements:
        spec, value = part.description.spec(measurement.measure), measurement.value
        assert measurement.model in part.description.models
        if value is not None and value.lower is not None:
            assert spec.holds(value.lower)
            assert spec.holds(value.upper)
            assert value.lower <= value.estimate <= value.upper


def test_a_part_survives_the_trip_from_a_worker(part):
    sent = json.dumps(to_jsonable(part), allow_nan=False)
    assert json.dumps(to_jsonable(msgspec.convert(json.loads(sent), ReportPart))) == sent


def test_the_report_is_rebuilt_alike_and_names_no_user(part, tmp_path):
    write_report(assemble([part], [], settings={"device": "cpu"}), tmp_path / "first")
    rebuild_report(tmp_path / "first", tmp_path / "again")
    for file in (tmp_path / "first").iterdir():
        assert (tmp_path / "again" / file.name).read_text() == file.read_text()
        assert not re.search(r"\bu\d+\b", file.read_text())


def test_no_measure_passes_a_threshold_that_its_estimate_misses(result):
    part = to_part(result)
    for measurement in (one for one in part.measurements if one.value and not one.options):
        spec = part.description.spec(measurement.measure)
        beyond = measurement.value.estimate - spec.sign * 1e-6
        if spec.holds(beyond):
            check = check_threshold(result, measurement.model, spec.key, beyond)
            assert check.verdict in ("fail", "inconclusive")
            assert measurement.by in check.by
            with pytest.raises(InputError, match="'absent'"):
                check_threshold(result, "absent", spec.key, beyond)


def test_a_result_has_not_moved_from_its_own_baseline(result, tmp_path):
    for entry in to_part(result).entries:
        path = save_baseline(tmp_path / "baseline.json", result)
        check = check_regression(result, entry.model, max_drop=0.01, baseline=path, measure=entry.measure)
        assert (check.value.estimate, check.verdict != "fail") == (0, True)
