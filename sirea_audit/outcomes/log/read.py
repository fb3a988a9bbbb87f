"""From a log and its users to the sums that an audit needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import IntArray
from sirea_audit.data.attributes import find_attribute, read_users, with_faults
from sirea_audit.data.categories import Categories
from sirea_audit.data.ids import check_overlap
from sirea_audit.data.interactions import read_items
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.headers import plain_name
from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.errors import InputError, examples, require_count
from sirea_audit.outcomes.cautions import concerning
from sirea_audit.outcomes.grouping import Grouping, groupings
from sirea_audit.outcomes.log.codes import Codes
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence, Scored, row_sums
from sirea_audit.outcomes.log.impressions import LogReader
from sirea_audit.outcomes.log.tally import POSITION_COLUMNS, SCORE_BANDS, Tally
from sirea_audit.outcomes.shown import Shown
from sirea_audit.verdicts import MINIMUM_USERS

#: The model of a log that has no arms.
UNNAMED = "model"
_CONTROLS = ("control", "ctrl", "baseline", "live", "holdout", "old", "before", "a", "0", "false")


def read_log(
    impressions: TableSource,
    users: TableSource,
    *,
    by: str | Sequence[str],
    outcome: str = "clicked",
    arm: str | None = None,
    control: str | None = None,
    items: TableSource | None = None,
    item_groups: str | None = None,
    min_group_size: int = MINIMUM_USERS,
    name: str = "log",
    **options: Unpack[FileOptions],
) -> LogEvidence:
    """Read a log once, in batches. The arguments are those of `log_audit`."""
    _check_arguments(outcome, arm, control, items, item_groups, min_group_size)
    people = read_users(users, defer=True, **options)
    frame, notes, cautions = with_faults(people.frame, people.faults), [*people.notes], [*people.cautions]
    divisions = groupings(frame, by)
    options = {**options, "missing_values": None}
    categories = item_codes = None
    if items is not None and item_groups is not None:
        listed = read_items(items, **options)
        categories = Categories.of(listed.frame, item_groups, pd.Index(listed.frame["item_id"]))
        item_codes, notes = Codes("item_id", listed.frame["item_id"].to_numpy()), [*notes, *listed.notes]
        if not categories.names:
            raise InputError(
                f"{listed.name}: no item has a {item_groups}. Fill it in, or name another column."
            )
    cell = _cells(divisions)
    own_arms = [
        to_column(frame[find_attribute(frame, c)])
        for c in frame.columns
        if arm and plain_name(str(c)) == plain_name(arm)
    ]
    reader = LogReader(
        Tally(cell, categories),
        Codes("user_id", frame["user_id"].to_numpy()),
        item_codes,
        outcome,
        arm,
        next(iter(own_arms), None),
        options,
    )
    reader.read(impressions)

    tally, everyone, unavailable = reader.tally, len(reader.users), {}
    row_user: IntArray
    row_arm: IntArray
    if arm is None:
        arm_codes = {UNNAMED: 0}
        row_user, row_arm = np.arange(everyone), np.zeros(everyone, dtype=np.int64)
    else:
        arm_codes = reader.arm_codes()
        row_user, row_arm = tally.users_and_arms()
    columns = tally.shown.filled_columns()
    row_arm[tally.shown.totals(np.arange(len(row_user))) == 0] = -1
    _check_ids(reader, row_user[row_arm >= 0], people.name)
    low, high = tally.score_range
    if low > high:
        unavailable["calibration"] = "the log has no scores"
    elif low < 0 or high > 1:
        unavailable["calibration"] = f"the scores run from {low:g} to {high:g}, so they are not probabilities"
        reader.notes.warn(f"{unavailable['calibration']}, and have no calibration.")
    if not columns.any():
        unavailable["positions"] = "the log has no positions"
    if categories is None:
        unavailable["exposure"] = "no column of the items was named in item_groups"
    arms = {}
    for model, code in arm_codes.items():
        rows = np.flatnonzero(row_arm == code)
        rows = rows[np.argsort(row_user[rows], kind="stable")]
        arms[model] = _arm(tally, everyone, row_user[rows], rows, columns)
        if "calibration" not in unavailable:
            arms[model] = replace(arms[model], scored=_scored(tally, arms[model], code, rows))
        if categories is not None:
            exposure = _exposure(tally, arms[model], categories, rows)
            arms[model] = replace(arms[model], categories=exposure, sample=tally.sample.of_arm(code))
    control, warnings = _control(arm, control, sorted(arms))
    strangers = np.full(everyone - len(frame), -1)
    return LogEvidence(
        dataset=name,
        outcome=outcome,
        arm_column=arm,
        control=control,
        arms={model: arms[model] for model in sorted(arms, key=lambda one: (one != control, one))},
        groupings=tuple(replace(each, code=np.append(each.code, strangers)) for each in divisions),
        known=len(frame),
        cell=np.append(cell, strangers + tally.cells),
        positions=tuple(POSITION_COLUMNS[column] for column in columns),
        min_group_size=int(min_group_size),
        notes=(*notes, *reader.notes.all()),
        warnings=warnings,
        cautions=concerning([*cautions, *reader.notes.cautions()], attributes=divisions[-1].by),
        unavailable=unavailable,
        people=frame,
        items=None if item_codes is None else listed.frame,
        user_ids=np.append(frame["user_id"].to_numpy(), reader.users.names[len(frame) :].to_pylist()),
        item_ids=np.empty(0, dtype=object) if item_codes is None else item_codes.ids(),
        halvings=tally.sample.halvings,
    )


def _check_arguments(
    outcome: object, arm: object, control: object, items: object, item_groups: object, min_group_size: object
) -> None:
    for what, column in (("outcome", outcome), ("arm", "arm" if arm is None else arm)):
        if not isinstance(column, str) or plain_name(column) in ("", "userid", "itemid"):
            raise InputError(f"{what} is {column!r}. Name the log's column that holds the {what}.")
    if isinstance(arm, str) and plain_name(arm) == plain_name(str(outcome)):
        raise InputError(f"{arm!r} is named as both the arm and the outcome. Name two columns.")
    if control is not None and arm is None:
        raise InputError(
            f"{control!r} is named as the control, but the log has no arms. Name their column (--arm)."
        )
    if (items is None) != (item_groups is None):
        raise InputError(
            "items (--items) goes together with item_groups (--item-groups). Give both, or neither."
        )
    require_count("min_group_size", min_group_size)


def _cells(divisions: Sequence[Grouping]) -> IntArray:
    """One code for each combination of the users' values that occurs, missing ones included."""
    key = np.zeros(len(divisions[0].code), dtype=np.int64)
    for grouping in divisions[:-1] or divisions:
        key = key * (len(grouping.names) + 1) + grouping.code + 1
    return pd.factorize(key)[0]


