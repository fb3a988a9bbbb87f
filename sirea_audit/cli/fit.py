"""`sirea-audit fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sirea_audit.cli import common
from sirea_audit.errors import InputError
from sirea_audit.runtime.options import RunOptions

if TYPE_CHECKING:
    import pandas as pd

    from sirea_audit.data.tables import FileOptions, Table

_IDS = ("id", "user_id", "item_id")


def _read_matrix(path: Path, options: "FileOptions") -> tuple["Table", "pd.DataFrame"]:
    from sirea_audit.data.tables import read_table

    table = read_table(path, what="response matrix", optional=_IDS, rest="numeric", **options)
    ids = [column for column in _IDS if column in table.frame]
    scores = table.frame.set_index(ids) if ids else table.frame
    outside = ((scores < 0) | (scores > 1)).to_numpy()
    if outside.any():
        row, column = divmod(int(outside.argmax()), outside.shape[1])
        raise InputError(
            f"{table.where(row)}, column {scores.columns[column]!r}: {scores.to_numpy()[row, column]:g} is "
            "outside "
            f"[0, 1] ({outside.sum():,} such cells). Give scores from 0 to 1; a column that identifies "
            "instances must be called id, user_id or item_id."
        )
    return table, scores


def fit(
    matrix: Annotated[Path, typer.Argument(help="Scores from 0 to 1: a row an instance, a column a model.")],
    out: common.Out,
    likelihood: Annotated[
        str, typer.Option(metavar="icc|beta", help="The curve alone, or the paper's Eq. 6.")
    ] = "icc",
    device: common.Device = "auto",
    scheduler: common.Scheduler = None,
    show_ids: common.ShowIds = False,
    export: common.Export = False,
    columns: common.Columns = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    separator: common.Separator = None,
) -> None:
    """Fit Beta-IRT to a response matrix, and write abilities.csv and instances.csv."""
    from dataclasses import replace

    import pandas as pd

    from sirea_audit.core.check import Check
    from sirea_audit.irt import fit_irt
    from sirea_audit.report.csv import to_csv

    table, scores = _read_matrix(matrix, common.file_options(columns, decimal, encoding, separator))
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
    options = RunOptions(report=out, device=device, scheduler=scheduler, show_ids=show_ids, export=export)
    common.finish("fit", result, [] if result.converged else [unsettled], options, extra)
