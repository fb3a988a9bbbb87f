"""From a log and its users to the table of outcomes, in which each arm is a model."""

import operator
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.data.ids import check_overlap
from sirea_audit.data.notes import Notes, concerning, doubts_in, warnings_in
from sirea_audit.doubts import Doubt
from sirea_audit.outcomes.grouping import Grouping, attributes_of
from sirea_audit.outcomes.log import experiment
from sirea_audit.outcomes.log.arms import Arm, arms_of
from sirea_audit.outcomes.log.doubts import ceiling_doubts, clicks_only, log_doubts, unserved_share
from sirea_audit.outcomes.log.impressions import TalliedLog, tally_log
from sirea_audit.outcomes.log.inputs import Inputs, open_inputs, with_arms_in
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.tally import POSITION_COLUMNS, Tally
from sirea_audit.outcomes.log.timeline import timeline_doubts
from sirea_audit.outcomes.log.unwanted import is_unwanted
from sirea_audit.outcomes.origin import NamedCount, Origin, Quantity
from sirea_audit.outcomes.positions import POSITIONS
from sirea_audit.outcomes.providers import Providers
from sirea_audit.outcomes.survey import NEEDS_KNOWN_GROUPS
from sirea_audit.outcomes.table import Background, UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.text import slug


@dataclass(frozen=True, eq=False, kw_only=True)
class LogOutcomes(UserOutcomes):
    """The users are those of the users table, and after them those whom only the log has."""

    arms: Mapping[str, Arm]
    #: The names of the columns of each arm's `by_position`.
    positions: tuple[str, ...]
    #: Each user's cell in an arm's `curve`.
    cell: IntArray
    #: The views that this log cannot support, and why.
    unavailable: Mapping[str, str]

    def with_other_attention(self) -> UserOutcomes:
        """A log that has no positions can only be weighed flat."""
        return self if self.positions == POSITIONS[-1:] else super().with_other_attention()

    def ungrouped_unserved(self, model: str, grouping: Grouping) -> float:
        arm = self.arms[model]
        return self.once((unserved_share, model, grouping), lambda: unserved_share(arm, grouping.is_grouped))

    def doubts_of_ceiling(self, model: str, grouping: Grouping) -> Iterator[Doubt]:
        return ceiling_doubts(self.outcome.name, model, self.arms[model], self.compare(model, grouping))


def log_outcomes(request: LogRequest) -> LogOutcomes:
    """Most logs are read once. An event stream, or a log with no users table, takes further passes."""
    inputs = open_inputs(request)
    tallied = tally_log(inputs.log, inputs.plan)
    unavailable = _unavailable(inputs, tallied.tally)
    arms, scale = arms_of(request, inputs, tallied, unavailable)
    control, warnings = experiment.choose_control(request.arm_column, request.control, sorted(arms))
    arms = {name: arms[name] for name in sorted(arms, key=lambda name: (name != control, name))}

    outcome = request.outcome
    if scale > 1:
        unavailable["calibration"] = f"{outcome} is an amount, and not a chance"
        inputs.notes.add(
            f"the outcome is the mean of {outcome}, divided by {scale:g} so that no user's is above 1. That "
            f"changes no ratio. For another rule, give one such as --outcome '{outcome}>=1' or "
            f"'{outcome}/{scale:g}'."
        )
        outcome = f"{outcome} ÷ {scale:g}"

    active = np.any([arm.tested for arm in arms.values()], axis=0)
    _check_ids(inputs, tallied, active)
    known, strangers = tallied.users.known, len(tallied.users) - tallied.users.known
    groupings = tuple(grouping.with_ungrouped(strangers) for grouping in inputs.groupings)
    by = attributes_of(groupings)

    notes = Notes()
    notes.extend(inputs.people.notes)
    notes.add(*(() if inputs.items is None else inputs.items.notes))
    notes.extend(inputs.notes, *tallied.notes)
    notes.add(*(f"No view of {view}: {why}." for view, why in unavailable.items()))
    caveats = concerning(notes.caveats, by)

    doubts = [*doubts_in(caveats), *log_doubts(scale, active, known)]
    pooling = _pooling(request, inputs, tallied, unavailable)
    doubts += pooling.doubts
    doubts += experiment.faults(request, arms, groupings)
    if request.period is not None:
        by_period = [arm.by_period for arm in arms.values() if arm.by_period]
        doubts += timeline_doubts(by_period, groupings, tallied.signed_out)
    for name, arm in arms.items():
        doubts += clicks_only(outcome, name, arm, f"in {name}" if request.arm_column else "in the log")

    subject = f"Rate of {outcome} by {' and '.join(by)}" if by else f"Exposure by {request.providers}"
    background = _background(request, inputs, tallied, arms)
    origin = Origin(
        anchor=slug("logs", outcome, *by, request.name),
        title=f"{subject}, in {request.name}",
        kind="logs",
        dataset=request.name,
        models=tuple(arms),
        users=int(active.sum()),
        settings={"outcome": outcome},
        remarks={
            "impressions": sum(int(arm.rows.sum()) for arm in arms.values()),
            "arm": request.arm_column,
            "control": control,
        },
        fingerprint=array_digest(column for arm in arms.values() for column in (arm.rows, arm.value))[:16],
        left_out=dict(+tallied.left_out),
        counts=tuple(_counts(arms, groupings, active, known)),
        notes=tuple(notes),
        warnings=(*warnings, *pooling.warnings, *warnings_in(caveats)),
    )
    rate = f"rate of {outcome}"
    return LogOutcomes(
        origin=origin,
        models=arms,
        groupings=groupings,
        background=background,
        outcome=Quantity(rate, rate, rate, "%", is_unwanted=is_unwanted(inputs.log.layout.outcome)),
        shown=Quantity("impressions", "impressions", "impressions"),
        min_group_size=int(request.min_group_size),
        doubts=tuple(doubts),
        pooled=tuple(pooling.parts),
        live=control,
        attention=request.attention if tallied.tally.has_positions else "flat",
        arms=arms,
        positions=tuple(POSITION_COLUMNS[column] for column in tallied.tally.columns_in_use),
        cell=np.pad(inputs.plan.cell, (0, strangers), constant_values=tallied.tally.cells - 1),
        unavailable=unavailable,
    )


