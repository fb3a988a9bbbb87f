"""Fitting Beta-IRT to a response matrix."""

import os
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from sirea_audit.errors import InputError
from sirea_audit.irt.responses import (
    Labels,
    Responses,
    ResponsesLike,
    check_layout,
    read_responses,
    user_codes,
)
from sirea_audit.irt.result import IRTFit

if TYPE_CHECKING:
    from sirea_audit.data.parquet_matrix import ParquetMatrix

LIKELIHOODS = ("icc", "beta")


def fit_irt(
    responses: ResponsesLike,
    *,
    likelihood: str = "icc",
    device: str = "auto",
    users: "Labels | None" = None,
    scheduler: str | None = None,
) -> IRTFit:
    """Fit Beta-IRT: an ability for each model, and a difficulty and a discrimination for each instance.

    Args:
        responses: Scores in [0, 1]: a row an instance, a column a model, NaN where missing. An array's
            models are named `model_0`, `model_1` and so on. It may be the path of a file or a folder; a
            large matrix in Parquet is streamed, and need not fit in memory.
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
    if isinstance(responses, str | os.PathLike):
        from sirea_audit.data.parquet_matrix import open_large_matrix

        streamed = open_large_matrix(responses)
        if streamed is not None:
            return fit_source(streamed, likelihood, device, scheduler, users)
    return fit_source(read_responses(responses, users), likelihood, device, scheduler)


def fit_source(
    source: "Responses | ParquetMatrix",
    likelihood: str,
    device: str,
    scheduler: str | None,
    users: "Labels | None" = None,
) -> IRTFit:
    """`fit_irt` of a matrix that is already read or opened. `users` is for the second kind."""
    # This loads torch, which reading a fit or a calibration does not need.
    from sirea_audit.irt.estimation import estimate

    started = time.perf_counter()
    if likelihood not in LIKELIHOODS:
        raise InputError(f"unknown likelihood {likelihood!r}. Use 'icc' or 'beta'.")
    if isinstance(source, Responses):
        codes = source.users
    else:
        check_layout(source.models, source.instances)
        codes = None if users is None else user_codes(users, pd.RangeIndex(source.instances))
    fit = estimate(source, codes, likelihood, device, scheduler)
    return replace(fit, diagnostics={**fit.diagnostics, "seconds": time.perf_counter() - started})
