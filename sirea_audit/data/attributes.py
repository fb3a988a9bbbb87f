"""Users' attributes: one row a user, one spelling a group, and no impossible age."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.arrays import BoolArray
from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading import guesses
from sirea_audit.data.reading.headers import ANY_OTHER, plain_name
from sirea_audit.data.reading.source import first
from sirea_audit.data.spellings import abbreviations, other_spellings
from sirea_audit.data.tables import FileOptions, Table, TableSource, hashable, holds_lists, read_table
from sirea_audit.errors import InputError, examples

POSSIBLE_AGES = (1, 120)

_FAULTS = "sirea_faults"
_BAND_STARTS = (1, 18, 25, 35, 45, 50, 56)
_BAND_LABELS = ("1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+")


@dataclass(frozen=True, eq=False)
class UserTable(Table):
    """Users as cleaned, and how many rows each step touched."""

    counts: dict[str, int] = field(default_factory=dict)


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
    alike = [name] if name in columns else [one for one in columns if plain_name(one) == plain_name(name)]
    _refuse_faulty(users, alike[0] if len(alike) == 1 else name)
    if len(alike) != 1:
        hint = " If the file has no header, name its columns with --names (names=)."
        hint *= any(one.startswith("column_") for one in columns)
        raise InputError(
            f"the users have no attribute {name!r}; they have {examples(columns, 12) or 'none'}. "
            f"Use one of those, or add the column.{hint}"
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


def read_users(source: TableSource, *, defer: bool = False, **options: Unpack[FileOptions]) -> UserTable:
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
        guess=guesses.of_users,
        spare=[ANY_OTHER],
        **options,
    )
    ages = table.frame.get("age")
    if ages is not None and ages.dtype == object and not holds_lists(ages):
        are_labels = pd.to_numeric(ages, errors="coerce").isna().all()
        table = replace(table, faults={k: v for k, v in table.faults.items() if k != "age" or not are_labels})
    return clean_users(table, defer=defer)


def clean_users(
    table: Table, *, possible_ages: tuple[int, int] = POSSIBLE_AGES, defer: bool = False
) -> UserTable:
    if "item_id" in table.frame:
        raise InputError(f"{table.name}: has an item_id column, so it is not the users. Give one row a user.")
    frame, faults, counts = table.frame.copy(), dict(table.faults), {}
    for column in frame.columns.drop("user_id"):
        if frame[column].dtype != object or holds_lists(frame[column]):
            continue
        if spellings := other_spellings(frame[column]):
            changed = frame[column].isin(spellings)
            frame.loc[changed, column] = frame.loc[changed, column].map(spellings)
            counts[f"respelled_{column}"] = int(changed.sum())
            merges = [f"{rare!r} as {usual!r}" for rare, usual in sorted(spellings.items())]
            more = ", ..." if len(merges) > 5 else ""
            remark = f"spellings of {column} were merged, reading {', '.join(merges[:5])}{more}."
            table = table.noting(Caution(remark, attribute=column))
        if doubt := abbreviations(frame[column]):
            table = table.noting(doubt)

    if "age" not in frame or "age" in faults:
        pass
    elif frame["age"].dtype == object:
        table = table.noting(
            f"age holds labels such as {examples(frame['age'].dropna().unique())}, and stays text."
        )
    elif fault := _not_years(table, possible_ages):
        faults["age"] = fault
    elif (impossible := frame["age"].notna() & ~frame["age"].between(*possible_ages)).any():
        counts["impossible_ages"] = int(impossible.sum())
        seen = examples(f"{age:g}" for age in frame.loc[impossible, "age"].unique())
        remark = (
            f"ages outside {possible_ages[0]} to {possible_ages[1]} ({seen}), read as missing: "
            f"{impossible.sum():,}."
        )
        table = table.noting(Caution(remark, attribute="age"))
        frame["age"] = frame["age"].mask(impossible)

    again = frame["user_id"].duplicated().to_numpy()
    if again.any():
        faults = _contradictions(table, frame, again) | faults
        counts["repeated_users"] = int(again.sum())
        table = table.noting(f"rows left out because they repeat a user: {again.sum():,}.")
    if faults and not (defer and set(frame.columns.drop("user_id")) - faults.keys()):
        raise InputError(next(iter(faults.values())))
    for column, fault in faults.items():
        table = table.noting(f"no audit can use {column}. {fault.removeprefix(table.name).lstrip(',: ')}")
    table = replace(table, frame=frame, faults=faults).only(~again)
    return UserTable(**vars(table), counts=counts)


def with_faults(users: pd.DataFrame, faults: Mapping[str, str]) -> pd.DataFrame:
    """The users, which remember for `find_attribute` what is wrong with their columns."""
    if faults:
        kinds = users.dtypes.astype(str)
        users.attrs[_FAULTS] = {column: (fault, kinds.get(column)) for column, fault in faults.items()}
    return users


def _not_years(table: Table, possible: tuple[int, int]) -> str | None:
    ages = table.frame["age"]
    impossible = ages.notna() & ~ages.between(*possible)
    # A few sentinels, such as 0 and -1, may be most of a column; many different values may not.
    if impossible.sum() <= ages.count() / 2 or ages[impossible].nunique() <= 5:
        return None
    row = int(impossible.to_numpy().argmax())
    return (
        f"{table.where(row)}: most ages, such as {ages.iloc[row]:g}, are not between {possible[0]} and "
        f"{possible[1]}. Give age in years, or call the column something else."
    )


def _contradictions(table: Table, frame: pd.DataFrame, again: BoolArray) -> dict[str, str]:
    """For each column in which two rows disagree about a user, where they first do."""
    faults, frame = {}, hashable(frame)
    for column in frame.columns.drop("user_id"):
        if (row := first(again & ~frame.duplicated(["user_id", column]).to_numpy())) is not None:
            user = frame["user_id"].iloc[row]
            earlier = int((frame["user_id"] == user).to_numpy().argmax())
            faults[column] = (
                f"{table.where(row)}: user {user!r} is also at {table.where(earlier)}, with another "
                f"{column}. Keep one row a user."
            )
    return faults
