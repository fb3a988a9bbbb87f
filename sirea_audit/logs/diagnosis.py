"""Where, in a log, a rate is lowest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sirea_audit.diagnosis.conditions import Features, group_conditions
from sirea_audit.diagnosis.outcomes import Outcome, of_rows, of_shown
from sirea_audit.diagnosis.slicer import Slicer
from sirea_audit.outcomes.log.evidence import LogEvidence


class LogSlicer(Slicer):
    """Activity counts a user's impressions, and popularity an item's. Each arm has its own users."""

    def __init__(self, evidence: LogEvidence) -> None:
        super().__init__(list(evidence.arms), live=evidence.control)
        self.evidence, self.rate = evidence, f"rate of {evidence.outcome}"

    def find_features(self) -> Features:
        evidence = self.evidence
        users = evidence.people.reset_index(drop=True).reindex(range(len(evidence.user_ids)))
        users["user_id"] = evidence.user_ids
        activity = np.sum([arm.impressions for arm in evidence.arms.values()], axis=0).astype(np.int64)
        if evidence.items is None:
            return Features(users, activity=activity)
        catalogue, items = pd.Index(evidence.item_ids), evidence.items
        shown = np.concatenate([arm.sample[1] for arm in evidence.arms.values() if arm.sample])
        popularity = np.bincount(shown, minlength=len(catalogue)) * 2**evidence.halvings
        return Features(users, catalogue, items, activity, popularity)

    def outcomes(self, model: str) -> Sequence[Outcome]:
        evidence, arm = self.evidence, self.evidence.arms[model]
        shape = arm.users, len(evidence.item_ids)
        whole = of_rows(self.rate, shape, arm.user, None, arm.rate[arm.user], unit="%")
        if arm.sample is None:
            return [whole]
        groups = [
            group for each in evidence.groupings if len(each.by) == 1 for group in group_conditions(each)
        ]
        found = [
            of_rows(self.rate, shape, *arm.sample, unit="%"),
            of_shown(shape, *arm.sample[:2], groups=groups),
        ]
        return [whole, *found] if evidence.halvings else found
