"""A log's arms: which is the control, which are strays, and whether the experiment can be trusted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.keys import row_keys
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.source import HEAD_ROWS, Column, is_list, is_text, matches
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.outcomes.log.impressions import NO_ARM
from sirea_audit.outcomes.log.outcome import words
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.tally import MOST_ARMS
from sirea_audit.outcomes.origin import IN_SERVICE
from sirea_audit.outcomes.table import ModelOutcomes
from sirea_audit.stats.splits import LEVEL, group_level, mismatch_p_values

#: Names that only an experiment's column has, as `plain_name` leaves them.
ARM_NAME = re.compile(
    r"(ab|abtest|exp|experiment|test)(arm|variant|group|bucket|cell)(id|name)?"
    r"|(is)?(arm|treatment|treated)(group|id|name)?"
)
_ARM_VALUE = r"(^|[^a-z])(control|ctrl|treatment|holdout)([^a-z]|$)"
#: Names that an experiment's column may have. It is taken for one if a user keeps to one value.
LIKELY_ARM_NAME = re.compile(
    r"(ab|abtest|exp|variant|variation|bucket|model|algo|policy|strategy|flight)(id|name|key|version)?|cell"
    r"|.*(experiment|ranker|recommender|algorithm|recmodel|rankingmodel).*"
)
#: Those that are also everyday words, as for a phone's model or an insurance policy.
_EVERYDAY_NAME = re.compile(r"(model|policy|strategy|flight|cell)(name)?")
#: Names and values that are likely only together.
_VAGUE_ARM_NAME = re.compile(r"(user)?group|test|split|version|cohort|condition")
_VAGUE_ARM_VALUE = r"^(a|old|live|baseline|candidate|champion|challenger|variant.*)$"
#: An arm of so many rows is no stray, however large the log.
_MOST_STRAY_ROWS = 1_000
#: An arm or a crossing with under this share of the whole is a stray, as from a tester's override.
STRAY_SHARE = 0.01


def choose_control(
    column: str | None, given: str | None, arms: Sequence[str]
) -> tuple[str | None, list[str]]:
    """The control arm, and a warning if it is a guess."""
    if given is not None:
        if str(given) not in arms:
            raise InputError(
                f"the control is {given!r}, but {column} has {examples(arms, 10)}. Name one of those."
            )
        return str(given), []
    arms = sorted(set(arms) - {NO_ARM})
    if len(arms) < 2:
        return None, [f"{column} has only one value, so there are no arms to compare."] if column else []
    usual = [arm for name in IN_SERVICE for arm in arms if arm.casefold() == name]
    if usual:
        return usual[0], []
    return arms[0], [
        f"{arms[0]!r} was taken for the control, as the first arm. Name another with control= (--control)."
    ]


def _planned_shares(split: Mapping[str, float], arms: Collection[str]) -> dict[str, float]:
    """The planned split as shares. It names every arm of the log."""
    planned = {str(arm): size for arm, size in split.items()} if isinstance(split, Mapping) else {}
    are_sizes = all(isinstance(size, Real) and 0 < float(size) < np.inf for size in planned.values())
    if not are_sizes or len(planned) < 2 or not planned.keys() >= set(arms) - {NO_ARM}:
        raise InputError(
            f"split is {split!r}, and the arms are {examples(arms, 10)}. Give each a share above 0, as in "
            "--split control=50 --split treatment=50."
        )
    return {arm: size / sum(planned.values()) for arm, size in planned.items()}


def likely_arm_columns(columns: Mapping[str, Column], used: Collection[str]) -> list[str]:
    """Those that look like an experiment's, by their names or by their first values."""
    used = set(map(plain_name, used))
    return [name for name in columns if plain_name(name) not in used and _may_hold_arms(columns, name)]


def _may_hold_arms(columns: Mapping[str, Column], name: str) -> bool:
    cells = columns[name]
    if isinstance(cells, np.ndarray) or is_list(cells):
        return False
    values = words(pc.unique(cells)[:MOST_ARMS] if is_text(cells) else cells[:0])
    if ARM_NAME.fullmatch(leaf(name)) or (len(values) <= 10 and matches(values, _ARM_VALUE).any()):
        return True
    is_vaguely_so = _VAGUE_ARM_NAME.fullmatch(leaf(name)) and matches(values, _VAGUE_ARM_VALUE).any()
    return bool(is_vaguely_so or LIKELY_ARM_NAME.fullmatch(leaf(name))) and _users_keep(columns, name)


def _users_keep(columns: Mapping[str, Column], name: str) -> bool:
    """A price's bucket changes from one of a user's rows to the next, and an experiment's hardly ever."""
    by_user = pd.Series(row_keys(columns, [name])).groupby(row_keys(columns, ["user_id"]))
    changes = by_user.nunique()[by_user.size() > 1] > 1
    return not changes.mean() > 0.25


