import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sirea_audit.measures.ratio import Ratio
from sirea_audit.report.history import append_line, history_of, read_history
from sirea_audit.stats import Estimate
from tests.helpers import predictions

#: Written by the release that introduced the history. Every later one must still open it.
SAMPLE = Path(__file__).with_name("history-format-1.jsonl")


@pytest.fixture
def release(cli, tmp_path):
    """Checks a model of this mean STS, and gives the exit code, the output and the run's history."""

    def run(label, mean, seed=0):
        scores = np.random.default_rng(seed).uniform(mean - 0.04, mean + 0.04, 400)
        predictions(m=scores).to_csv(tmp_path / "p.csv", index=False)
        options = [
            "--task",
            "rating",
            "--attribute",
            "gender",
            "--min-ability",
            0.8,
            "--out",
            tmp_path / "out",
        ]
        code, printed = cli(
            "check", tmp_path / "p.csv", *options, "--history", tmp_path / "h.jsonl", "--label", label
        )
        return code, printed, json.loads((tmp_path / "out/results.json").read_text())["history"]

    return run


def test_a_slow_drift_is_named_though_no_step_is_large(release, tmp_path):
    runs = [release(f"v{n}", 0.95 - 0.008 * n, seed=n) for n in range(4)]
    assert runs[1][2]["trends"][0]["drift"] is None
    code, printed, history = runs[-1]
    (trend,) = history["trends"]
    assert [point["label"] for point in trend["points"]] == ["v0", "v1", "v2", "v3"]
    assert (code, "at v0" in trend["drift"], "drifted" in printed) == (0, True, True)
    assert "person" not in (tmp_path / "h.jsonl").read_text()


def test_a_steady_model_does_not_drift_and_a_label_run_again_counts_once(release, tmp_path):
    for n, label in enumerate(["a", "b", "c", "b"]):
        (trend,) = release(label, 0.95, seed=n)[2]["trends"]
    assert ([point["label"] for point in trend["points"]], trend["drift"]) == (["a", "c", "b"], None)
    assert len((tmp_path / "h.jsonl").read_text().splitlines()) == 4


def test_a_run_with_no_label_is_not_taken_for_one_that_a_number_labels():
    [line] = read_history(SAMPLE)[0][:1]
    lines = [replace(line, label=label, entries=line.entries[:1]) for label in ("1", "")]
    [trend] = history_of(SAMPLE, lines, [], [Ratio.SPEC]).trends
    assert len(trend.points) == 2


@pytest.mark.parametrize("is_log", [False, True], ids=["fresh samples", "a growing log"])
def test_few_quiet_months_drift(is_log):
    """At most 3% should, though each of 30 daily runs asks again. The estimates here are normal."""
    [line] = read_history(SAMPLE)[0][:1]
    entry = replace(line.entries[0], settings={"outcome": "clicked"} if is_log else {}, each_user_once=None)
    days, rng = np.arange(1, 31), np.random.default_rng(0)
    months, drifted = 150, 0
    for _ in range(months):
        noise = rng.normal(0, 0.02, 30)
        errors, spreads = (noise.cumsum() / days, 0.02 / days**0.5) if is_log else (noise, np.full(30, 0.02))
        values = [
            Estimate(x, x - 1.96 * sd, x + 1.96 * sd) for x, sd in zip(0.8 + errors, spreads, strict=True)
        ]
        lines = [
            replace(line, label=str(day), entries=(replace(entry, value=value, evidence=str(day)),))
            for day, value in enumerate(values)
        ]
        drifted += any(history_of(SAMPLE, lines[:day], [], [Ratio.SPEC]).trends[0].drift for day in days)
    assert stats.binomtest(drifted, months, 0.03, alternative="greater").pvalue > 0.001


def test_a_damaged_line_is_named_and_the_rest_is_kept(release, tmp_path):
    whole = SAMPLE.read_bytes().splitlines()
    before = b"\r\n".join(
        [whole[0], b"<<<<<<< HEAD", whole[1], whole[1].replace(b'"format":1', b'"format":9'), whole[1][:40]]
    )
    (tmp_path / "h.jsonl").write_bytes(before)
    code, printed, history = release("new", 0.95)
    assert (code, len(history["trends"][0]["points"])) == (0, 3)
    assert all(
        text in printed for text in ("line 2: is damaged", "line 4: has format 9", "line 5: is damaged")
    )
    assert (tmp_path / "h.jsonl").read_bytes().startswith(before + b"\n{")


def test_another_kind_of_file_is_not_added_to(release, tmp_path):
    (tmp_path / "h.jsonl").write_text("user_id,gender\n1,F\n")
    code, printed, _ = release("new", 0.95)
    assert (code, "not a sirea-audit history" in printed) == (2, True)
    assert (tmp_path / "h.jsonl").read_text() == "user_id,gender\n1,F\n"


def test_format_1_opens_whole_and_concurrent_runs_lose_no_entry(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    (first, _), faults = read_history(path)
    assert (first.label, first.entries[0].value.estimate, faults) == (
        "v0",
        pytest.approx(0.95, abs=0.005),
        [],
    )
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: append_line(path, replace(first, label=str(n), entries=first.entries * 200)),
                range(24),
            )
        )
    releases, faults = read_history(path)
    assert (sorted(int(each.label) for each in releases[2:]), faults) == (list(range(24)), [])


def test_a_stored_history_of_every_measure_opens_whole():
    sample = SAMPLE.with_name("history-format-1-of-every-measure.jsonl")
    stored = [json.loads(line)["entries"] for line in sample.read_text().splitlines()]
    lines, faults = read_history(sample)
    assert not faults
    assert [[(entry.measure, entry.value.to_dict()) for entry in line.entries] for line in lines] == [
        [(entry["measure"], entry["value"]) for entry in entries] for entries in stored
    ]
