"""Instances on a grid of difficulty against discrimination."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.stored import Count, Figure, Real, Size

Parameter: TypeAlias = Literal["difficulty", "discrimination"]
PARAMETERS: tuple[Parameter, ...] = ("difficulty", "discrimination")
#: One grid for every fit, so that any two can be laid over each other: (lowest, highest, bins).
GRID = {"difficulty": (0.0, 1.0, 40), "discrimination": (-3.0, 5.0, 80)}
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
#: The quantiles and the examples come from at most this many instances.
SAMPLE = 1 << 18
Slope: TypeAlias = Literal["negative", "weak", "strong"]
KINDS: dict[Slope, tuple[float, float]] = {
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


def _of_kind(discrimination: FloatArray, kind: Slope) -> BoolArray:
    low, high = KINDS[kind]
    return (discrimination >= low) & (discrimination < high)


def typical_rows(difficulty: FloatArray, discrimination: FloatArray) -> dict[Slope, list[int]]:
    """For each kind of discrimination, the rows of an easy, a middling and a hard instance."""
    typical = {}
    for kind in KINDS:
        rows = np.flatnonzero(_of_kind(discrimination, kind))
        rows = rows[np.argsort(difficulty[rows], kind="stable")]
        ranks = np.unique(np.round(np.array([0.1, 0.5, 0.9]) * (len(rows) - 1)).astype(int))
        typical[kind] = rows[ranks].tolist() if len(rows) else []
    return typical


def distribution_record(difficulty: ArrayLike, discrimination: ArrayLike) -> dict[str, Any]:
    """All that the report draws of a set of instances, in a size that does not depend on their number."""
    whole = np.array([difficulty, discrimination], dtype=float)
    return distribution_of_parts([whole], whole.shape[1])


def distribution_of_parts(parts: Iterable[FloatArray], instances: int) -> dict[str, Any]:
    """`distribution_record` of parts, each a row of difficulties over a row of discriminations.

    The counts are exact. Beyond `SAMPLE` instances, the quantiles and the examples are those of a sample.
    """
    chosen = np.sort(np.random.default_rng(0).choice(instances, min(instances, SAMPLE), replace=False))
    low, high, _ = GRID["discrimination"]
    counts = histogram([], [])
    beyond_grid = 0
    by_kind = dict.fromkeys(KINDS, 0)
    samples = []
    start = 0
    for part in parts:
        counts += histogram(*part)
        beyond_grid += int(np.count_nonzero((part[1] < low) | (part[1] > high)))
        for kind in KINDS:
            by_kind[kind] += int(np.count_nonzero(_of_kind(part[1], kind)))
        end = start + part.shape[1]
        samples.append(part[:, chosen[slice(*chosen.searchsorted([start, end]))] - start])
        start = end
    delta, a = np.hstack(samples)
    return {
        "instances": instances,
        "grid": GRID,
        "counts": counts,
        "beyond_grid": beyond_grid,
        "difficulty": dict(zip(QUANTILES, np.quantile(delta, QUANTILES), strict=True)),
        "discrimination": dict(zip(QUANTILES, np.quantile(a, QUANTILES), strict=True)),
        "kinds": {
            kind: {
                "instances": by_kind[kind],
                "examples": [{"difficulty": delta[row], "discrimination": a[row]} for row in rows],
            }
            for kind, rows in typical_rows(delta, a).items()
        },
    }
