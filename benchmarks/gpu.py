"""`make gpu`: check CUDA against the CPU, and time the fit, ranking and training on both.

It runs from a bare checkout. A row that lacks a package, memory or time is skipped, and says so. The exit
code is 1 if any row disagrees or fails, and 2 if there is no card.
"""

import os
import platform
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from sirea_audit.errors import InputError
from sirea_audit.irt import fit_irt, simulate
from sirea_audit.runtime.device import resolve_device

SIZES = (10**6, 10**7, 10**8)
USERS, ITEMS = 100_000, 50_000
TRAINING_USERS, TRAINING_ITEMS = 6000, 3000
#: No row starts after this many seconds.
LAST_START = 360


class Skipped(Exception):
    pass


class Row(NamedTuple):
    cuda_seconds: float | None
    cpu_seconds: float | None
    agrees: bool
    remark: str


def timed(call):
    started = time.perf_counter()
    result = call()
    return result, time.perf_counter() - started


@contextmanager
def card_with(free_bytes):
    """Fill the rest of the card."""
    torch.cuda.empty_cache()
    ballast = torch.empty(max(torch.cuda.mem_get_info()[0] - free_bytes, 0), dtype=torch.uint8, device="cuda")
    try:
        yield
    finally:
        del ballast
        torch.cuda.empty_cache()


