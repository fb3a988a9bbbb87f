"""The estimators that `fit_irt` is timed against, and one measure of quality for all of them."""

import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import special

# birt-gd is GPL, so it runs as a separate program in its own environment. Its import is not timed.
BIRT_PROGRAM = """
import os, sys, time
import numpy as np
from birt import Beta4

if __name__ == "__main__":
    matrix = np.load(sys.argv[1])
    model = Beta4(n_respondents=matrix.shape[1], n_items=matrix.shape[0])
    started = np.array([time.perf_counter(), sum(os.times()[:4])])
    model.fit(matrix)
    seconds = [time.perf_counter(), sum(os.times()[:4])] - started
    np.savez(sys.argv[2], model.abilities, model.difficulties, model.discriminations, seconds)
"""


class Fitted(NamedTuple):
    ability: np.ndarray
    difficulty: np.ndarray
    discrimination: np.ndarray
    seconds: float
    cpu_seconds: float


def beta4_design(seed: int, instances: int = 100, models: int = 20) -> tuple[np.ndarray, ...]:
    """The β⁴-IRT paper's simulation: responses, and the true ability, difficulty and discrimination."""
    rng = np.random.default_rng(seed)
    theta = rng.beta(1, 1, models)
    delta = rng.beta(1, 1, (instances, 1))
    a = rng.normal(1, 1, (instances, 1))
    draws = rng.beta((theta / delta) ** a, ((1 - theta) / (1 - delta)) ** a, (100, instances, models))
    return draws.mean(axis=0), theta, delta.ravel(), a.ravel()


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def fit_birt(python: str, matrix: np.ndarray, folder: Path) -> Fitted:
    program, given, answer = folder / "peer.py", folder / "matrix.npy", folder / "fit.npz"
    program.write_text(BIRT_PROGRAM)
    np.save(given, matrix)
    run = subprocess.run([python, program, given, answer], capture_output=True, text=True, cwd=folder)
    assert run.returncode == 0, f"birt-gd failed under {python}:\n{run.stderr[-2000:]}"
    with np.load(answer) as arrays:
        *parameters, seconds = arrays.values()
    return Fitted(*(values.astype(float) for values in parameters), *seconds.tolist())


def fit_adam(matrix: np.ndarray, steps: int = 1000) -> Fitted:
    """The obvious estimator: autograd and Adam on the curve's cross-entropy, with no prior."""
    started = clocks()
    scores = torch.tensor(matrix, dtype=torch.float32)
    t = scores.mean(0).logit().requires_grad_()
    d = torch.zeros(len(scores), 1, requires_grad=True)
    a = torch.ones(len(scores), 1, requires_grad=True)
    optimiser = torch.optim.Adam([t, d, a], lr=0.05)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(a * (t - d), scores, reduction="sum").backward()
        optimiser.step()
    parameters = (values.detach().double().numpy().ravel() for values in (t.sigmoid(), d.sigmoid(), a))
    return Fitted(*parameters, *(clocks() - started).tolist())


def quality(fitted: Fitted, simulation) -> dict[str, float]:
    """Pearson's r with the truth, with no linking, and the RMSE of the fitted curves from the true ones."""
    names = ("ability", "difficulty", "discrimination")
    found = {f"r_{n}": np.corrcoef(getattr(fitted, n), getattr(simulation, n))[0, 1] for n in names}
    found["curve_rmse"] = np.sqrt(np.mean((_curves(fitted) - _curves(simulation)) ** 2))
    return {name: round(float(value), 4) for name, value in found.items()}


def _curves(source) -> np.ndarray:
    t, d = (special.logit(np.clip(x, 1e-12, 1 - 1e-12)) for x in (source.ability, source.difficulty))
    return special.expit(source.discrimination[:, None] * (t - d[:, None]))
