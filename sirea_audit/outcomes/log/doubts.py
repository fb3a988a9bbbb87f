"""Where a log could not have shown a harm, or shows one that its headline figure hides."""

from collections.abc import Iterator

import numpy as np

from sirea_audit.data.reading.headers import plain_name
from sirea_audit.doubts import Doubt
from sirea_audit.logs.analysis import Analysis
from sirea_audit.logs.effects import Effects
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence

#: The measures that rest on the outcome. Exposure does not.
OF_OUTCOMES = ("gap", "ratio", "ratio_at_equal_positions", "calibration")
#: A log that lacks the users who never click is suspected once this many, and this share, were due.
_SILENT_USERS, _SILENT_SHARE = 20, 0.02
_MISSING_SHARE = 0.1
#: No real rate of clicks is above this.
_MOST_CLICKED = 0.98
_FOUR_FIFTHS = 0.8


def arm_doubts(evidence: LogEvidence, model: str, arm: Arm) -> Iterator[Doubt]:
    outcome, rates = evidence.outcome, arm.rate[arm.user]
    where = f"in {model}" if evidence.arm_column else "in the log"

    def unsound(
        code: str, message: str, remedy: str, measures: tuple[str, ...] | None, *, voids: bool
    ) -> Doubt:
        return Doubt(code, message, remedy, blocks=True, voids=voids, model=model, measures=measures)

    everything = "Log every impression, with 0 where nothing happened."
    if rates.min() == 1:
        seen = f"{outcome} is 1 for every row {where}, as in a log of clicks only, so no rates could differ."
        yield unsound("clicks_only", seen, everything, None, voids=True)
    elif rates.mean() > _MOST_CLICKED and plain_name(outcome).removeprefix("is").startswith("click"):
        seen = f"{outcome} is 1 for {rates.mean():.1%} of the rows {where}, as in a log of little but clicks."
        yield unsound("clicks_only", seen, everything, None, voids=False)
    elif rates.max() == 0:
        remedy = "Check the join with the clicks, and the name of the outcome's column."
        yield unsound(
            "no_outcomes", f"{outcome} is 0 for every row {where}.", remedy, OF_OUTCOMES, voids=True
        )
    elif (silent := int(np.sum(rates == 0))) < len(rates) / 10 and np.all(
        arm.outcomes == arm.outcomes.round()
    ):
        # Users who differ from each other only add to the number who never click.
        due = float(np.sum((1 - arm.outcomes.sum() / arm.impressions.sum()) ** arm.impressions[arm.user]))
        if due >= max(_SILENT_USERS, _SILENT_SHARE * len(rates), 10 * silent):
            seen = (
                f"{silent:,} of the {len(rates):,} users {where} never have {outcome}, where at this rate "
                f"about {due:,.0f} should. The users or pages with no click seem to have been left out."
            )
            yield unsound("clickers_only", seen, everything, OF_OUTCOMES, voids=False)


def log_doubts(evidence: LogEvidence) -> Iterator[Doubt]:
    active = evidence.active
    if (strangers := int(active[evidence.known :].sum())) > _MISSING_SHARE * active.sum():
        yield Doubt(
            "users_missing",
            f"{strangers:,} of the log's {active.sum():,} users are not in the users table.",
            "Export the users for the whole period of the log, those who have since left included.",
            blocks=2 * strangers > int(active.sum()),
        )
    for grouping in evidence.groupings[:-1] or evidence.groupings:
        listed = grouping.code[: evidence.known][active[: evidence.known]]
        if 2 * (blank := int(np.sum(listed < 0))) > len(listed):
            seen = f"{blank:,} of the log's {len(listed):,} listed users have no {grouping}."
            yield Doubt("mostly_ungrouped", seen, f"Check that the users' {grouping} is filled in.")


def coverage_doubts(model: str, found: Analysis) -> Iterator[Doubt]:
    """A log may well hold few of the users, but it should hold a like share of every group."""
    groups = {
        name: one for name, one in found.rates.groups.items() if one.members >= found.evidence.min_group_size
    }
    if len(found.grouping.by) > 1 or len(groups) < 2:
        return
    users, members = np.array([(group.users, group.members) for group in groups.values()]).T
    # Three standard errors either side, so that a sample of the users raises no doubt by chance.
    share, margin = users / members, 3 * np.sqrt(np.maximum(users * (1 - users / members), 1)) / members
    if (share + margin).min() < _FOUR_FIFTHS * (share - margin).max():
        least, most = (f"{share[at]:.0%} of {list(groups)[at]}" for at in (share.argmin(), share.argmax()))
        yield Doubt(
            "uneven_coverage",
            f"{model if found.evidence.arm_column else 'The log'} has only {least}, against {most}. It "
            "cannot show a harm to people who were shown nothing.",
            "Find out why they are absent, or list only the users who visited.",
            model=model,
            by=found.grouping.by,
        )


def position_doubts(model: str, found: Analysis) -> Iterator[Doubt]:
    if found.positions is not None and (covered := found.positions.mix @ found.positions.shared).min() < 0.5:
        yield Doubt(
            "few_shared_positions",
            f"Only {covered.min():.0%} of the impressions of {found.rates.large[int(covered.argmin())]} "
            f"are at positions that every group of {found.grouping} was shown.",
            "Read the rate at equal positions as one of those positions alone.",
            model=model,
            by=found.grouping.by,
            measures=("ratio_at_equal_positions",),
        )


def levelling_down(model: str, control: str, by: tuple[str, ...], found: Effects) -> Iterator[Doubt]:
    if found.levelled_down is not None:
        (better, lost), (worse, gained) = (
            (n, found.change.at(found.groups.index(n))) for n in found.levelled_down
        )
        yield Doubt(
            "levelling_down",
            f"The gap is narrower in {model} than in {control} only because the better-off group lost: the "
            f"rate of {better} changed by {lost:+.4f}, and that of {worse} by {gained:+.4f}.",
            "Do not count it as a gain in fairness: nobody is shown to be better off.",
            model=model,
            by=by,
            measures=("gap", "ratio"),
        )


def gap_doubts(found: Analysis, allowed: float) -> Iterator[Doubt]:
    """Small rates make small gaps, whatever the harm."""
    if len(found.rates.large) < 2 or allowed <= (best := float(found.rates.means.estimate.max())) / 2:
        return
    remedy = "Gate on the ratio (assert_group_ratio, --min-ratio), or allow a gap that suits these rates."
    seen = f"The highest rate is {best:.4f}, so under an allowed gap of {allowed:g}"
    if allowed >= best:
        yield Doubt("out_of_reach", f"{seen} a group could have a rate of 0 and pass.", remedy, blocks=True)
        return
    seen += f" a group could have {1 - allowed / best:.0%} of it and pass."
    if allowed >= _FOUR_FIFTHS * best or found.rates.means.estimate.min() < best / 2:
        yield Doubt("out_of_reach", seen, remedy, blocks=True)
    else:
        yield Doubt("small_rates", seen, remedy)
