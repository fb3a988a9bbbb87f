"""Fitting Beta-IRT to a response matrix."""

import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError
from sirea_audit.irt.calibrated import calibrated_ability
from sirea_audit.irt.calibration import Calibration
from sirea_audit.irt.responses import Labels, Matrix, Responses, read_responses
from sirea_audit.irt.result import IRTFit
from sirea_audit.irt.solution import LARGE, Solution
from sirea_audit.stats import Estimate, Means, by_user, clustered_mean

LIKELIHOODS = ("icc", "beta")


def fit_irt(
    responses: Matrix,
    *,
    likelihood: str = "icc",
    device: str = "auto",
    users: "Labels | None" = None,
    scheduler: str | None = None,
) -> IRTFit:
    """Fit Beta-IRT: an ability for each model, and a difficulty and a discrimination for each instance.

    Args:
        responses: Scores in [0, 1]: a row an instance, a column a model, NaN where missing. An array's
            models are named `model_0`, `model_1` and so on.
        likelihood: "icc", the curve alone, or "beta", SIReA Eq. 6 exactly.
        device: "auto", "cpu", "cuda" or "cuda:N".
        users: One label a row, by which to cluster the intervals. The default is the index level `user_id`.
        scheduler: The address of a Dask scheduler, over whose workers the instances are sharded.

    Raises:
        InputError: A cell is text or outside [0, 1], or the matrix is empty, transposed or 1 everywhere.

    Examples:
        >>> sts = pd.DataFrame({"candidate": [1.0, 0.9, 0.8], "live": [0.9, 0.8, 0.4]})
        >>> round(fit_irt(sts).calibrated_ability["candidate"].estimate, 3)
        0.9
    """
    # These load torch, which reading a fit or a calibration does not need.
    from sirea_audit.irt.beta import fit_beta
    from sirea_audit.irt.icc import fit_icc
    from sirea_audit.irt.shards import open_shards
    from sirea_audit.runtime.threads import own_threads

    started = time.perf_counter()
    if likelihood not in LIKELIHOODS:
        raise InputError(f"unknown likelihood {likelihood!r}. Use 'icc' or 'beta'.")
    data = read_responses(responses, users)
    if data.lowest.min() == 1:
        raise InputError(
            "STS is 1 everywhere, so there is nothing to estimate: the attribute may not be reaching "
            "the model. Check that the flip changes the model's input."
        )
    # A model that scores 1 everywhere, or 0, has no finite t and says nothing about the instances.
    extreme = (data.lowest == 1) | (data.highest == 0)
    panel = np.ones_like(extreme) if extreme.all() else ~extreme
    scores = data.scores if panel.all() else data.scores[panel]

    with own_threads() as threads, open_shards(scores, device, scheduler) as shards:
        icc = fit_icc(scores, data.users, shards)
        beta = fit_beta(scores, data.users, shards, device) if likelihood == "beta" else None
        solution = beta or icc
        beside = threads.start(lambda: (solution.intervals(), _counts(data), _curve(solution)))
        difficulty, rmse = _logistic(-solution.d), _rmse(scores, solution)
        mean_sts = dict(zip(data.models, _means(data), strict=True))
        intervals, counts, expected = beside()

    fitted = dict(zip(np.flatnonzero(panel).tolist(), intervals, strict=True))
    calibrated, ability = dict(mean_sts), {}
    for position, (model, row) in enumerate(zip(data.models, data.scores, strict=True)):
        if data.missing[position]:
            calibrated[model] = calibrated_ability(row, icc.intercept, icc.slope, data.users, cautious=True)
        ability[model] = calibrated[model] if extreme[position] else _from_logits(fitted[position])

    converged = icc.converged and solution.converged
    diagnostics = {
        **counts,
        "rounds": solution.rounds,
        "rmse": rmse,
        "dispersion": icc.dispersion,
        "variance_ratio": beta.variance_ratio if beta else None,
        "share_negative_discrimination": float(np.mean(solution.a < 0)),
    }
    return IRTFit(
        likelihood=likelihood,
        ability=pd.Series({model: value.estimate for model, value in ability.items()}, name="ability"),
        ability_interval=ability,
        calibrated_ability=calibrated,
        mean_sts=mean_sts,
        difficulty=pd.Series(difficulty, index=data.index, name="difficulty"),
        discrimination=pd.Series(solution.a, index=data.index, name="discrimination"),
        expected_sts=pd.Series(expected, index=data.index, name="expected_sts"),
        converged=converged,
        warnings=_warnings(diagnostics, converged),
        diagnostics=diagnostics | {"seconds": time.perf_counter() - started},
        calibration=Calibration(data.index, icc.intercept, icc.slope, data.users),
    )


