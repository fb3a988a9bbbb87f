import json
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import typer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sirea_audit import InputError
from sirea_audit.cli.report import report
from sirea_audit.report.rebuild import rebuild_report
from sirea_audit.report.write import write_report

#: Written by the first release from `example_dataset`. Every later release must still open it.
SAMPLE = Path(__file__).with_name("results-format-1.json")


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def test_the_command_rebuilds_the_same_files_and_exits_0_on_a_failed_run(failing, tmp_path):
    write_report(failing, tmp_path / "first", export=True)
    app = typer.Typer()
    app.command()(report)
    arguments = [str(tmp_path / "first/results.json"), "--out", str(tmp_path / "again"), "--export"]
    run = CliRunner().invoke(app, arguments)
    assert run.exit_code == 0
    assert "FAIL" in run.output
    assert contents(tmp_path / "again") == contents(tmp_path / "first")


def test_a_report_can_be_rebuilt_in_its_own_folder(passing, tmp_path):
    write_report(passing, tmp_path)
    before = contents(tmp_path)
    (tmp_path / "index.html").unlink()
    rebuild_report(tmp_path, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_still_opens_with_keys_that_a_later_release_may_add(tmp_path, encoding):
    stored = json.loads(SAMPLE.read_bytes()) | {"added_later": [1]}
    (tmp_path / "stored.json").write_text(json.dumps(stored), encoding=encoding)
    rebuild_report(tmp_path / "stored.json", tmp_path)
    ability = stored["situation_tests"][0]["models"]["harsh"]["calibrated_ability"]["estimate"]
    assert f">{ability:.3f} <small>" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert (tmp_path / "summary.md").read_text(encoding="utf-8").startswith("## Fairness audit: FAIL")


def edited(**changes):
    return json.dumps(json.loads(SAMPLE.read_bytes()) | changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "", "is damaged"),
        (lambda: edited()[:5000], "is damaged"),
        (lambda: "<!doctype html>", "is damaged"),
        (lambda: "[]", "not a sirea-audit results file"),
        (lambda: '{"format": 1, "kind": "baseline", "entries": []}', "another kind of file"),
        (lambda: edited(format=2), "Upgrade sirea-audit"),
        (lambda: edited(verdict="pass"), "its verdict is 'pass', but its checks give 'fail'"),
        (lambda: edited(situation_tests=[{}]), "missing required field"),
        (lambda: '{"format": 1, "verdict": "measured", "checks": []}', "is damaged"),
        (lambda: edited(provenance=None), "is damaged"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(tmp_path, make, message):
    (tmp_path / "bad.json").write_text(make())
    with pytest.raises(InputError, match=rf"bad\.json: .*{message}"):
        rebuild_report(tmp_path / "bad.json", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"results\.json: cannot read"):
        rebuild_report(tmp_path, tmp_path / "out")


@settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.data(), st.sampled_from([None, "text", -1, 1e308, [], {}, [[None]]]))
def test_no_damaged_value_causes_a_traceback(tmp_path, data, wrong):
    stored = node = json.loads(SAMPLE.read_bytes())
    path = []
    for _ in range(data.draw(st.integers(1, 6))):
        if node and isinstance(node, dict | list):
            path.append(
                data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            )
            node = node[path[-1]]
    reduce(getitem, path[:-1], stored)[path[-1]] = wrong
    (tmp_path / "bad.json").write_text(json.dumps(stored))
    with suppress(InputError):
        rebuild_report(tmp_path / "bad.json", tmp_path)


def test_a_bug_in_drawing_is_not_called_a_damaged_file(tmp_path, monkeypatch):
    def crash(*arguments):
        raise KeyError("a bug")

    monkeypatch.setattr("sirea_audit.report.write.render_html", crash)
    with pytest.raises(KeyError, match="a bug"):
        rebuild_report(SAMPLE, tmp_path)


def test_an_older_file_keeps_every_key_and_gains_the_new_ones(tmp_path):
    old = json.loads(SAMPLE.read_bytes())
    run = rebuild_report(SAMPLE, tmp_path)
    new = json.loads((tmp_path / "results.json").read_bytes())
    assert all(new[key] == old[key] for key in old.keys() - {"checks"})
    assert all(was.items() <= now.items() for was, now in zip(old["checks"], new["checks"], strict=True))
    assert {row["decision"] for row in new["decisions"] if row["model"] == "harsh"} == {"blocked"}
    assert [check.message for check in run.checks] == [check["message"] for check in old["checks"]]
    assert [each["value"] for each in new["measurements"] if each["measure"] == "gap"] == [
        audit["gap"] for audit in old["group_audits"]
    ]


def test_a_stored_log_lists_and_flip_each_get_their_table_of_groups(tmp_path):
    sample = SAMPLE.with_name("results-format-1-with-log.json")
    old = json.loads(sample.read_bytes())
    rebuild_report(sample, tmp_path)
    new, page = json.loads((tmp_path / "results.json").read_bytes()), (tmp_path / "index.html").read_text()
    assert all(new[key] == old[key] for key in old)
    women = [
        f"{old['log_audits'][0]['groups'][0]['rate']['estimate']:.2%}",
        f"{old['group_audits'][0]['groups']['F']['estimate']:.3f}",
        f"{old['situation_tests'][0]['models']['m']['by_group']['F']['lower']:.3f}",
    ]
    assert [figure for figure in women if figure not in page] == []
