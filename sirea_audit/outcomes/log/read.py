"""From a log and its users to the sums that an audit needs."""

from dataclasses import replace
from functools import partial

import numpy as np

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.data.ids import check_overlap
from sirea_audit.data.notes import Notes, concerning
from sirea_audit.outcomes.grouping import attributes_of
from sirea_audit.outcomes.log import experiment
from sirea_audit.outcomes.log.arms import arms_of, scale_of, scaled_down
from sirea_audit.outcomes.log.evidence import LogEvidence
from sirea_audit.outcomes.log.impressions import LogReader, TallyPlan, tally_log
from sirea_audit.outcomes.log.inputs import open_inputs, top_position
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.scan import Log
from sirea_audit.outcomes.log.tally import POSITION_COLUMNS, Tally
from sirea_audit.outcomes.survey import NEEDS_KNOWN_GROUPS


def read_log(request: LogRequest) -> LogEvidence:
    """Most logs are read once. An event stream, or a log with no users table, takes further passes."""
    inputs = open_inputs(request)
    plan, people, items, notes = inputs.plan, inputs.people, inputs.items, inputs.notes
    reader = _tallied(inputs.log, plan)
    by_name = arms_of(request, reader, plan, notes)
    _check_ids(reader, np.concatenate([arm.user for arm in by_name.values()]), notes.name, people.name)
    unavailable = _unavailable(reader.tally, plan, notes)

    if any(grouping.survey for grouping in inputs.groupings):
        unavailable |= dict.fromkeys(("positions", "calibration"), NEEDS_KNOWN_GROUPS)

    outcome = request.outcome
    scale = 1.0 if plan.events.are_clicks_per_view else scale_of(by_name)
    if scale > 1:
        by_name = {name: scaled_down(arm, scale) for name, arm in by_name.items()}
        unavailable["calibration"] = f"{outcome} is an amount, and not a chance"
        notes.add(
            f"the outcome is the mean of {outcome}, divided by {scale:g} so that no user's is above 1. That "
            f"changes no ratio. For another rule, give one such as --outcome '{outcome}>=1' or "
            f"'{outcome}/{scale:g}'."
        )
        outcome = f"{outcome} ÷ {scale:g}"

    control, warnings = experiment.choose_control(request.arm_column, request.control, sorted(by_name))
    unnamed_arms = [column for column, rows in reader.suspects.items() if experiment.holds_arms(rows)]
    remarks = Notes()
    remarks.extend(people.notes)
    remarks.add(*(() if items is None else items.notes))
    remarks.extend(notes, *reader.notes)
    shown, outcomes = reader.tally.by_position()
    known = len(people.frame)
    strangers = np.full(len(reader.users) - known, -1)
    return LogEvidence(
        dataset=request.name,
        outcome=outcome,
        arm_column=request.arm_column,
        control=control,
        arms={name: by_name[name] for name in sorted(by_name, key=lambda name: (name != control, name))},
        groupings=tuple(grouping.with_ungrouped(len(strangers)) for grouping in inputs.groupings),
        known=known,
        cell=np.append(plan.cell, strangers + reader.tally.cells),
        positions=tuple(POSITION_COLUMNS[column] for column in np.flatnonzero(shown + outcomes)),
        min_group_size=int(request.min_group_size),
        notes=tuple(remarks),
        warnings=tuple(warnings),
        findings=concerning(remarks.findings, attributes_of(inputs.groupings)),
        unavailable=unavailable,
        people=people.frame,
        items=None if items is None else items.frame,
        providers=request.providers,
        user_ids=np.append(people.frame["user_id"].to_numpy(), reader.users.names[known:].to_pylist()),
        item_ids=reader.items.ids(),
        halvings=reader.tally.sample.halvings,
        popularity=None if items is None else _popularity(reader).round().astype(np.int64),
        attention=request.attention if shown[1:].any() else "flat",
        period=request.period,
        scale=scale,
        split=None if request.split is None else experiment.planned_shares(request.split, by_name),
        unnamed_arms=tuple(dict.fromkeys([*unnamed_arms, *inputs.unnamed_arms])),
        left_out=dict(+reader.left_out),
    )


def _tallied(log: Log, plan: TallyPlan) -> LogReader:
    readers = log.map(partial(tally_log, plan))
    reader = next(readers)
    for other in readers:
        reader.merge(other)
    top = top_position(*reader.tally.by_position()[0][1:3])
    if plan.items is not None and top != plan.top_position:  # The first rows were not like the rest.
        return _tallied(log, replace(plan, top_position=top))
    return reader


def _check_ids(reader: LogReader, active: IntArray, log: str, users: str) -> None:
    """Only ids that did not match can be misspelt, so a log without any is spared the comparison."""
    if len(reader.users) > reader.users.known:
        ids = reader.users.ids()
        check_overlap((log, ids[active]), (users, ids[: reader.users.known]))
    if len(reader.items) > reader.items.known:
        ids = reader.items.ids()
        check_overlap((log, ids[_popularity(reader) > 0]), ("the items", ids[: reader.items.known]), "item")


def _popularity(reader: LogReader) -> FloatArray:
    return reader.tally.items.totals(np.arange(len(reader.items)))


def _unavailable(tally: Tally, plan: TallyPlan, notes: Notes) -> dict[str, str]:
    """The views that this log cannot support, and why."""
    unavailable = {}
    low, high = tally.score_range
    if plan.events.are_clicks_per_view:
        unavailable["calibration"] = "the clicks have no id that joins them to their impressions"
    elif low > high:
        unavailable["calibration"] = "the log has no scores"
    elif low < 0 or high > 1:
        unavailable["calibration"] = f"the scores run from {low:g} to {high:g}, so they are not probabilities"
        notes.warn(f"{unavailable['calibration']}, and have no calibration.")
    shown, outcomes = tally.by_position()
    if not shown[1:].any():
        unavailable["positions"] = "the log has no positions"
    elif plan.events.are_clicks_per_view and np.any(outcomes > shown):
        unavailable["positions"] = "the clicks do not have the positions of their impressions"
    if plan.categories is None:
        unavailable["exposure"] = "no column of the items was named in item_groups"
    return unavailable
