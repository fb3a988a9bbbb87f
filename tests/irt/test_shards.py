import os
import signal

import numpy as np
import pandas as pd
import pytest

from sirea_audit.errors import InputError
from sirea_audit.irt import beta, fit_irt, recover, shards, simulate

distributed = pytest.importorskip("distributed", reason="needs the dask extra")


@pytest.fixture(scope="module")
def matrix():
    return simulate(models=4, instances=1200, draws=True).responses.mask(np.eye(1200, 4, dtype=bool))


def assert_same(sharded, local, tolerance=1e-9):
    assert sharded.converged
    pd.testing.assert_frame_equal(sharded.to_frame(), local.to_frame(), rtol=0, atol=tolerance)
    for name in ("difficulty", "discrimination", "expected_sts"):
        pd.testing.assert_series_equal(
            getattr(sharded, name), getattr(local, name), rtol=0, atol=10 * tolerance
        )


@pytest.mark.parametrize("likelihood", ["icc", "beta"])
def test_a_sharded_fit_equals_the_local_one(scheduler, matrix, monkeypatch, likelihood):
    monkeypatch.setattr(beta, "SAMPLE_CELLS", 2000)
    sharded = fit_irt(matrix, likelihood=likelihood, scheduler=scheduler)
    # Beyond its sample, beta adds up posteriors in float32.
    assert_same(sharded, fit_irt(matrix, likelihood=likelihood), 1e-9 if likelihood == "icc" else 1e-6)


def test_replicates_on_a_cluster_equal_the_local_ones(scheduler):
    replicates = [simulate(draws=True, seed=seed) for seed in range(3)]
    assert recover(replicates, scheduler=scheduler).correlation == pytest.approx(
        recover(replicates).correlation
    )


def test_a_workers_refusal_of_the_device_reaches_the_caller(scheduler, matrix):
    with pytest.raises(InputError, match="unknown device"):
        fit_irt(matrix, device="tpu", scheduler=scheduler)


def test_a_worker_killed_in_mid_run_loses_nothing(matrix, monkeypatch):
    run_round, sizes = shards.ClusterShards.total, []

    def kill_a_worker_after_round_four(self, work):
        sums = run_round(self, work)
        sizes.append(sum(part.size for part in sums))
        if len(sizes) == 4:
            holder = self._client.who_has(self._shards[:1])[self._shards[0].key][0]
            os.kill(self._client.run(os.getpid)[holder], signal.SIGKILL)
        return sums

    monkeypatch.setattr(shards.ClusterShards, "total", kill_a_worker_after_round_four)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        sharded = fit_irt(matrix, scheduler=cluster.scheduler_address)
    assert len(sizes) > 4
    assert max(sizes) <= (matrix.shape[1] + 1) ** 2
    assert_same(sharded, fit_irt(matrix))
