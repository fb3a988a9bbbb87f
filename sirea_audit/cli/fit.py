"""`sirea-audit fit`."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.options import Files, FitOptions, Output, option
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import Content

_ABILITIES, _INSTANCES = "abilities.csv", "instances.csv"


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

    from sirea_audit.data.parquet_matrix import ParquetMatrix, open_large_matrix
    from sirea_audit.data.responses import read_matrix
    from sirea_audit.irt.fit import fit_source
    from sirea_audit.irt.responses import read_responses
    from sirea_audit.report.csv import to_csv, to_csv_parts
    from sirea_audit.rules.check import Check

    output.refuse_to_replace([matrix], _ABILITIES, _INSTANCES)
    options = files.options(responses=matrix)
    table = open_large_matrix(matrix, **options) or read_matrix(matrix, **options)
    try:
        source = table if isinstance(table, ParquetMatrix) else read_responses(table.frame)
        result = fit_source(source, likelihood, fitting.device, fitting.scheduler)
    except InputError as error:
        # An error in a streamed part names its own file.
        raise InputError(str(error) if table.name in str(error) else f"{table.name}: {error}") from error
    result = replace(result, warnings=(*result.warnings, *table.notes))
    extra: dict[str, Content] = {
        _ABILITIES: to_csv(result.to_frame()[["model", "ability", "lower", "upper"]]),
        _INSTANCES: to_csv_parts(result.instance_parts()),
    }
    headline = "the fit did not converge: try more instances"
    unsettled = Check("convergence", "inconclusive", headline, subject=result)
    finish("fit", [] if result.converged else [unsettled], output.options(fitting), result, extra_files=extra)
