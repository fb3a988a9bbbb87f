"""From a log and its users to the sums that an audit needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, IntArray
from sirea_audit.core.reading import concerning
from sirea_audit.data.attributes import find_attribute, read_users, with_faults
from sirea_audit.data.categories import Categories, Matrix
from sirea_audit.data.ids import check_overlap
from sirea_audit.data.interactions import read_items
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.headers import plain_name
from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.grouping import Grouping, groupings
from sirea_audit.outcomes.log.codes import Codes
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence, Scored, row_sums
from sirea_audit.outcomes.log.reading import LogReader
from sirea_audit.outcomes.log.tally import POSITIONS, SCORE_BANDS, Tally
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
    if arm is None:
        active = row_sums(tally.shown.table(everyone, len(tally.bands))) > 0
        codes, rows = {UNNAMED: 0}, np.where(active, np.arange(everyone), -1)[None]
    else:
        codes, rows = reader.arm_codes(), tally.rows.table(everyone, len(reader.arms)).T
    _check_ids(reader, rows.max(axis=0) >= 0, people.name)
    low, high = tally.score_range
    if low > high:
        unavailable["calibration"] = "the log has no scores"
    elif low < 0 or high > 1:
        unavailable["calibration"] = f"the scores run from {low:g} to {high:g}, so they are not probabilities"
        reader.notes.warn(f"{unavailable['calibration']}, and have no calibration.")
    if tally.bands == [len(POSITIONS) - 1]:
        unavailable["positions"] = "the log has no positions"
    if categories is None:
        unavailable["exposure"] = "no column of the items was named in item_groups"
    counted = None if tally.categories is None else tally.categories.table(tally.rows.count or everyone)
    arms = {
        model: _arm(tally, at, rows[at], categories, counted, scored="calibration" not in unavailable)
        for model, at in codes.items()
    }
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
        positions=tuple(POSITIONS[band] for band in tally.bands),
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
    if type(min_group_size) is not int or min_group_size < 1:
        raise InputError(f"min_group_size is {min_group_size!r}. Give a whole number of at least 1.")


def _cells(divisions: Sequence[Grouping]) -> IntArray:
    """One code for each combination of the users' values that occurs, missing ones included."""
    key = np.zeros(len(divisions[0].code), dtype=np.int64)
    for grouping in divisions[:-1] or divisions:
        key = key * (len(grouping.names) + 1) + grouping.code + 1
    return pd.factorize(key)[0]


def _check_ids(reader: LogReader, active: BoolArray, users: str) -> None:
    """Only ids that did not match can be misspelt, so a log without any is spared the comparison."""
    if len(reader.users) > reader.users.known:
        ids = reader.users.ids()
        check_overlap((reader.notes.name, ids[active]), (users, ids[: reader.users.known]))
    if (items := reader.items) is not None and len(items) > items.known:
        ids, met = items.ids(), reader.tally.items_shown(len(items))
        check_overlap((reader.notes.name, ids[met]), ("the items", ids[: items.known]), "item")


def _arm(
    tally: Tally,
    at: int,
    rows: IntArray,
    categories: Categories | None,
    counted: "Matrix | None",
    *,
    scored: bool,
) -> Arm:
    """`rows` is each user's row of the tally, or -1."""
    user, height = np.flatnonzero(rows >= 0), int(rows.max()) + 1
    own = slice(None) if len(user) == height and np.array_equal(rows[user], np.arange(height)) else rows[user]
    shown, outcomes = (sums.table(height, len(tally.bands))[own] for sums in (tally.shown, tally.outcomes))
    arm = Arm(len(rows), user, shown, outcomes, None, None)
    impressions, scores, exposed = arm.impressions[user], None, None
    if scored and (count := impressions - tally.unscored.table(height)[own, 0]).any():
        count[count == 0] = np.nan
        observed = row_sums(outcomes) - tally.unscored_outcomes.table(height)[own, 0]
        means = (
            arm.spread(np.clip(total / count, 0, 1))
            for total in (tally.scores.table(height)[own, 0], observed)
        )
        curve = [sums.table((at + 1) * tally.cells, SCORE_BANDS)[at * tally.cells :] for sums in tally.curve]
        scores = Scored(next(means), next(means), np.array(curve))
    if categories is not None and tally.categories is not None and counted is not None:
        counts = counted[:height] if isinstance(own, slice) else counted[own]
        sizes = np.diff(counts.indptr)
        starts = np.append(0, np.cumsum(arm.spread(sizes, 0).astype(np.int64))).astype(counts.indptr.dtype)
        shares = sparse.csr_array(
            (counts.data / np.repeat(impressions, sizes), counts.indices, starts),
            shape=(len(rows), counts.shape[1]),
        )
        labelled = arm.spread(1 - tally.categories.unlabelled.table(height)[own, 0] / impressions, 0)
        exposed = Shown(categories, shares, rows >= 0, (rows >= 0) * 1.0, labelled)
    return replace(
        arm, scored=scores, categories=exposed, sample=tally.sample.of_arm(at) if exposed else None
    )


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
