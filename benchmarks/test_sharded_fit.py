"""What a round of the sharded fit sends, on a scheduler and two workers on loopback."""

import pickle
import time

import numpy as np
import pytest

from sirea_audit.irt import fit_irt, shards, simulate

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
psutil = pytest.importorskip("psutil", reason="needs the dask extra")


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_sent for name, counter in counters.items() if name.startswith("lo"))


@pytest.fixture(scope="module")
def address():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        fit_irt(simulate().responses, scheduler=cluster.scheduler_address)
        yield cluster.scheduler_address


@pytest.mark.parametrize("instances", [1_000_000, 4_000_000])
def test_a_rounds_traffic_does_not_grow_with_the_instances(
    benchmark, address, monkeypatch, tmp_path, instances
):
    """`wire` counts every loopback byte, Dask's own messages included, so it needs a quiet machine."""
    run_round, rounds = shards.ClusterShards.total, []

    def measured(self, work):
        before, started = loopback_bytes(), time.perf_counter()
        sums = run_round(self, work)
        count = len(self._shards)
        wire = (loopback_bytes() - before) / count
        back = sum(part.nbytes for part in sums)
        rounds.append([count, len(pickle.dumps(work)), back, wire, time.perf_counter() - started])
        return sums

    monkeypatch.setattr(shards.ClusterShards, "total", measured)
    simulate(models=5, instances=instances, draws=True).responses.to_parquet(tmp_path / "matrix.parquet")
    before = loopback_bytes()
    fit = benchmark.pedantic(fit_irt, (tmp_path / "matrix.parquet",), {"scheduler": address})
    names = ["shards", "bytes_out_a_shard", "bytes_back_a_shard", "wire_a_shard", "seconds_a_round"]
    figures = dict(zip(names, np.median(rounds, axis=0).round(3).tolist(), strict=True))
    figures |= {"rounds": len(rounds), "wire_an_instance_in_all": (loopback_bytes() - before) // instances}
    benchmark.group = "Beta-IRT on two workers"
    benchmark.extra_info.update(figures)
    print(f"\n{benchmark.name}: {figures}")
    assert fit.converged
    assert figures["bytes_out_a_shard"] + figures["bytes_back_a_shard"] < 1000
