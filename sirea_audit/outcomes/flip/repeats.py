"""Whether a model gives the same answer twice, but for rounding."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.metrics.agreement import overlap
from sirea_audit.models.checked import CheckedModel
from sirea_audit.outcomes.flip.probes import Observation, Probe

#: Relative errors: a few steps of bfloat16, and one step of float16 or TensorFloat-32.
COARSE, FINE = 2.0**-5, 2.0**-10
#: Rounding swaps a few near ties at the end of a list, and no more.
LEAST_OVERLAP = 0.95


@dataclass(frozen=True)
class Repeat:
    """`sts` is what the model scores with no flip at all, or `None` if it repeats itself but for rounding.

    Two answers to the very same request may then still differ by `rounding`.
    """

    sts: float | None = None
    rounding: float = 0.0


def spread(size: int, most: int) -> IntArray:
    """All of `size` positions, or the `most` that are evenly apart."""
    return np.arange(size) if size <= most else np.linspace(0, size - 1, most).astype(np.int64)


def repeat(probe: Probe, model: CheckedModel, users: pd.DataFrame, first: Observation, limit: int) -> Repeat:
    """Ask again about up to `limit` instances, and tell rounding from a model that samples or drifts.

    A small difference is excused if a third request, equal to the second, gets the very same answer, so that
    the batch alone caused it; or if it has the size and the pattern of low-precision arithmetic.
    """
    rows = spread(len(first.values), limit)
    # Pairs go in reverse, which also catches a model that returns them in an order of its own.
    rows = rows[::-1] if probe.task.instance == "pair" else rows
    part, part_users = probe.sample(users, rows)
    again = part.observe(model, part_users)
    first = first.rows(rows)
    if not first.moved(again).any():
        return Repeat()
    different = Repeat(float(probe.sts(first, again)[0].mean()))
    if not again.has_scores:
        assert first.lists is not None
        assert again.lists is not None
        close = overlap(first.lists, again.lists).mean() >= LEAST_OVERLAP
        return Repeat() if close and not again.moved(part.observe(model, part_users)).any() else different
    finite = np.isfinite(first.raw)
    if not np.array_equal(finite, np.isfinite(again.raw)):
        return different
    before, after = first.raw[finite], again.raw[finite]
    gaps = np.abs(before - after)
    error = np.max(gaps / np.maximum(np.abs(before), max(float(np.median(np.abs(before))), 1e-300)))
    if error > COARSE:
        return different
    # The order of a sum often depends on the batch alone, and both sides of a flip have the same batches.
    if not again.moved(part.observe(model, part_users)).any():
        return Repeat()
    rounded = error <= FINE or np.mean(gaps == 0) >= 0.5 or _has_few_bits(after)
    return Repeat(rounding=2 * float(gaps.max())) if rounded else different


def _has_few_bits(values: FloatArray) -> bool:
    """Whether float16's eleven significant bits hold every value, as bfloat16's eight then may."""
    return bool(np.all(np.frexp(values)[0] * 2**11 % 1 == 0))
