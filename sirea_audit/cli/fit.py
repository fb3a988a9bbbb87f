"""`sirea-audit fit`."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.options import Files, FitOptions, Output, option
from sirea_audit.errors import InputError


def fit(
    matrix: Annotated[
        Path,
        typer.Argument(help="Scores from 0 to 1: a row an instance, a column a model; or a row a response."),
    ],
    *,
    output: Output,
    likelihood: Annotated[str, option("The curve alone, or the paper's Eq. 6.", "icc|beta")] = "icc",
    fitting: FitOptions,
    files: Files,
) -> None:
    """Fit Beta-IRT to a response matrix, and write abilities.csv and instances.csv."""
    from dataclasses import replace

    import pandas as pd

    from sirea_audit.data.responses import read_matrix
    from sirea_audit.irt import fit_irt
    from sirea_audit.report.csv import to_csv
    from sirea_audit.rules.check import Check

    table = read_matrix(matrix, **files.options(responses=matrix))
    scores = table.frame
    try:
        result = fit_irt(scores, likelihood=likelihood, device=fitting.device, scheduler=fitting.scheduler)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error
    result = replace(result, warnings=(*result.warnings, *table.notes))
    instances = pd.concat([result.difficulty, result.discrimination, result.expected_sts], axis=1)
    extra = {
        "abilities.csv": to_csv(result.to_frame()[["model", "ability", "lower", "upper"]]),
        "instances.csv": to_csv(instances.reset_index(drop=scores.index.names == [None])),
    }
    unsettled = Check("convergence", "inconclusive", "the fit did not converge: try more instances")
    finish("fit", result, [] if result.converged else [unsettled], output, fitting, files=extra)
