"""A matrix in Parquet is fitted a part at a time, as it would be in memory."""

import gc
import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sirea_audit.data import parquet_matrix
from sirea_audit.data.responses import read_matrix
from sirea_audit.errors import InputError
from sirea_audit.irt import Calibration, beta, blocks, fit_irt, shards, simulate, summary, user_totals

ROWS = 900


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path_factory):
    """Everything streams, in several parts, blocks and buckets. This is the temporary folder."""
    monkeypatch.setattr(parquet_matrix, "STREAM_CELLS", 1)
    monkeypatch.setattr(parquet_matrix, "PART_CELLS", 1000)
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 700)
    monkeypatch.setattr(user_totals, "BUCKET_BYTES", 30_000)
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="module")
def scores():
    return simulate(models=4, instances=ROWS, draws=True).responses


def with_users(scores):
    """Each user's rows lie in several parts."""
    return scores.assign(userId=np.random.default_rng(0).integers(70, size=ROWS), item_id=np.arange(ROWS))


def write(frame, path, files=1):
    if files == 1:
        frame.to_parquet(path, row_group_size=130)
        return path
    path.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(path / f"part-{number}.parquet", row_group_size=130, index=False)
    return path


def assert_same(streamed, whole, tolerance=1e-8):
    """Users' totals are spilled in single precision, which is 6e-8 of an interval's reach."""
    pd.testing.assert_frame_equal(streamed.to_frame(), whole.to_frame(), rtol=0, atol=tolerance)
    for name in ("difficulty", "discrimination", "expected_sts"):
        pd.testing.assert_series_equal(
            getattr(streamed, name), getattr(whole, name), rtol=0, atol=100 * tolerance
        )
    assert streamed.diagnostics | {"seconds": 0} == pytest.approx(
        whole.diagnostics | {"seconds": 0}, abs=tolerance
    )


FRAMES = {
    "bare": lambda scores: scores,
    "users": with_users,
    "text ids": lambda scores: (
        with_users(scores).astype({"userId": str, "item_id": str}).astype({"item_id": "category"})
    ),
    "range index": lambda scores: scores.rename_axis("user_id"),
    "nameless index": lambda scores: scores.set_axis([f"q{row}" for row in range(ROWS)]),
    "gaps": lambda scores: with_users(scores.mask(np.eye(ROWS, 4, -200, dtype=bool) | (scores > 0.99))),
    "other columns": lambda scores: scores.astype("float32").assign(
        perfect=1, right=scores["model_0"] > 0.5, note="fine"
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_streamed_fit_equals_the_fit_in_memory(scores, tmp_path, kind):
    path = write(FRAMES[kind](scores), tmp_path / "m.parquet")
    streamed = fit_irt(path)
    assert len(list(streamed.instance_parts())) > 4
    whole = read_matrix(path).frame
    assert_same(streamed, fit_irt(whole))
    streamed.calibration.save(tmp_path / "calibration.json")
    scored = Calibration.load(tmp_path / "calibration.json").score(whole[::3])["model_1"]
    assert scored.to_dict() == pytest.approx(
        fit_irt(whole).calibration.score(whole[::3])["model_1"].to_dict()
    )


@pytest.mark.parametrize("likelihood", ["icc", "beta"])
def test_a_folder_is_fitted_with_the_short_cuts_of_a_large_matrix(scores, tmp_path, monkeypatch, likelihood):
    monkeypatch.setattr(summary, "LARGE", 1)
    monkeypatch.setattr(beta, "SAMPLE_CELLS", 800)
    monkeypatch.setattr(beta, "POOL_CELLS", 2000)
    path = write(with_users(scores), tmp_path / "parts", files=11)
    streamed = fit_irt(path, likelihood=likelihood)
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 1 << 19)
    assert_same(streamed, fit_irt(read_matrix(path).frame, likelihood=likelihood), 1e-5)


def test_given_users_cluster_a_streamed_fit(scores, tmp_path):
    users = np.arange(ROWS) % 9
    assert_same(fit_irt(write(scores, tmp_path / "m.parquet"), users=users), fit_irt(scores, users=users))


@pytest.mark.parametrize("workers_see_the_files", [True, False])
def test_workers_read_their_own_parts_if_they_can(
    scheduler, scores, tmp_path, monkeypatch, workers_see_the_files
):
    path = write(with_users(scores), tmp_path / "parts", files=3)
    place, sent = shards.place, []
    monkeypatch.setattr(shards, "place", lambda client, rows: sent.append(rows) or place(client, rows))
    if not workers_see_the_files:
        monkeypatch.setattr("distributed.Client.run", lambda *_: {"worker": False})
    assert_same(fit_irt(path, scheduler=scheduler), fit_irt(read_matrix(path).frame))
    assert bool(sent) != workers_see_the_files


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda part: part.assign(model_2=[0.5] * 140 + [95] * 160),
            r"part-2.parquet, row 141, column 'model_2': 95",
        ),
        (lambda part: part.drop(columns="model_3"), "part-2.parquet: its columns differ.*'model_3'"),
        (lambda part: part.assign(extra=0.5), "part-2.parquet: its columns differ.*'extra'"),
        (lambda part: part.assign(userId="u"), "part-2.parquet: user_id is not of whole numbers"),
        (
            lambda part: part.assign(userId=pd.array([1] * 299 + [None])),
            "part-2.parquet, row 300: user_id is blank",
        ),
    ],
)
def test_a_bad_part_is_named_and_leaves_no_files(scores, tmp_path, scratch, spoil, message):
    frame = with_users(scores)
    path = write(frame, tmp_path / "parts", files=3)
    spoil(frame[600:]).to_parquet(path / "part-2.parquet", row_group_size=130, index=False)
    with pytest.raises(InputError, match=message):
        fit_irt(path)
    assert not list(scratch.glob("sirea-audit-*"))


