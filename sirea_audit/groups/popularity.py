"""Which items the heads of the lists show, and to whom."""

from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.metrics.exposure import gini
from sirea_audit.outcomes.grouping import UNKNOWN, Grouping
from sirea_audit.outcomes.lists.population import Population
from sirea_audit.outcomes.lists.utility import ModelUtility, mean_by

LORENZ_POINTS = 21


def _shown(served: ModelUtility) -> tuple[IntArray, IntArray]:
    """The user and the item of every filled rank."""
    row, rank = np.nonzero(served.top_items >= 0)
    return served.list_user[row], served.top_items[row, rank]


def _times_shown(served: ModelUtility, population: Population) -> IntArray:
    return np.bincount(_shown(served)[1], minlength=len(population.popularity))


def by_group(served: ModelUtility, population: Population, grouping: Grouping) -> pd.DataFrame:
    """The mean popularity of the recommended items, beside that of the users' own."""
    user, item = _shown(served)
    users = len(served.utility)
    recommended = mean_by(user, population.popularity[item], users)
    tail = mean_by(user, population.in_tail[item], users)
    profile_popularity = np.where(np.isnan(recommended), np.nan, population.profile_popularity)
    means = grouping.means(recommended).interval()
    columns = {"estimate": means.estimate, "lower": means.lower, "upper": means.upper}
    columns["profile"] = grouping.means(profile_popularity).estimate
    columns["long_tail_share"] = grouping.means(tail).estimate
    return grouping.labelled(pd.DataFrame(columns, dtype=float))


def concentration(served: ModelUtility, population: Population) -> dict[str, Any]:
    shown = _times_shown(served, population)
    known = shown.any() and population.popularity.any()
    return {
        "list_length": served.top_items.shape[1],
        "items": len(shown),
        "gini": gini(shown),
        "coverage": float(np.mean(shown > 0)),
        "long_tail_share": shown[population.in_tail].sum() / shown.sum() if known else np.nan,
    }


def lorenz_curve(served: ModelUtility, population: Population) -> FloatArray:
    """The share of all ranks that goes to the least shown 0%, 5%, ... 100% of the items."""
    running = np.concatenate([[0], np.cumsum(np.sort(_times_shown(served, population)))])
    at = np.linspace(0, len(running) - 1, LORENZ_POINTS)
    return np.asarray(np.interp(at, np.arange(len(running)), running) / max(running[-1], 1))


def by_category(served: ModelUtility, population: Population) -> pd.DataFrame:
    """One row a category that the catalogue has, and last the items in none, if any."""
    categories = population.item_groups
    shown = _times_shown(served, population)
    assert categories is not None
    columns = categories.matrix.tocsc()
    parts: list[IntArray] = [
        *np.split(columns.indices, columns.indptr[1:])[:-1],
        np.flatnonzero(~categories.labelled),
    ]
    rows = {
        name: {
            "items": len(part),
            "catalogue_share": len(part) / len(shown),
            "exposure_share": shown[part].sum() / max(shown.sum(), 1),
            "coverage": float(np.mean(shown[part] > 0)),
            "gini": gini(shown[part]),
        }
        for name, part in zip([*categories.names, UNKNOWN], parts, strict=True)
        if len(part)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("group")
