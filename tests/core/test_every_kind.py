"""The conformance suite for kinds of audit. A new kind adds one line to `RESULTS`."""

import json
import re
from functools import cache

import msgspec
import pytest

from sirea_audit import InputError, assert_group_gap, group_audit, log_audit, recover, simulate
from sirea_audit.challenge.policy import Guard
from sirea_audit.challenge.run import challenge
from sirea_audit.core.kinds import KINDS, audit_of, kind_of
from sirea_audit.data import example_dataset, example_log
from sirea_audit.report.parts import Part, to_part
from sirea_audit.report.rebuild import rebuild_report
from sirea_audit.report.write import write_report
from sirea_audit.rules.regression import check_regression
from sirea_audit.rules.threshold import check_threshold
from sirea_audit.runtime.calls import Call
from sirea_audit.runtime.files import to_jsonable
from tests.challenge.kinds import Catalogue
from tests.helpers import save_baseline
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
    assertion = Call(assert_group_gap, {"result": audit.again(), "model": "ease", "at_most": 0.2})
    return challenge([Guard("test_gap", assertion, audit)])


RESULTS = {
    "situation": runs.situation,
    "groups": lambda: runs.groups("users", "gender"),
    "logs": cache(logs),
    "challenge": cache(challenged),
    "fit": lambda: runs.situation().fit,
    "recovery": cache(lambda: recover(simulate())),
}


@pytest.fixture(params=RESULTS)
def result(request):
    made = RESULTS[request.param]()
    assert kind_of(made) == request.param
    return made


def test_every_registered_kind_is_in_the_suite():
    assert set(RESULTS) == set(KINDS)


def test_measurements_are_of_declared_models_and_measures_and_lie_in_their_range(result):
    audit = audit_of(result)
    assert len({(each.model, each.measure, each.by) for each in audit.measurements}) == len(
        audit.measurements
    )
    for each in audit.measurements:
        measure, value = audit.description.measure(each.measure), each.value
        assert each.model in audit.description.models
        assert measure.meaning
        if value is not None and value.lower is not None:
            assert measure.holds(value.lower)
            assert measure.holds(value.upper)
            assert value.lower <= value.estimate <= value.upper


def test_a_part_survives_the_trip_from_a_worker(result):
    sent = json.dumps(to_jsonable(to_part(result)), allow_nan=False)
    assert json.dumps(to_jsonable(msgspec.convert(json.loads(sent), Part))) == sent


def test_the_report_is_rebuilt_alike_and_names_no_user(result, tmp_path):
    write_report(runs.document([result]), tmp_path / "first")
    rebuild_report(tmp_path / "first", tmp_path / "again")
    for file in (tmp_path / "first").iterdir():
        assert (tmp_path / "again" / file.name).read_text() == file.read_text()
        assert not re.search(r"\bu\d+\b", file.read_text())


def test_no_measure_passes_a_threshold_that_its_estimate_misses(result):
    audit = audit_of(result)
    for each in audit.measurements:
        measure = audit.description.measure(each.measure)
        if each.value and measure.holds(beyond := each.value.estimate - measure.sign * 1e-6):
            check = check_threshold(result, each.model, measure, beyond)
            assert check.verdict in ("fail", "inconclusive")
            assert each.by in check.by
            with pytest.raises(InputError, match="'absent' is not in this test"):
                check_threshold(result, "absent", measure, beyond)


def test_a_result_has_not_moved_from_its_own_baseline(result, tmp_path):
    for entry in to_part(result).entries:
        path = save_baseline(tmp_path / "baseline.json", result)
        check = check_regression(result, entry.model, max_drop=0.01, baseline=path, measure=entry.measure)
        assert (check.value.estimate, check.verdict != "fail") == (0, True)
