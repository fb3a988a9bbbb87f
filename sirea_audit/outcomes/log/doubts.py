"""Where a log could not have shown a harm."""

from collections.abc import Iterator

import numpy as np

from sirea_audit.data.reading.headers import plain_name
from sirea_audit.doubts import Doubt, void
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence

#: A log that lacks the users who never click is suspected once this many, and this share, were due.
_SILENT_USERS, _SILENT_SHARE = 20, 0.02
_MISSING_SHARE = 0.1
#: No real rate of clicks is above this.
_MOST_CLICKED = 0.98


def arm_doubts(evidence: LogEvidence, model: str, arm: Arm) -> Iterator[Doubt]:
    outcome, rates = evidence.outcome, arm.rate[arm.user]
    where = f"in {model}" if evidence.arm_column else "in the log"

    everything = "Log every impression, with 0 where nothing happened."
    silent = int(np.sum(rates == 0))
    if rates.min() == 1:
        seen = f"{outcome} is 1 for every row {where}, as in a log of clicks only, so no rates could differ."
        yield void("clicks_only", seen, everything, model)
    elif rates.mean() > _MOST_CLICKED and plain_name(outcome).removeprefix("is").startswith("click"):
        seen = f"{outcome} is 1 for {rates.mean():.1%} of the rows {where}, as in a log of little but clicks."
        yield Doubt("clicks_only", seen, everything, blocks=True, model=model)
    elif silent < len(rates) / 10 and np.all(arm.outcomes == arm.outcomes.round()):
        # Users who differ from each other only add to the number who never click.
        due = float(np.sum((1 - arm.outcomes.sum() / arm.impressions.sum()) ** arm.impressions[arm.user]))
        if due >= max(_SILENT_USERS, _SILENT_SHARE * len(rates), 10 * silent):
            seen = (
                f"{silent:,} of the {len(rates):,} users {where} never have {outcome}, where at this rate "
                f"about {due:,.0f} should. The users or pages with no click seem to have been left out."
            )
            yield Doubt("clicks_only", seen, everything, blocks=True, model=model, aspect="outcome")


def log_doubts(evidence: LogEvidence) -> Iterator[Doubt]:
    if evidence.scale > 1:
        yield Doubt(
            "scaled_outcome",
            f"The outcome was divided by {evidence.scale:g} to fit from 0 to 1, and so was every gap.",
            "Gate on the ratio, or choose the unit with a rule such as --outcome 'seconds/60' (outcome=).",
            blocks=True,
            measures=("gap",),
        )
    active = evidence.active
    strangers = int(active[evidence.known :].sum())
    if strangers > _MISSING_SHARE * active.sum():
        yield Doubt(
            "users_missing",
            f"{strangers:,} of the log's {active.sum():,} users are not in the users table.",
            "Export the users for the whole period of the log, those who have since left included.",
            blocks=2 * strangers > int(active.sum()),
        )