def _means(data: Responses) -> list[Estimate]:
    """Each model's `clustered_mean`. Where all have the same rows, their intervals are solved together."""
    if data.missing.any():
        return [clustered_mean(row, data.users) for row in data.scores]
    values, rows = data.scores, None
    if data.users is not None:
        means, counts = zip(*(by_user(row, data.users) for row in data.scores), strict=True)
        values, rows = np.array(means), counts[0]
    found = Means.of(values.T, rows).interval()
    return [found.at(model) for model in range(len(values))]


def _from_logits(value: Estimate) -> Estimate:
    estimate = float(special.expit(value.estimate))
    if value.lower is None or value.upper is None:
        return Estimate(estimate)
    return Estimate(estimate, float(special.expit(value.lower)), float(special.expit(value.upper)))


def _logistic(minus_logits: FloatArray) -> FloatArray:
    """SciPy's `expit`, in place and several times as fast."""
    with np.errstate(over="ignore"):
        values = np.exp(minus_logits, out=minus_logits)
    values += 1
    return np.reciprocal(values, out=values)


def _curve(solution: Solution) -> FloatArray:
    """Each instance's expected score, at the models' mean t."""
    distance = solution.d - solution.t.mean()
    return _logistic(np.multiply(distance, solution.a, out=distance))


def _rmse(scores: FloatArray, solution: Solution) -> float:
    """A large matrix's errors are taken in single precision, from sigmoid(x) = (1 + tanh(x / 2)) / 2."""
    dtype = np.float32 if scores.size >= LARGE else np.float64
    d, half_slope, squares, cells = solution.d.astype(dtype), (solution.a / 2).astype(dtype), 0.0, 0
    for t, row in zip(solution.t.tolist(), scores, strict=True):
        errors = np.tanh((t - d) * half_slope) / 2 + 0.5 - row.astype(dtype)
        if np.isnan(total := errors @ errors):
            errors = errors[~np.isnan(errors)]
            total = errors @ errors
        squares, cells = squares + float(total), cells + len(errors)
    return float(np.sqrt(squares / cells))


def _counts(data: Responses) -> dict[str, Any]:
    absent = int(data.missing.sum())
    ends = {0: data.lowest.min(), 1: data.highest.max()}
    at_bounds = sum(int(np.count_nonzero(data.scores == end)) for end, seen in ends.items() if seen == end)
    return {
        "instances": len(data.index),
        "models": len(data.models),
        "users": None if data.users is None else int(data.users.max()) + 1,
        "missing_cells": absent,
        "empty_instances": absent and int(np.isnan(data.scores).all(0).sum()),
        "share_at_bounds": at_bounds / (data.scores.size - absent),
    }


def _warnings(diagnostics: dict[str, Any], converged: bool) -> tuple[str, ...]:
    found = []
    if not converged:
        found.append("The fit did not converge, so its estimates cannot be trusted and it passes no gate.")
    if diagnostics["missing_cells"]:
        found.append(
            f"{diagnostics['missing_cells']:,} responses are missing, and {diagnostics['empty_instances']:,} "
            "instances have none. The curves stand in for them, which assumes that a response is not "
            "missing because it was unfair."
        )
    ratio = diagnostics["variance_ratio"]
    if ratio is not None and not 0.7 < ratio < 1 / 0.7:
        found.append(
            f"The data misfit the beta likelihood: they scatter with {ratio:.2f} times the variance that it "
            "predicts, so its abilities do not read as fairness. Use likelihood='icc'."
        )
    if diagnostics["models"] > max(50, 10 * diagnostics["instances"]):
        found.append("There are over ten times as many models as instances: the matrix may be transposed.")
    return tuple(found)
