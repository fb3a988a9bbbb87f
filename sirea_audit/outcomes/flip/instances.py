"""The instances that a flip treats worst, as rows that a person can read."""

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence


def worst_instances(response: Response, count: int) -> IntArray:
    """Those with the lowest STS, the lowest first. An unchanged instance is not among them."""
    sts = response.sts
    cut = np.partition(sts, count - 1)[count - 1] if 0 < count < len(sts) else 1.0
    rows = np.flatnonzero((sts <= cut) & (sts < 1))
    return rows[np.argsort(sts[rows], kind="stable")][:count]


def lowest_distinct(evidence: SituationEvidence, values: FloatArray, count: int) -> IntArray:
    """The instances with the lowest finite values, of which no two share a user or an item."""
    instances = evidence.instances
    left = np.array(values)
    owners = instances.codes if isinstance(instances, pd.MultiIndex) else [evidence.user]
    rows: list[int] = []
    while len(rows) < count:
        row = int(left.argmin())
        if left[row] == np.inf:
            break
        rows.append(row)
        for codes in owners:
            left[codes == codes[row]] = np.inf
    return np.array(rows, dtype=np.int64)


def describe(evidence: SituationEvidence, response: Response, rows: IntArray) -> pd.DataFrame:
    """Each instance's ids, the flip, the output before and after it, and what entered and left a list."""
    table: pd.DataFrame = evidence.instances[rows].to_frame(index=False)
    if "item_id" in table and evidence.titles:
        table["title"] = [evidence.titles.get(item) for item in table["item_id"]]
    user = evidence.user[rows]
    if evidence.groups is not None:
        table["group"] = evidence.groups[user]
    if response.alternative is not None:
        chosen = zip(response.alternative[rows], user, strict=True)
        table["flipped_to"] = [evidence.alternatives[which][at] for which, at in chosen]
    table = table.assign(
        original=response.original[rows], flipped=response.flipped[rows], sts=response.sts[rows]
    )
    if response.lists is not None and evidence.items is not None:
        before, after = (heads[rows] for heads in response.lists)
        for column, lists, others in (("entered", after, before), ("left", before, after)):
            titles = [_titles_beyond(evidence, *pair) for pair in zip(lists, others, strict=True)]
            table[column] = pd.Series(titles, dtype=object)
    return table


def _titles_beyond(evidence: SituationEvidence, items: IntArray, others: IntArray) -> list[str]:
    """Those of one list's items that another lacks."""
    assert evidence.items is not None
    beyond = evidence.items[items[(items >= 0) & ~np.isin(items, others)]]
    return [evidence.titles.get(item, item) for item in beyond]
