"""A log's arms: which is the control, which are strays, and whether the experiment can be trusted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sirea_audit.data.reading.columnar import to_column
from sirea_audit.data.reading.keys import row_keys
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.source import HEAD_ROWS, Column, is_list, is_text, matches
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.evidence import LogEvidence
from sirea_audit.outcomes.log.impressions import NO_ARM
from sirea_audit.outcomes.log.outcome import words
from sirea_audit.outcomes.log.tally import MOST_ARMS
from sirea_audit.stats.splits import LEVEL, group_level, mismatch_p_values

_CONTROLS = ("control", "ctrl", "baseline", "live", "holdout", "old", "before", "a", "0", "false")
#: Names that only an experiment's column has, and names that one has if a user keeps to one value.
_ARM_NAME = re.compile(
    r"(ab|abtest|exp|experiment|test)(arm|variant|group|bucket|cell)(id|name)?|(is)?(arm|treatment|treated)(group|id|name)?"
)
_LIKELY_ARM_NAME = re.compile(
    r"(variant|variation|bucket|model|algo|algorithm|ranker|policy)(id|name|key|version)?|cell"
)
_ARM_VALUE = r"(^|[^a-z])(control|ctrl|treatment|holdout)([^a-z]|$)"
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
    if usual := [arm for name in _CONTROLS for arm in arms if arm.casefold() == name]:
        return usual[0], []
    return arms[0], [
        f"{arms[0]!r} was taken for the control, as the first arm. Name another with control= (--control)."
    ]


def planned_shares(split: Mapping[str, float], arms: Collection[str]) -> dict[str, float]:
    """The planned split as shares. It names every arm of the log."""
    planned = {str(arm): size for arm, size in split.items()} if isinstance(split, Mapping) else {}
    are_sizes = all(isinstance(size, int | float) and 0 < size < np.inf for size in planned.values())
    if not are_sizes or len(planned) < 2 or not planned.keys() >= set(arms) - {NO_ARM}:
        raise InputError(
            f"split is {split!r}, and the arms are {examples(arms, 10)}. Give each a share above 0, as in "
            "--split control=50 --split treatment=50."
        )
    return {arm: size / sum(planned.values()) for arm, size in planned.items()}


def likely_arm_columns(columns: Mapping[str, Column], used: Collection[str]) -> list[str]:
    """Those that look like an experiment's, by their names or by their first values."""
    likely = []
    for name, cells in columns.items():
        if plain_name(name) in map(plain_name, used) or isinstance(cells, np.ndarray) or is_list(cells):
            continue
        if _ARM_NAME.fullmatch(leaf(name)):
            likely.append(name)
        elif _LIKELY_ARM_NAME.fullmatch(leaf(name)):
            if _is_kept_by_users(columns, name):
                likely.append(name)
        elif (
            is_text(cells)
            and len(distinct := pc.unique(cells)) <= 10
            and matches(words(distinct), _ARM_VALUE).any()
        ):
            likely.append(name)
    return likely


def arm_columns_of_users(users: pd.DataFrame, used: Collection[str]) -> list[str]:
    """The columns of a users table that seem to hold arms."""
    first_rows = {str(name): to_column(users[name].iloc[:HEAD_ROWS]) for name in users}
    likely = likely_arm_columns(first_rows, used)
    return [name for name in likely if holds_arms(Counter(users[name].dropna()))]


def _is_kept_by_users(columns: Mapping[str, Column], name: str) -> bool:
    """A price's bucket changes from one of a user's rows to the next, and an experiment's hardly ever."""
    by_user = pd.Series(row_keys(columns, [name])).groupby(row_keys(columns, ["user_id"]))
    changes = by_user.nunique()[by_user.size() > 1] > 1
    return not changes.mean() > 0.25 or bool(matches(words(pc.unique(columns[name])), _ARM_VALUE).any())


def holds_arms(rows: Counter[str]) -> bool:
    """Whether a column whose values have these numbers of rows divides the log."""
    sizes = sorted(rows.values(), reverse=True)
    return 2 <= len(sizes) <= MOST_ARMS and sizes[1] >= STRAY_SHARE * sum(sizes)


def experiment_doubts(evidence: LogEvidence) -> Iterator[Doubt]:
    for column in evidence.unnamed_arms:
        yield Doubt(
            "arms_pooled",
            f"The column {column} seems to hold an experiment's arms. Pooled, one arm can hide another's "
            "harm.",
            f"Give --arm {column} (arm=), or --arm none if it does not.",
            blocks=True,
        )
    arms = list(evidence.split or [name for name in evidence.arms if name != NO_ARM])
    if len(arms) > 1:
        nobody = np.zeros(len(evidence.user_ids), dtype=bool)
        is_in = np.array(
            [evidence.arms[arm].impressions > 0 if arm in evidence.arms else nobody for arm in arms]
        )
        yield from _crossings(is_in)
        yield from _mismatches(evidence, arms, is_in & (is_in.sum(axis=0) == 1))


def _crossings(is_in: np.ndarray) -> Iterator[Doubt]:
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


def _mismatches(evidence: LogEvidence, arms: Sequence[str], is_in: np.ndarray) -> Iterator[Doubt]:
    """Users are counted, since rows are not independent. The level is shared among all the groups."""
    split = None if evidence.split is None else np.array(list(evidence.split.values()))
    if split is None:
        arms, is_in = np.array(arms)[is_in.any(axis=1)].tolist(), is_in[is_in.any(axis=1)]
    if len(arms) < 2:
        return
    repeated = evidence.period is not None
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
    groups = sum(len(grouping.names) for grouping in evidence.groupings)
    for grouping in evidence.groupings:
        users = np.array(
            [np.bincount(grouping.code[own] + 1, minlength=len(grouping.names) + 1) for own in is_in]
        ).T
        p_values = mismatch_p_values(users.astype(float), split, repeated=repeated)[1:]
        if len(p_values) and p_values.min() < group_level(split, groups):
            worst = int(p_values.argmin())
            yield mismatch(f"the users whose {grouping} is {grouping.names[worst]}", users[worst + 1])
            return