class _Pooling(NamedTuple):
    """Columns that may hold unnamed arms block outright, or else if one of their `parts` fails."""

    doubts: list[Doubt]
    parts: list[tuple[Doubt, Arm]]
    warnings: list[str]


def _pooling(
    request: LogRequest, inputs: Inputs, tallied: TalliedLog, unavailable: Collection[str]
) -> _Pooling:
    pooling = _Pooling([], [], [])
    suspects = tallied.suspects | inputs.suspects
    has_strangers = len(tallied.users) > tallied.users.known
    for column, doubt in experiment.pooled_arms(suspects):
        # The users table cannot divide users whom it lacks.
        can_divide = request.arm_column is None and not (has_strangers and column in inputs.suspects)
        if can_divide and experiment.may_mean_something_else(column, suspects[column]):
            pooling.parts.extend((doubt, part) for part in _divided_by(column, request, inputs, unavailable))
            pooling.warnings.append(f"The values of {column} were pooled. {doubt.remedy}")
        else:
            pooling.doubts.append(doubt)
    return pooling


def _divided_by(
    column: str, request: LogRequest, inputs: Inputs, unavailable: Collection[str]
) -> Collection[Arm]:
    """The log's parts by the values of a column that may hold arms, which takes another pass."""
    inputs = with_arms_in(column, inputs)
    parts, _ = arms_of(replace(request, arm=column), inputs, tally_log(inputs.log, inputs.plan), unavailable)
    return parts.values()


def _unavailable(inputs: Inputs, tally: Tally) -> dict[str, str]:
    unavailable = {}
    are_clicks_per_view = inputs.plan.events.are_clicks_per_view
    low, high = tally.score_range
    if are_clicks_per_view:
        unavailable["calibration"] = "the clicks have no id that joins them to their impressions"
    elif low > high:
        unavailable["calibration"] = "the log has no scores"
    elif low < 0 or high > 1:
        unavailable["calibration"] = f"the scores run from {low:g} to {high:g}, so they are not probabilities"
        inputs.notes.warn(f"{unavailable['calibration']}, and have no calibration.")
    if not tally.has_positions:
        unavailable["positions"] = "the log has no positions"
    elif are_clicks_per_view and np.any(tally.outcomes_by_position > tally.shown_by_position):
        unavailable["positions"] = "the clicks do not have the positions of their impressions"
    if inputs.plan.categories is None:
        unavailable["exposure"] = "no column of the items was named in item_groups"
    if any(grouping.survey for grouping in inputs.groupings):
        unavailable |= dict.fromkeys(("positions", "calibration"), NEEDS_KNOWN_GROUPS)
    return unavailable


def _check_ids(inputs: Inputs, tallied: TalliedLog, active: BoolArray) -> None:
    """Only ids that did not match can be misspelt, so a log without any is spared the comparison."""
    log, users, items = inputs.notes.name, tallied.users, tallied.items
    if len(users) > users.known:
        ids = users.ids()
        check_overlap((log, ids[active]), (inputs.people.name, ids[: users.known]))
    if len(items) > items.known:
        ids = items.ids()
        check_overlap((log, ids[tallied.popularity() > 0]), ("the items", ids[: items.known]), "item")


def _background(
    request: LogRequest, inputs: Inputs, tallied: TalliedLog, arms: Mapping[str, Arm]
) -> Background:
    """Activity counts a user's impressions, and popularity an item's.

    A provider's merit is that of the whole log. By its own outcomes, an arm that hid it would owe it nothing.
    """
    strangers = tallied.users.names[tallied.users.known :].to_numpy(zero_copy_only=False)
    items = catalogue = popularity = providers = None
    if inputs.items is not None:
        items = inputs.items.frame
        catalogue = pd.Index(tallied.items.ids())
        popularity = tallied.popularity().round().astype(np.int64)
        if request.providers is not None:
            wanted = reduce(operator.add, (arm.wanted for arm in arms.values() if arm.wanted is not None))
            providers = Providers.of(items, request.providers, catalogue, wanted)
            providers = replace(providers, merit_needs_exposure=True)
    return Background(
        user_ids=np.append(inputs.people.frame["user_id"].to_numpy(), strangers),
        attributes=inputs.people.frame,
        activity=np.sum([arm.rows for arm in arms.values()], axis=0).astype(np.int64),
        catalogue=catalogue,
        items=items,
        popularity=popularity,
        providers=providers,
    )


def _counts(
    arms: Mapping[str, Arm], groupings: tuple[Grouping, ...], active: BoolArray, known: int
) -> Iterator[NamedCount]:
    yield NamedCount("listed users with no impression", int(np.sum(~active)))
    yield NamedCount("users of the log who are not in the users table", int(active[known:].sum()))
    for grouping in groupings:
        yield NamedCount(f"users in no group of {grouping}", int(grouping.totals(active)[-1]))
    arms_of_user = np.sum([arm.tested for arm in arms.values()], axis=0)
    yield NamedCount("users in more than one arm", int(np.sum(arms_of_user > 1)))
