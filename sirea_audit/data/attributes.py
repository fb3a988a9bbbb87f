"""Users' attributes: one row a user, one spelling a group, and no impossible age."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.data.frames import hashable, holds_lists
from sirea_audit.data.reading.headers import ANY_OTHER
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.source import first
from sirea_audit.data.spellings import doubt_abbreviations, other_spellings
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError, examples
from sirea_audit.verdicts import FEWEST_NAMED

POSSIBLE_AGES = (1, 120)

_FAULTS = "sirea_faults"
_BAND_STARTS = (1, 18, 25, 35, 45, 50, 56)
_BAND_LABELS = ("1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+")


def age_bands(ages: "pd.Series | ArrayLike") -> pd.Series:
    """MovieLens's seven age bands, as an ordered categorical. An age below 1 has no band."""
    years = ages if isinstance(ages, pd.Series) else pd.Series(np.asarray(ages))
    _refuse_faulty(years, "age")
    try:
        years = years.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"age holds {examples(years.dropna().unique())}, not years, so it cannot be cut into bands. "
            "Group by 'age' itself."
        ) from error
    return pd.cut(years, [*_BAND_STARTS, np.inf], right=False, labels=_BAND_LABELS).rename("age_band")


def find_attribute(users: pd.DataFrame, name: str) -> str:
    """The column of `users` that is called `name`, or that differs from it only in case and spacing.

    A column that could not be read is refused here, when it is first needed.
    """
    columns = [str(column) for column in users.columns if column != "user_id"]
    alike = [name]
    if name not in columns:
        alike = [column for column in columns if plain_name(column) == plain_name(name)]
    _refuse_faulty(users, alike[0] if len(alike) == 1 else name)
    if len(alike) != 1:
        raise InputError(
            f"the users have no attribute {name!r}; they have {examples(columns, 12) or 'none'}. "
            "Use one of those, or add the column."
        )
    if holds_lists(users[alike[0]]):
        raise InputError(f"the users' {alike[0]} holds lists. Use a column that has one value a user.")
    return alike[0]


def _refuse_faulty(values: "pd.DataFrame | pd.Series", name: str) -> None:
    fault, kind = values.attrs.get(_FAULTS, {}).get(name, (None, None))
    column = values.get(name) if isinstance(values, pd.DataFrame) else values
    # A column of another type has been mended since.
    if fault and (column is None or str(column.dtype) == kind):
        raise InputError(fault)


def read_users(source: TableSource, *, defer: bool = False, **options: Unpack[FileOptions]) -> Table:
    """`user_id` and any attributes. `gender` and `age` are found under any spelling of the header.

    With `defer`, a column that cannot be read is an error only for an audit that uses it.
    """
    table = read_table(
        source,
        what="users",
        required=["user_id"],
        optional=["gender", "age"],
        numeric=["age"],
        rest="infer",
        spare=[ANY_OTHER],
        **options,
    )
    return clean_users(table, defer=defer)


def clean_users(
    table: Table, *, possible_ages: tuple[int, int] = POSSIBLE_AGES, defer: bool = False
) -> Table:
    """One row a user, one spelling a group and no impossible age. The notes count the rows touched."""
    if "item_id" in table.frame:
        raise InputError(f"{table.name}: has an item_id column, so it is not the users. Give one row a user.")
    attributes = table.frame.columns.drop("user_id")
    for name in attributes:
        if table.frame[name].dtype == object and not holds_lists(table.frame[name]):
            table = _with_one_spelling(table, name)
    if "age" in attributes:
        table = _with_possible_ages(table, *possible_ages)
    table = _without_repeats(table)
    if table.faults and not (defer and set(attributes) - table.faults.keys()):
        raise InputError(next(iter(table.faults.values())))
    for name, fault in table.faults.items():
        table.notes.add(f"no audit can use {name}. {table.cause(fault)}")
    return replace(table, frame=with_faults(table.frame, table.faults))


def with_faults(users: pd.DataFrame, faults: Mapping[str, str]) -> pd.DataFrame:
    """The users, which remember for `find_attribute` what is wrong with their columns."""
    if faults:
        users = users.copy()
        kinds = users.dtypes.astype(str)
        users.attrs[_FAULTS] = {column: (fault, kinds.get(column)) for column, fault in faults.items()}
    return users


def _with_one_spelling(table: Table, name: str) -> Table:
    values = table.frame[name]
    spellings = other_spellings(values)
    if spellings:
        is_rare = values.isin(spellings)
        values = values.mask(is_rare, values.map(spellings))
        table.notes.counts[f"respelled_{name}"] = int(is_rare.sum())
        respellings = tuple(sorted(spellings.items()))
        merges = [f"{rare!r} as {usual!r}" for rare, usual in respellings]
        more = ", ..." if len(merges) > 5 else ""
        remark = f"spellings of {name} were merged, reading {', '.join(merges[:5])}{more}."
        table.notes.warn(remark, attribute=name, respellings=respellings)
    doubt_abbreviations(values, table.notes)
    return table.with_column(name, values)


def _with_possible_ages(table: Table, youngest: int, oldest: int) -> Table:
    ages = table.frame["age"]
    if ages.dtype == object and not holds_lists(ages) and pd.to_numeric(ages, errors="coerce").isna().all():
        table.faults.pop("age", None)
        table.notes.add(f"age holds labels such as {examples(ages.dropna().unique())}, and stays text.")
        return table
    if "age" in table.faults:
        return table
    is_impossible = ages.notna() & ~ages.between(youngest, oldest)
    if (row := first(is_impossible.to_numpy())) is None:
        return table
    # A few sentinels, such as 0 and -1, may be most of a column; many different values may not.
    if is_impossible.sum() > ages.count() / 2 and ages[is_impossible].nunique() > 5:
        table.faults["age"] = (
            f"{table.where(row)}: most ages, such as {ages.iloc[row]:g}, are not between {youngest} and "
            f"{oldest}. Give age in years, or call the column something else."
        )
        return table
    shown = examples(f"{age:g}" for age in ages[is_impossible].unique())
    remark = f"ages outside {youngest} to {oldest} ({shown}), read as missing: {is_impossible.sum():,}."
    table.notes.counts["impossible_ages"] = int(is_impossible.sum())
    table.notes.warn(remark, attribute="age")
    return table.with_column("age", ages.mask(is_impossible))


def _without_repeats(table: Table) -> Table:
    """Each user's first row. A column in which two rows disagree about a user is faulty."""
    is_repeat = table.frame["user_id"].duplicated()
    if not is_repeat.any():
        return table
    frame = hashable(table.frame)
    for name in frame.columns.drop("user_id").difference(list(table.faults), sort=False):
        if (row := first((is_repeat & ~frame.duplicated(["user_id", name])).to_numpy())) is not None:
            user = frame["user_id"].iloc[row]
            earlier = int(np.argmax(frame["user_id"] == user))
            table.faults[name] = (
                f"{table.where(row)}: user {user!r} is also at {table.where(earlier)}, with another "
                f"{name}. Keep one row a user."
            )
    table.notes.count("repeated_users", is_repeat.sum(), "rows left out because they repeat a user")
    return table.only(~is_repeat.to_numpy())


def rare_values(users: pd.DataFrame) -> Iterator[object]:
    """The words in the users' attributes that so few of them have that they may point at one person."""
    for name, column in users.items():
        if name != "user_id" and not (pd.api.types.is_numeric_dtype(column) or holds_lists(column)):
            counts = hashable(column.to_frame())[name].value_counts()
            yield from counts.index[counts < FEWEST_NAMED]