@cache
def responses(instances):
    """Beta draws for five models. Beyond the middle size they repeat, as drawing is slower than fitting."""
    if instances * 300 > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise Skipped(f"it needs {instances * 300 / 1e9:.0f} GB of main memory")
    if instances > SIZES[1]:
        return np.tile(responses(SIZES[1]), (instances // SIZES[1], 1))
    return simulate(models=5, instances=instances, draws=True).responses.to_numpy()


def compare_fits(fit, reference):
    """An instance with two equally good curves may take either, so the instances are judged by a quantile."""
    abilities = np.abs(fit.to_frame().iloc[:, 1:] - reference.to_frame().iloc[:, 1:]).to_numpy().max()
    every = max(1, len(fit.difficulty) // 10**6)
    instances = max(
        np.quantile(
            np.abs(getattr(fit, name).to_numpy()[::every] - getattr(reference, name).to_numpy()[::every]),
            0.999,
        )
        for name in ("difficulty", "discrimination", "expected_sts")
    )
    agrees = fit.converged and reference.converged and abilities < 1e-5 and instances < 1e-3
    return bool(agrees), f"abilities within {abilities:.0e}, 99.9% of instances within {instances:.0e}"


def fit_on_both(instances, likelihood="icc", *, awkward=False):
    matrix = responses(instances)
    users = None
    if awkward:
        matrix = np.where(np.random.default_rng(0).random(matrix.shape) < 0.1, np.nan, matrix)
        users = np.arange(instances) // 20
    fit = partial(fit_irt, matrix, likelihood=likelihood, users=users)
    on_card, cuda_seconds = timed(partial(fit, device="cuda"))
    on_cpu, cpu_seconds = timed(partial(fit, device="cpu"))
    return Row(cuda_seconds, cpu_seconds, *compare_fits(on_card, on_cpu))


def fit_through_a_small_card():
    matrix = responses(SIZES[2])
    reference = fit_irt(matrix, device="cuda")
    with card_with(matrix.nbytes * 3 // 4):
        fit, seconds = timed(partial(fit_irt, matrix, device="cuda"))
    return Row(seconds, None, *compare_fits(fit, reference))


def fit_twice():
    first, second = (fit_irt(responses(SIZES[1]), device="cuda") for _ in range(2))
    is_same = first.to_frame().equals(second.to_frame()) and first.difficulty.equals(second.difficulty)
    return Row(second.diagnostics["seconds"], None, is_same, "to the last bit")


class Factors:
    """A factor model of small whole numbers, whose scores are exact on any device, and often tied."""

    def __init__(self, device, spare_bytes_a_cell=0):
        rng = np.random.default_rng(0)
        self.users, self.items = (
            torch.tensor(rng.integers(-8, 9, (count, 32)), dtype=torch.float32, device=device)
            for count in (USERS, ITEMS)
        )
        self.spare_bytes_a_cell = spare_bytes_a_cell
        self.blocks = []

    def score_catalogue(self, users, items):
        self.blocks.append(len(users))
        torch.empty(
            len(users) * len(items) * self.spare_bytes_a_cell, dtype=torch.uint8, device=self.users.device
        )
        rows = torch.tensor(users["row"].to_numpy(), device=self.users.device)
        return self.users[rows] @ self.items.T


def ranked(model):
    from sirea_audit.models.checked import CheckedModel
    from sirea_audit.models.ranking import RankingJob, rank

    rng = np.random.default_rng(0)
    rows = np.arange(USERS)
    seen = rows.repeat(20), rng.integers(ITEMS, size=20 * USERS)
    job = RankingJob(
        pd.DataFrame({"user_id": rows.astype(str), "row": rows}),
        pd.Index(np.arange(ITEMS).astype(str)),
        sparse.csr_array((np.ones(20 * USERS, bool), seen), shape=(USERS, ITEMS)),
        rows.repeat(5),
        rng.integers(ITEMS, size=5 * USERS),
    )
    ranking, seconds = timed(partial(rank, CheckedModel("factors", model), job, depth=10))
    return [ranking.top_items, ranking.top_scores, ranking.ranks.above, ranking.ranks.tied], seconds


@cache
def ranked_on_the_cpu():
    return ranked(Factors("cpu"))


def rank_on_both():
    (lists, cuda_seconds), (expected, cpu_seconds) = ranked(Factors("cuda")), ranked_on_the_cpu()
    return Row(cuda_seconds, cpu_seconds, all(map(np.array_equal, lists, expected)), "equal lists and ranks")


def rank_with_a_hungry_model():
    model = Factors("cuda", spare_bytes_a_cell=512)
    with card_with(4 << 30):
        lists, seconds = ranked(model)
    agrees = all(map(np.array_equal, lists, ranked_on_the_cpu()[0]))
    remark = f"equal lists and ranks; blocks fell from {max(model.blocks)} users to {max(model.blocks[-2:])}"
    return Row(seconds, None, agrees, remark)


@cache
def interactions():
    from sirea_audit.data import example_dataset

    return example_dataset(users=TRAINING_USERS, items=TRAINING_ITEMS)


def train_on_both(name, task_name):
    """Training magnifies rounding, so the devices' scores need only correlate. A seed must repeat."""
    __import__("recbole")
    from sirea_audit import Rating, TopN
    from sirea_audit.models import train_knowledge_aware

    data = interactions()
    task = TopN() if task_name == "top-N" else Rating()

    def train(device):
        with mock.patch("sirea_audit.papers.knowledge_aware.training.MOST_EPOCHS", 3):
            [model] = train_knowledge_aware(
                data, task=task, attributes=["gender"], names=[name], device=device
            )[name]
        return model.score(data.test.merge(data.users)), model.training_seconds

    first, _ = train("cuda")
    second, cuda_seconds = train("cuda")
    on_cpu, cpu_seconds = train("cpu")
    repeats = np.array_equal(first, second)
    correlation = np.corrcoef(first, on_cpu)[0, 1]
    remark = f"a seed {'repeats' if repeats else 'DOES NOT repeat'}; r with the CPU is {correlation:.4f}"
    return Row(cuda_seconds, cpu_seconds, bool(repeats and correlation > 0.9), remark)


def fall_back():
    """These two settings leave a process no kernel to load, as on a card that torch does not know."""
    program = "from sirea_audit.irt import fit_irt; print(fit_irt([[0.2, 0.5], [0.4, 0.9]]).converged)"
    environment = os.environ | {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"}
    run = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60
    )
    agrees = run.stdout == "True\n" and "using the CPU" in run.stderr
    return Row(None, None, agrees, "`auto` says so, and fits on the CPU" if agrees else run.stderr[-300:])


def rows():
    small, middle, large = SIZES
    for instances in SIZES:
        yield f"icc, {instances:,} × 5", partial(fit_on_both, instances)
    yield f"icc, {large:,} × 5, on a card that it does not fit", fit_through_a_small_card
    yield f"icc, {middle:,} × 5, with users and gaps", partial(fit_on_both, middle, awkward=True)
    yield f"icc, {middle:,} × 5, twice", fit_twice
    for instances in (small, middle):
        yield f"beta, {instances:,} × 5", partial(fit_on_both, instances, "beta")
    yield f"ranking, {USERS:,} users × {ITEMS:,} items", rank_on_both
    yield "the same, running out of memory", rank_with_a_hungry_model
    yield "a card with no kernels", fall_back
    for task in ("top-N", "rating"):
        for name in ("CFKG", "CKE", "KGAT", "KGCN", "KGIN"):
            yield f"training {name} for {task}", partial(train_on_both, name, task)


def outcome(measure, started):
    """The row's verdict, and the rest of its line."""
    try:
        if time.perf_counter() - started > LAST_START:
            raise Skipped("time is up")
        row = measure()
    except ModuleNotFoundError as error:
        return "skipped", f"| | skipped: {error.name} is not installed"
    except Skipped as reason:
        return "skipped", f"| | skipped: {reason}"
    except Exception as error:
        traceback.print_exc()
        return "FAILED", f"| | FAILED: {type(error).__name__}"
    cuda, cpu = ("" if seconds is None else f"{seconds:.2f}" for seconds in row[:2])
    verdict = "ok" if row.agrees else "FAILED"
    return verdict, f"{cuda} | {cpu} | {verdict}: {row.remark}"


def main():
    started = time.perf_counter()
    try:
        card = resolve_device("cuda")
    except InputError as error:
        print(f"Nothing was checked or timed: {error}")
        return 2
    memory = torch.cuda.mem_get_info(card)[1] / 2**30
    print(f"{torch.cuda.get_device_name(card)} with {memory:.0f} GiB, beside {os.cpu_count()} CPU cores.")
    print(f"Python {platform.python_version()}, torch {torch.__version__}. Times are wall seconds.\n")
    for likelihood in ("icc", "beta"):
        fit_irt(responses(SIZES[0])[:60_000], likelihood=likelihood, device="cuda")
    print("| Work | CUDA | CPU | Check |\n|---|---|---|---|")
    verdicts = []
    for work, measure in rows():
        verdict, line = outcome(measure, started)
        verdicts.append(verdict)
        print(f"| {work} | {line} |", flush=True)
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("ok", "skipped", "FAILED"))
    print(f"\n{counts.lower()}, in {time.perf_counter() - started:.0f} s.")
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
