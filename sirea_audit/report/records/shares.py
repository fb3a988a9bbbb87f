"""The shares behind an exposure, as `results.json` holds them."""

from typing import TypedDict

import numpy as np

from sirea_audit.measures.exposure import Exposure
from sirea_audit.stored import Count, Figure, Placed, StoredEstimate

MOST_CATEGORIES = 14
MOST_GROUPS = 4


class Share(TypedDict):
    share: StoredEstimate
    history: Figure
    exposure: StoredEstimate


class SharesRecord(Placed):
    """`shares` is by category, the lowest exposure first, and then by group. Many of either are cut."""

    model: str
    by: list[str]
    column: str
    reference: str
    flipped: bool
    categories: Count
    groups: Count
    shares: dict[str, dict[str, Share]]


def shares_record(exposure: Exposure) -> dict[str, object]:
    ratios, shares = exposure.ratios, exposure.ratios.shares
    lowest = list(ratios.shortfalls())
    names = ratios.names(ratios.largest >= 0)
    by_size = [names[at] for at in np.argsort(-ratios.largest, kind="stable")[:MOST_CATEGORIES]]
    categories = list(dict.fromkeys([*(shortfall.category for shortfall in lowest), *by_size]))[
        :MOST_CATEGORIES
    ]
    compared = [name for shortfall in lowest for name in (shortfall.harmed, shortfall.other)]
    groups = sorted(map(shares.groups.index, list(dict.fromkeys(compared + shares.groups))[:MOST_GROUPS]))
    columns = np.array([names.index(name) for name in categories], dtype=np.intp)
    share = shares.intervals(shares.means[:, ratios.columns[columns]])
    ratio = ratios.by_group()
    past = None if shares.history is None else shares.history.estimate[:, ratios.columns[columns]]
    return {
        "model": exposure.model,
        "by": exposure.grouping.by,
        "column": shares.categories.column,
        "reference": ratios.reference,
        "flipped": not exposure.outcomes.compares_groups,
        "categories": len(names),
        "groups": len(shares.groups),
        "shares": {
            category: {
                shares.groups[group]: {
                    "share": share.at(group, at),
                    "history": None if past is None else past[group, at],
                    "exposure": ratio.at(group, int(columns[at])),
                }
                for group in groups
            }
            for at, category in enumerate(categories)
        },
    }