def _check_ids(reader: LogReader, active: IntArray, users: str) -> None:
    """Only ids that did not match can be misspelt, so a log without any is spared the comparison."""
    if len(reader.users) > reader.users.known:
        ids = reader.users.ids()
        check_overlap((reader.notes.name, ids[active]), (users, ids[: reader.users.known]))
    if (items := reader.items) is not None and len(items) > items.known:
        ids, met = items.ids(), reader.tally.items.totals(np.arange(len(items))) > 0
        check_overlap((reader.notes.name, ids[met]), ("the items", ids[: items.known]), "item")


def _arm(tally: Tally, everyone: int, user: IntArray, rows: IntArray, columns: IntArray) -> Arm:
    """`rows` are the tally's rows of these users, and `columns` the positions that occur."""
    shown, outcomes = (sums.take(rows, columns) for sums in (tally.shown, tally.outcomes))
    return Arm(everyone, user, shown, outcomes, None, None)


def _scored(tally: Tally, arm: Arm, code: int, rows: IntArray) -> Scored | None:
    impressions = arm.impressions[arm.user] - tally.unscored.totals(rows)
    if not impressions.any():
        return None
    impressions[impressions == 0] = np.nan
    predicted = tally.scores.totals(rows) / impressions
    observed = (row_sums(arm.outcomes) - tally.unscored_outcomes.totals(rows)) / impressions
    cells = code * tally.cells + np.arange(tally.cells)
    curve = np.array([sums.take(cells, np.arange(SCORE_BANDS)) for sums in tally.curve])
    return Scored(arm.spread(np.clip(predicted, 0, 1)), arm.spread(np.clip(observed, 0, 1)), curve)


def _exposure(tally: Tally, arm: Arm, categories: Categories, rows: IntArray) -> Shown:
    impressions = arm.impressions[arm.user]
    counts = tally.categories.matrix(rows, len(categories.names))
    sizes = np.diff(counts.indptr)
    counts.data /= np.repeat(impressions, sizes)
    starts = np.append(0, np.cumsum(arm.spread(sizes, 0))).astype(counts.indptr.dtype)
    shares = sparse.csr_array((counts.data, counts.indices, starts), shape=(arm.users, counts.shape[1]))
    labelled = arm.spread(1 - tally.unlabelled.totals(rows) / impressions, 0)
    is_tested = arm.impressions > 0
    return Shown(categories, shares, is_tested, is_tested.astype(float), labelled)


def _control(
    column: str | None, given: str | None, arms: Sequence[str]
) -> tuple[str | None, tuple[str, ...]]:
    """The control arm, and a warning if it is a guess."""
    if given is not None:
        if str(given) not in arms:
            raise InputError(
                f"the control is {given!r}, but {column} has {examples(arms, 10)}. Name one of those."
            )
        return str(given), ()
    if len(arms) < 2:
        return None, (f"{column} has only one value, so there are no arms to compare.",) if column else ()
    if usual := [arm for name in _CONTROLS for arm in arms if arm.casefold() == name]:
        return usual[0], ()
    return arms[0], (
        f"{arms[0]!r} was taken for the control, as the first arm. Name another with control= (--control).",
    )