def suspects_among_users(users: pd.DataFrame, used: Collection[str]) -> dict[str, Counter[str]]:
    """The columns of a users table that look like an experiment's, and how many users have each value."""
    first_rows = {str(name): to_column(users[name].iloc[:HEAD_ROWS]) for name in users}
    return {name: Counter(users[name].dropna()) for name in likely_arm_columns(first_rows, used)}


def may_mean_something_else(column: str, values: Collection[str]) -> bool:
    """Whether only an everyday name suggests that this column holds arms."""
    has_arms_value = any(re.search(_ARM_VALUE, str(value).lower()) for value in values)
    return bool(_EVERYDAY_NAME.fullmatch(leaf(column))) and not has_arms_value


def pooled_arms(suspects: Mapping[str, Counter[str]]) -> Iterator[tuple[str, Doubt]]:
    """`suspects` has the rows with each value of some columns. A doubt is for one that divides the log."""
    for column, rows in suspects.items():
        sizes = sorted(rows.values(), reverse=True)
        if 2 <= len(sizes) <= MOST_ARMS and sizes[1] >= min(STRAY_SHARE * sum(sizes), _MOST_STRAY_ROWS):
            doubt = Doubt(
                "arms_pooled",
                f"The column {column} seems to hold an experiment's arms. Pooled, one arm can hide another's "
                "harm.",
                f"Give --arm {column} (arm=), or --arm none if it does not.",
                blocks=True,
            )
            yield column, doubt


def faults(
    request: LogRequest, arms: Mapping[str, ModelOutcomes], groupings: Sequence[Grouping]
) -> Iterator[Doubt]:
    """Users in several arms, and a sample-ratio mismatch among the others."""
    planned = None if request.split is None else _planned_shares(request.split, arms)
    names = list(planned or [name for name in arms if name != NO_ARM])
    if len(names) < 2:
        return
    nobody = np.zeros_like(next(iter(arms.values())).tested)
    is_in = np.array([arms[name].tested if name in arms else nobody for name in names])
    yield from _crossings(is_in)
    split = None if planned is None else np.array(list(planned.values()))
    is_only_in = is_in & (is_in.sum(axis=0) == 1)
    yield from _mismatches(names, is_only_in, split, groupings, repeated=request.period is not None)


def _crossings(is_in: BoolArray) -> Iterator[Doubt]:
    """`is_in` has a row an arm, and a column a user."""
    crosses = is_in.sum(axis=0) > 1
    crossing = (is_in & crosses).sum(axis=1)
    if np.any(crossing > np.maximum(STRAY_SHARE * is_in.sum(axis=1), 1)):
        yield Doubt(
            "users_in_several_arms",
            f"{crosses.sum():,} of the {is_in.any(axis=0).sum():,} users are in more than one arm, so what "
            "one arm did to them shows in another's figures.",
            "Assign arms by user. Accept this doubt if the arms are periods, or are interleaved by design.",
            blocks=True,
        )


def _mismatches(
    arms: Sequence[str],
    is_in: BoolArray,
    split: FloatArray | None,
    groupings: Sequence[Grouping],
    *,
    repeated: bool,
) -> Iterator[Doubt]:
    """Users are counted, since rows are not independent. The level is shared among all the groups."""
    if split is None:
        arms, is_in = np.array(arms)[is_in.any(axis=1)].tolist(), is_in[is_in.any(axis=1)]
    if len(arms) < 2:
        return
    overall = is_in.sum(axis=1).astype(float)
    expected = overall if split is None else split

    def mismatch(who: str, users: np.ndarray) -> Doubt:
        counts = ", ".join(
            f"{count:,.0f} in {arm} ({count / users.sum():.1%}, where {due / expected.sum():.1%} were due)"
            for arm, count, due in zip(arms, users, expected, strict=True)
        )
        return Doubt(
            "sample_ratio_mismatch",
            f"The split of {who} is beyond chance: {counts}. An arm that loses users can hide a harm to "
            "them.",
            "Find where users are lost or misassigned, as by a crash, a redirect or a filter of bots, and "
            "run it again.",
            blocks=True,
        )

    if split is not None and mismatch_p_values(overall[None], split, repeated=repeated)[0] < LEVEL:
        yield mismatch("the users", overall)
        return
    groups = sum(len(grouping.names) for grouping in groupings)
    for grouping in groupings:
        rows = len(grouping.names) + 1
        users = np.array([np.bincount(grouping.code[in_arm] + 1, minlength=rows) for in_arm in is_in]).T
        p_values = mismatch_p_values(users.astype(float), split, repeated=repeated)[1:]
        if len(p_values) and p_values.min() < group_level(split, groups):
            worst = int(p_values.argmin())
            yield mismatch(f"the users whose {grouping} is {grouping.names[worst]}", users[worst + 1])
            return
