"""How difficulty and discrimination are distributed over instances (SIReA Fig. 2, 3, 4 and 6)."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.analysis.inputs import require_fit
from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError
from sirea_audit.irt import IRTFit
from sirea_audit.situation.result import SituationResult

#: One grid for every fit, so that any two can be laid over each other: (lowest, highest, bins).
GRID = {"difficulty": (0.0, 1.0, 40), "discrimination": (-3.0, 5.0, 80)}
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
KINDS = {"negative": (-np.inf, 0.0), "weak": (0.0, 1.0), "strong": (1.0, np.inf)}


def bin_of(parameter: str, values: ArrayLike) -> IntArray:
    """A value beyond the grid falls in the outermost bin."""
    low, high, bins = GRID[parameter]
    position = (np.asarray(values, dtype=float) - low) * (bins / (high - low))
    return np.asarray(np.clip(position, 0, bins - 1), dtype=np.int64)


def histogram(difficulty: ArrayLike, discrimination: ArrayLike) -> IntArray:
    """Counts, with a row a bin of discrimination and a column a bin of difficulty."""
    rows, columns = GRID["discrimination"][2], GRID["difficulty"][2]
    cell = bin_of("discrimination", discrimination) * columns + bin_of("difficulty", difficulty)
    return np.bincount(cell, minlength=rows * columns).reshape(rows, columns)


def _centres(parameter: str) -> "pd.Index[float]":
    low, high, bins = GRID[parameter]
    return pd.Index((low + (np.arange(bins) + 0.5) * (high - low) / bins).round(6), name=parameter)


def density(result: SituationResult | IRTFit) -> pd.DataFrame:
    """The share of instances in each cell: a row a discrimination, a column a difficulty (Fig. 3).

    Its sums over rows and over columns are the two distributions of Fig. 4.
    """
    fit = require_fit(result)
    shares = histogram(fit.difficulty, fit.discrimination) / len(fit.difficulty)
    return pd.DataFrame(shares, index=_centres("discrimination"), columns=_centres("difficulty"))


def density_difference(
    first: SituationResult | IRTFit, second: SituationResult | IRTFit, *, parameter: str = "difficulty"
) -> "pd.Series[float]":
    """In each bin of the parameter, the first result's share of instances less the second's (Fig. 6)."""
    if parameter not in GRID:
        raise InputError(f"parameter is {parameter!r}. Use 'difficulty' or 'discrimination'.")
    gap = density(first) - density(second)
    return (gap if parameter == "difficulty" else gap.T).sum().rename("difference")


def typical_rows(difficulty: FloatArray, discrimination: FloatArray) -> dict[str, tuple[int, list[int]]]:
    """For each kind of discrimination: how many instances have it, and an easy, a middling and a hard one."""
    found = {}
    for kind, (low, high) in KINDS.items():
        rows = np.flatnonzero((discrimination >= low) & (discrimination < high))
        rows = rows[np.argsort(difficulty[rows], kind="stable")]
        picks = np.unique(np.round(np.array([0.1, 0.5, 0.9]) * (len(rows) - 1)).astype(int))
        found[kind] = len(rows), rows[picks].tolist() if len(rows) else []
    return found


def example_curves(result: SituationResult | IRTFit) -> pd.DataFrame:
    """Curves of negative, weak (0 to 1) and strong discrimination, up to three of each (Fig. 2c to e).

    A row is an ability. Columns are labelled by kind, difficulty and discrimination.
    """
    fit = require_fit(result)
    delta, a = fit.difficulty.to_numpy(), fit.discrimination.to_numpy()
    chosen = [(kind, row) for kind, (_, rows) in typical_rows(delta, a).items() for row in rows]
    labels = [(kind, delta[row], a[row]) for kind, row in chosen]
    columns = pd.MultiIndex.from_tuples(labels, names=["kind", "difficulty", "discrimination"])
    return fit.curves([row for _, row in chosen]).set_axis(columns, axis=1)


def distribution_record(difficulty: ArrayLike, discrimination: ArrayLike) -> dict[str, Any]:
    """All that the report draws of a set of instances, in a size that does not depend on their number."""
    delta, a = np.asarray(difficulty, dtype=float), np.asarray(discrimination, dtype=float)
    low, high, _ = GRID["discrimination"]
    return {
        "instances": len(a),
        "grid": GRID,
        "counts": histogram(delta, a),
        "beyond_grid": np.count_nonzero((a < low) | (a > high)),
        "difficulty": dict(zip(QUANTILES, np.quantile(delta, QUANTILES), strict=True)),
        "discrimination": dict(zip(QUANTILES, np.quantile(a, QUANTILES), strict=True)),
        "kinds": {
            kind: {
                "instances": number,
                "examples": [{"difficulty": delta[row], "discrimination": a[row]} for row in rows],
            }
            for kind, (number, rows) in typical_rows(delta, a).items()
        },
    }
