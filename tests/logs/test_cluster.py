"""A folder that is tallied on Dask workers gives what it gives on this machine."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

from sirea_audit import InputError, log_audit
from sirea_audit.data import example_log


def write_parts(log, folder):
    for number, rows in enumerate(np.array_split(np.arange(len(log)), 5)):
        (folder / f"shard={number % 2}").mkdir(exist_ok=True)
        log.iloc[rows].to_csv(folder / f"shard={number % 2}/part-{number}.csv", index=False)


def assert_same(here, there, views):
    assert here.models == there.models
    for model in here.models:
        for view in views:
            pd.testing.assert_frame_equal(getattr(here, view)(model), getattr(there, view)(model), rtol=1e-9)
    assert there.outcomes.origin.left_out == here.outcomes.origin.left_out
    assert there.outcomes.origin.counts == here.outcomes.origin.counts
    assert there.outcomes.origin.fingerprint == here.outcomes.origin.fingerprint


def test_arms_strangers_categories_and_periods(scheduler, tmp_path):
    log, users = example_log(users=600)
    items = log[["item_id", "category"]].drop_duplicates().iloc[2:]
    log = log.sort_values("arm", ascending=False, ignore_index=True)
    log["timestamp"] = 1_900_000_000 + 86_400 * (log.index % 9)
    log["user_id"] = log["user_id"].mask(log.index % 50 == 0)
    log.loc[len(log) - 30 :, "arm"] = "Control"
    write_parts(log, tmp_path)
    options = {"by": "gender", "arm": "arm", "items": items, "item_groups": "category", "period": "day"}
    here, there = (log_audit(tmp_path, users[40:], scheduler=at, **options) for at in (None, scheduler))
    assert_same(
        here, there, ["by_group", "by_period", "at_equal_positions", "calibration", "exposure_by_group"]
    )
    assert here.outcomes.doubts == there.outcomes.doubts
    ours, theirs = (result.outcomes.arms["control"] for result in (here, there))
    np.testing.assert_array_equal(astuple(ours.sample)[:3], astuple(theirs.sample)[:3])
    np.testing.assert_allclose(ours.curve, theirs.curve)


def test_clicks_in_other_parts_than_their_impressions(scheduler, tmp_path):
    plain, users = example_log(users=300)
    log = plain.merge(users).drop(columns="arm").reset_index(names="impression_id")
    write_parts(pd.concat([log.assign(clicked=0), log[log["clicked"] == 1]]), tmp_path)
    there = log_audit(tmp_path, by="gender", scheduler=scheduler)
    assert_same(log_audit(tmp_path, by="gender"), there, ["by_group"])
    assert there.ratio().estimate == pytest.approx(log_audit(plain, users, by="gender").ratio().estimate)


def test_the_report_says_that_a_scheduler_was_used(scheduler, cli, tmp_path):
    log, users = example_log(users=300)
    (tmp_path / "log").mkdir()
    write_parts(log.merge(users), tmp_path / "log")
    cli("logs", tmp_path / "log", "--by", "gender", "--scheduler", scheduler, "--out", tmp_path / "out")
    assert '"scheduler":"Dask"' in (tmp_path / "out/results.json").read_text()


def test_a_worker_names_the_line_of_a_bad_cell(scheduler, tmp_path):
    log, users = example_log(users=300)
    log.to_csv(tmp_path / "part-0.csv", index=False)
    log.head(0).to_csv(tmp_path / "part-1.csv", index=False)
    here, there = (log_audit(tmp_path, users, by="gender", scheduler=at) for at in (None, scheduler))
    assert_same(here, there, ["by_group"])
    log.assign(clicked=log["clicked"].mask(log.index == 5)).to_csv(tmp_path / "part-1.csv", index=False)
    with pytest.raises(InputError, match=r"part-1\.csv, line 7: clicked is blank"):
        log_audit(tmp_path, users, by="gender", scheduler=scheduler)


def test_workers_read_only_a_delta_tables_current_files(scheduler, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    log, users = example_log(users=300)
    deltalake.write_deltalake(tmp_path, log.assign(clicked=1), partition_by=["arm"])
    deltalake.write_deltalake(tmp_path, log, partition_by=["arm"], mode="overwrite")
    there = log_audit(tmp_path, users, by="gender", arm="arm", scheduler=scheduler)
    assert_same(log_audit(log, users, by="gender", arm="arm"), there, ["by_group"])
