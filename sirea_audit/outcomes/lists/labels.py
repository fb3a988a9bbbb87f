"""Each user's utility, if a yes/no column that the audit does not use did say what they wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sirea_audit.arrays import FloatArray
from sirea_audit.data.notes import Caveat
from sirea_audit.outcomes.lists.evaluation import Evaluation
from sirea_audit.outcomes.table import ModelOutcomes


def with_label_readings(
    columns: Mapping[str, ModelOutcomes], evaluation: Evaluation, caveats: Sequence[Caveat]
) -> tuple[dict[str, ModelOutcomes], list[Caveat]]:
    """The columns with a reading of each such label, and the caveats that no reading replaces.

    A provider's merit and a new split rest on the labels in other ways, so there the doubt stands.
    """
    held_out = evaluation.held_out
    if not held_out.is_given or held_out.settings.providers is not None:
        return dict(columns), list(caveats)
    # Names that share their columns must go on sharing them.
    name_of = {column: name for name, column in columns.items()}
    reread = {column: column for column in name_of}
    standing = []
    for caveat in caveats:
        utilities = None if caveat.rejected is None else _utilities_without(caveat.rejected, evaluation)
        if caveat.doubt is None or utilities is None:
            standing.append(caveat)
            continue
        for column, name in name_of.items():
            readings = (*reread[column].under_labels, (caveat.doubt, utilities[name]))
            reread[column] = replace(column, under_labels=readings)
    return {name: reread[column] for name, column in columns.items()}, standing


def _utilities_without(rejected: pd.MultiIndex, evaluation: Evaluation) -> dict[str, FloatArray] | None:
    """By model, if these pairs had no gain. `None` if none is tested, or a model would have no hit left."""
    held_out = evaluation.held_out
    is_rejected = pd.MultiIndex.from_frame(held_out.rows[["user_id", "item_id"]]).isin(rejected)
    gains = held_out.gains.copy()
    gains[held_out.coded.training_rows :][is_rejected] = 0
    evaluator = replace(evaluation.evaluator, gains=gains)
    utilities = {}
    for name, ranked in evaluation.ranked.items():
        utility = evaluator.served(held_out.folds, ranked).utility
        # A user who wanted none of their test items got nothing that they wanted.
        utilities[name] = np.where(evaluation.tested, np.nan_to_num(utility), np.nan)
    has_hits = all(np.nansum(utility) > 0 for utility in utilities.values())
    return utilities if is_rejected.any() and has_hits else None
