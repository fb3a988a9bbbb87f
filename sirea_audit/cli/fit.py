"""`sirea-audit fit`."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli import common
from sirea_audit.errors import InputError
from sirea_audit.runtime.options import RunOptions


def fit(
    matrix: Annotated[
        Path,
        typer.Argument(help="Scores from 0 to 1: a row an instance, a column a model; or a row a response."),
    ],
    out: common.Out,
    likelihood: Annotated[
        str, typer.Option(metavar="icc|beta", help="The curve alone, or the paper's Eq. 6.")
    ] = "icc",
    device: common.Device = "auto",
    scheduler: common.Scheduler = None,
    show_ids: common.ShowIds = False,
    export: common.Export = False,
    verbose: common.Verbose = False,
    columns: common.Columns = None,
    names: common.Names = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    separator: common.Separator = None,
) -> None:
    """Fit Beta-IRT to a response matrix, and write abilities.csv and instances.csv."""
    from dataclasses import replace

    import pandas as pd

    from sirea_audit.core.check import Check
    from sirea_audit.data.responses import read_matrix
    from sirea_audit.irt import fit_irt
    from sirea_audit.report.csv import to_csv

    given = common.file_options(columns, decimal, encoding, separator, names, files={"responses": matrix})
    table = read_matrix(matrix, **given)
    scores = table.frame
    try:
        result = fit_irt(scores, likelihood=likelihood, device=device, scheduler=scheduler)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error
    result = replace(result, warnings=(*result.warnings, *table.notes))
    instances = pd.concat([result.difficulty, result.discrimination, result.expected_sts], axis=1)
    extra = {
        "abilities.csv": to_csv(result.to_frame()[["model", "ability", "lower", "upper"]]),
        "instances.csv": to_csv(instances.reset_index(drop=scores.index.names == [None])),
    }
    unsettled = Check("convergence", "inconclusive", "the fit did not converge: try more instances")
    options = RunOptions(
        report=out, device=device, scheduler=scheduler, show_ids=show_ids, export=export, verbose=verbose
    )
    common.finish("fit", result, [] if result.converged else [unsettled], options, extra)