def test_a_model_with_no_responses_is_refused(scores, tmp_path):
    with pytest.raises(InputError, match="'model_1' has no responses"):
        fit_irt(write(scores.assign(model_1=np.nan), tmp_path / "m.parquet"))


def test_other_layouts_and_ids_in_paths_are_read_whole(scores, tmp_path):
    long = scores[:50].rename_axis("item").reset_index().melt("item", var_name="model", value_name="sts")
    assert parquet_matrix.open_large_matrix(write(long, tmp_path / "long.parquet")) is None
    scores.assign(user_id=np.arange(ROWS) % 3).to_parquet(tmp_path / "hive", partition_cols=["user_id"])
    assert fit_irt(tmp_path / "hive").diagnostics["users"] == 3


def test_a_fits_files_go_with_it_and_a_pickle_does_not_need_them(scores, tmp_path, scratch):
    fit = fit_irt(write(with_users(scores), tmp_path / "m.parquet"))
    assert len(list(scratch.glob("sirea-audit-*"))) == 1
    stored = pickle.dumps(fit)
    difficulty = fit.difficulty
    del fit
    gc.collect()
    assert not list(scratch.glob("sirea-audit-*"))
    pd.testing.assert_series_equal(pickle.loads(stored).difficulty, difficulty)


def test_the_command_writes_the_same_files_part_by_part(cli, scores, tmp_path, monkeypatch):
    path = write(
        with_users(scores).assign(item_id=[f"=i,{row}" for row in range(ROWS)]), tmp_path / "m.parquet"
    )
    assert cli("fit", path, "--out", tmp_path / "streamed")[0] == 0
    monkeypatch.setattr(parquet_matrix, "STREAM_CELLS", 10**9)
    assert cli("fit", path, "--out", tmp_path / "whole")[0] == 0

    def read(folder):
        [record] = json.loads(Path(tmp_path, folder, "results.json").read_text())["fits"]
        return pd.read_csv(tmp_path / folder / "instances.csv"), record["distribution"]

    (instances, distribution), (expected, expected_distribution) = read("streamed"), read("whole")
    pd.testing.assert_frame_equal(instances, expected)
    assert instances["item_id"].tolist() == [f"'=i,{row}" for row in range(ROWS)]
    assert distribution["counts"] == expected_distribution["counts"]
    assert distribution["difficulty"] == pytest.approx(expected_distribution["difficulty"])
