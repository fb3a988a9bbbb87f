"""Instances on a grid of difficulty against discrimination."""

from typing import Annotated, Any, Literal, TypeAlias, TypedDict

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.stored import Count, Figure, Real, Size

Parameter: TypeAlias = Literal["difficulty", "discrimination"]
PARAMETERS: tuple[Parameter, ...] = ("difficulty", "discrimination")
#: One grid for every fit, so that any two can be laid over each other: (lowest, highest, bins).
GRID = {"difficulty": (0.0, 1.0, 40), "discrimination": (-3.0, 5.0, 80)}
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
KINDS: dict[Literal["negative", "weak", "strong"], tuple[float, float]] = {
    "negative": (-np.inf, 0.0),
    "weak": (0.0, 1.0),
    "strong": (1.0, np.inf),
}

#: A row and a column of the grid.
GridCell: TypeAlias = tuple[Annotated[int, Meta(ge=0, lt=80)], Annotated[int, Meta(ge=0, lt=40)]]
_GridRow: TypeAlias = Annotated[list[Count], Meta(min_length=40, max_length=40)]


class Curve(TypedDict):
    difficulty: Real
    discrimination: Real


class Kind(TypedDict):
    instances: Count
    examples: list[Curve]


class Kinds(TypedDict):
    negative: Kind
    weak: Kind
    strong: Kind


class Distribution(TypedDict):
    """`counts` follows `GRID`. `difficulty` and `discrimination` hold the `QUANTILES`."""

    instances: Size
    counts: Annotated[list[_GridRow], Meta(min_length=80, max_length=80)]
    beyond_grid: Count
    difficulty: dict[str, Figure]
    discrimination: dict[str, Figure]
    kinds: Kinds


def bin_edges(parameter: str) -> FloatArray:
    low, high, bins = GRID[parameter]
    return low + (high - low) * np.arange(bins + 1) / bins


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


def typical_rows(difficulty: FloatArray, discrimination: FloatArray) -> dict[str, tuple[int, list[int]]]:
    """For each kind of discrimination: how many instances have it, and an easy, a middling and a hard one."""
    found: dict[str, tuple[int, list[int]]] = {}
    for kind, (low, high) in KINDS.items():
        rows = np.flatnonzero((discrimination >= low) & (discrimination < high))
        rows = rows[np.argsort(difficulty[rows], kind="stable")]
        picks = np.unique(np.round(np.array([0.1, 0.5, 0.9]) * (len(rows) - 1)).astype(int))
        found[kind] = len(rows), rows[picks].tolist() if len(rows) else []
    return found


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
