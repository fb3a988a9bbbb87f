"""The passes of a fit, in order: counts, the likelihood's rounds, any imputation, and the last pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import IntArray
from sirea_audit.errors import InputError
from sirea_audit.irt.beta import fit_beta
from sirea_audit.irt.calibrated import hull
from sirea_audit.irt.icc import fit_icc
from sirea_audit.irt.imputation import Imputation
from sirea_audit.irt.instances import FittedInstances, InstanceArrays, InstanceFiles
from sirea_audit.irt.intervals import central_moments, mean_intervals
from sirea_audit.irt.last_pass import ErrorSums, run_last_pass
from sirea_audit.irt.responses import Responses, no_responses
from sirea_audit.irt.result import IRTFit
from sirea_audit.irt.shards import ResponseSource, Shards, open_shards
from sirea_audit.irt.solution import Moments, Solution
from sirea_audit.irt.summary import Summary
from sirea_audit.irt.user_totals import TotalsInMemory, TotalsOnDisk, UserTotals
from sirea_audit.runtime.device import is_out_of_memory
from sirea_audit.runtime.threads import own_threads
from sirea_audit.stats import Estimate

#: A fit that runs out of a card's memory, because another program took it, starts again with less.
_SMALLEST_SHARE = 1 / 64


def estimate(
    source: ResponseSource, users: IntArray | None, likelihood: str, device: str, scheduler: str | None
) -> IRTFit:
    share = 1.0
    while True:
        try:
            with own_threads(), open_shards(source, device, scheduler, share) as shards:
                return _fit(source, users, likelihood, shards)
        except RuntimeError as error:
            if not is_out_of_memory(error) or scheduler is not None or share <= _SMALLEST_SHARE:
                raise
        share /= 8


def _fit(source: ResponseSource, users: IntArray | None, likelihood: str, shards: Shards) -> IRTFit:
    summary = Summary.of(shards, source.instances)
    _check(source, summary)
    icc = fit_icc(shards, summary)
    beta = fit_beta(shards, summary) if likelihood == "beta" else None
    solution: Solution = beta or icc
    imputation = Imputation.of(shards, summary) if summary.missing_cells else None

    instances: FittedInstances
    by_user: UserTotals | None = None if users is None else TotalsInMemory(users)
    if isinstance(source, Responses):
        instances = InstanceArrays.empty(source.index, users)
    else:
        instances = InstanceFiles(source.instances, users)
        if users is None and "user_id" in source.ids:
            by_user = TotalsOnDisk(instances.folder, source.instances)
    sums = run_last_pass(shards, summary, solution, instances, imputation, by_user)

    means, calibrated = _means(summary, imputation, sums)
    abilities = _abilities(summary, solution, sums, calibrated)
    converged = icc.converged and solution.converged
    diagnostics = {
        "instances": summary.instances,
        "models": len(source.models),
        "users": None if by_user is None else int(sums.influences[0, 0, 0]),
        "missing_cells": summary.missing_cells,
        "empty_instances": summary.empty_instances,
        "share_at_bounds": float((summary.zeros + summary.ones).sum() / summary.counts.sum()),
        "share_negative_discrimination": sums.negative_slopes / summary.instances,
        "rounds": solution.rounds,
        "rmse": float(np.sqrt(sums.squared_residuals / summary.panel_counts.sum())),
        "dispersion": icc.dispersion,
        "stretch": None if beta else icc.stretch,
        "variance_ratio": beta.variance_ratio if beta else None,
    }
    return IRTFit(
        likelihood=likelihood,
        ability=pd.Series([ability.estimate for ability in abilities], list(source.models), name="ability"),
        ability_interval=dict(zip(source.models, abilities, strict=True)),
        calibrated_ability=dict(zip(source.models, calibrated, strict=True)),
        mean_sts=dict(zip(source.models, means, strict=True)),
        converged=converged,
        diagnostics=diagnostics,
        warnings=_warnings(diagnostics, converged),
        _instances=instances,
    )


def _check(source: ResponseSource, summary: Summary) -> None:
    """Parquet's scores were checked as they were read, where their rows were known."""
    if isinstance(source, Responses) and not summary.is_in_range:
        source.check_scores()
    if not summary.counts.all():
        raise no_responses(source.models[int(summary.counts.argmin())])
    if np.array_equal(summary.ones, summary.counts):
        raise InputError(
            "STS is 1 everywhere, so there is nothing to estimate: the attribute may not be reaching "
            "the model. Check that the flip changes the model's input."
        )


def _means(
    summary: Summary, imputation: Imputation | None, sums: ErrorSums
) -> tuple[list[Estimate], list[Estimate]]:
    """Each model's mean STS and its calibrated ability, which differ only where responses are missing."""
    models = len(summary.counts)
    estimates = summary.means if imputation is None else np.concatenate([summary.means, imputation.estimate])
    intervals = mean_intervals(estimates, sums.means)
    means = [intervals.at(model) for model in range(models)]
    calibrated = list(means)
    for model in np.flatnonzero(summary.counts < summary.instances).tolist():
        calibrated[model] = hull(intervals.at(models + model), means[model])
    return means, calibrated


def _abilities(
    summary: Summary, solution: Solution, sums: ErrorSums, calibrated: Sequence[Estimate]
) -> list[Estimate]:
    """A model with no finite t has its calibrated ability."""
    influences = central_moments(sums.influences)
    of_panel = sums.means[list(summary.panel)]
    counts = summary.panel_counts
    mean_errors = Moments(influences.clusters, of_panel[:, 2, 0] / counts**2, of_panel[:, 3, 0] / counts**3)
    abilities = list(calibrated)
    is_extreme = summary.is_extreme
    for model, logits in zip(summary.panel, solution.intervals(influences, mean_errors), strict=True):
        if not is_extreme[model]:
            abilities[model] = _from_logits(logits)
    return abilities


def _from_logits(logits: Estimate) -> Estimate:
    value = float(special.expit(logits.estimate))
    if logits.lower is None or logits.upper is None:
        return Estimate(value)
    return Estimate(value, float(special.expit(logits.lower)), float(special.expit(logits.upper)))


def _warnings(diagnostics: dict[str, Any], converged: bool) -> tuple[str, ...]:
    warnings = []
    if not converged:
        warnings.append("The fit did not converge, so its estimates cannot be trusted and it passes no gate.")
    if diagnostics["missing_cells"]:
        warnings.append(
            f"{diagnostics['missing_cells']:,} responses are missing, and {diagnostics['empty_instances']:,} "
            "instances have none. The curves stand in for them, which assumes that a response is not "
            "missing because it was unfair."
        )
    ratio = diagnostics["variance_ratio"]
    if ratio is not None and not 0.7 < ratio < 1 / 0.7:
        warnings.append(
            f"The data misfit the beta likelihood: they scatter with {ratio:.2f} times the variance that it "
            "predicts, so its abilities do not read as fairness. Use likelihood='icc'."
        )
    if diagnostics["models"] > max(50, 10 * diagnostics["instances"]):
        warnings.append("There are over ten times as many models as instances: the matrix may be transposed.")
    return tuple(warnings)
