"""`fit_irt` at the SIReA paper's three sizes, beside Adam and, if SIREA_BIRT_PYTHON is set, birt-gd."""

import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from benchmarks.irt_peers import Fitted, clocks, fit_adam, fit_birt, quality
from sirea_audit.irt import fit_irt, simulate

SIZES = [20_000, 157_127, 202_308]


@cache
def simulation(instances):
    return simulate(models=5, instances=instances, draws=True)


def fit_ours(instances, likelihood):
    responses = simulation(instances).responses
    started = clocks()
    fit = fit_irt(responses, likelihood=likelihood, device="cpu")
    seconds = (clocks() - started).tolist()
    assert fit.converged
    return Fitted(fit.ability.to_numpy(), fit.difficulty.to_numpy(), fit.discrimination.to_numpy(), *seconds)


def note(benchmark, instances, fitted):
    benchmark.group = f"Beta-IRT, {instances:,} × 5"
    benchmark.extra_info.update(quality(fitted, simulation(instances)))
    benchmark.extra_info.update(seconds=round(fitted.seconds, 3), cpu_seconds=round(fitted.cpu_seconds, 3))
    print(f"\n{benchmark.name}: {benchmark.extra_info}")


@pytest.mark.parametrize("likelihood", ["icc", "beta"])
@pytest.mark.parametrize("instances", SIZES)
def test_fit_irt(benchmark, instances, likelihood):
    note(benchmark, instances, benchmark.pedantic(fit_ours, (instances, likelihood), rounds=3))


@pytest.mark.parametrize("instances", SIZES)
def test_autograd_and_adam(benchmark, instances):
    matrix = simulation(instances).responses.to_numpy()
    note(benchmark, instances, benchmark.pedantic(fit_adam, (matrix,)))


@pytest.mark.parametrize("instances", SIZES)
def test_birt_gd(benchmark, instances, tmp_path):
    """The ratios are of median times, over three turns. They and `seconds` leave out the peer's start-up."""
    if not (program := os.environ.get("SIREA_BIRT_PYTHON")):
        pytest.skip("set SIREA_BIRT_PYTHON to a Python that has birt-gd")
    peers, times = [], {"icc": [], "beta": []}

    def take_turns():
        peers.append(fit_birt(program, simulation(instances).responses.to_numpy(), tmp_path))
        for likelihood, fits in (("icc", 15), ("beta", 3)):
            # Only the times are kept: holding every result would make each later fit take fresh memory.
            times[likelihood] += [fit_ours(instances, likelihood)[-2:] for _ in range(fits)]

    benchmark.pedantic(take_turns, rounds=3)
    peer, ratios = sorted(peers, key=lambda fit: fit.seconds)[1], {}
    for likelihood, own in times.items():
        ratios[likelihood], ratios[f"{likelihood}_cpu"] = (
            (peer[-2:] / np.median(own, axis=0)).round(1).tolist()
        )
    benchmark.extra_info["times_as_fast"] = ratios
    note(benchmark, instances, peer)
    if instances == max(SIZES):
        assert ratios["icc"] >= 200
        assert ratios["beta"] >= 10


MEASURE = """
import sys, time
from pathlib import Path
import numpy as np
from sirea_audit.irt import fit_irt, simulate

def kilobytes(name):
    return int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0])

responses = simulate(models=5, instances=int(sys.argv[1]), draws=True).responses
users = np.arange(len(responses)) // 20
fit_irt(responses[:100], likelihood=sys.argv[2])
before, seconds = kilobytes("VmRSS"), []
for _ in range(2):
    started = time.process_time()
    assert fit_irt(responses, likelihood=sys.argv[2], users=users, device="cpu").converged
    seconds.append(time.process_time() - started)
print(np.mean(seconds), (kilobytes("VmHWM") - before) / 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("likelihood", ["icc", "beta"])
def test_two_million_instances_take_linear_time_and_little_memory(benchmark, likelihood):
    def measure(instances):
        output = subprocess.check_output([sys.executable, "-c", MEASURE, str(instances), likelihood])
        return [round(float(word), 2) for word in output.split()]

    small, _ = measure(200_000)
    large, extra = benchmark.pedantic(measure, (2_000_000,))
    benchmark.group = "Beta-IRT, 2,000,000 × 5, with start-up"
    benchmark.extra_info.update(cpu_seconds=large, cpu_seconds_at_a_tenth=small, extra_mib=extra)
    print(f"\n{benchmark.name}: {benchmark.extra_info}")
    assert large <= 11 * small
    assert extra < 768
