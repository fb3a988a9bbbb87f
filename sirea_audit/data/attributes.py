"""Users' attributes: one row a user, one spelling a group, and no impossible age."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sirea_audit.data.reading.headers import plain_name
from sirea_audit.data.reading.numbers import NotANumber
from sirea_audit.data.reading.source import first
from sirea_audit.data.tables import FileOptions, ReadOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError, examples

POSSIBLE_AGES = (1, 120)

_BAND_STARTS = (1, 18, 25, 35, 45, 50, 56)
_BAND_LABELS = ("1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+")


@dataclass(frozen=True, eq=False)
class UserTable(Table):
    """Users as cleaned, and how many rows each step touched."""

    counts: dict[str, int] = field(default_factory=dict)


def age_bands(ages: "pd.Series | ArrayLike") -> pd.Series:
    """MovieLens's seven age bands, as an ordered categorical. An age below 1 has no band."""
    years = ages if isinstance(ages, pd.Series) else pd.Series(np.asarray(ages))
    try:
        years = years.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"age holds {examples(years.dropna().unique())}, not years, so it cannot be cut into bands. "
            "Group by 'age' itself."
        ) from error
    return pd.cut(years, [*_BAND_STARTS, np.inf], right=False, labels=_BAND_LABELS).rename("age_band")


def find_attribute(users: pd.DataFrame, name: str) -> str:
    """The column of `users` that is called `name`, or that differs from it only in case and spacing."""
    columns = [str(column) for column in users.columns if column != "user_id"]
    alike = [name] if name in columns else [one for one in columns if plain_name(one) == plain_name(name)]
    if len(alike) != 1:
        raise InputError(
            f"the users have no attribute {name!r}; they have {examples(columns, 12) or 'none'}. "
            "Use one of those, or add the column."
        )
    return alike[0]


def read_users(source: TableSource, **options: Unpack[FileOptions]) -> UserTable:
    """`user_id` and any attributes. `gender` and `age` are found under any spelling of the header."""
    request: ReadOptions = {
        **cast(ReadOptions, options),
        "required": ["user_id"],
        "optional": ["gender", "age"],
        "rest": "infer",
    }
    with_years: ReadOptions = {**request, "numeric": ["age"]}
    try:
        return clean_users(read_table(source, what="users", **with_years))
    except NotANumber:
        table = read_table(source, what="users", **request)
        ages = table.frame.get("age")
        if ages is None or pd.to_numeric(ages, errors="coerce").notna().any():
            raise
        return clean_users(table)


def clean_users(table: Table, *, possible_ages: tuple[int, int] = POSSIBLE_AGES) -> UserTable:
    if "item_id" in table.frame:
        raise InputError(f"{table.name}: has an item_id column, so it is not the users. Give one row a user.")
    frame, remarks, counts = table.frame.copy(), [], {}
    for column in frame.columns.drop("user_id"):
        if frame[column].dtype == object and (spellings := _other_spellings(frame[column])):
            changed = frame[column].isin(spellings)
            frame.loc[changed, column] = frame.loc[changed, column].map(spellings)
            counts[f"respelled_{column}"] = int(changed.sum())
            merges = [f"{rare!r} as {usual!r}" for rare, usual in sorted(spellings.items())]
            more = ", ..." if len(merges) > 5 else ""
            remarks.append(f"spellings of {column} were merged, reading {', '.join(merges[:5])}{more}.")

    if "age" in frame and frame["age"].dtype == object:
        remarks.append(
            f"age holds labels such as {examples(frame['age'].dropna().unique())}, and stays text."
        )
    elif "age" in frame and (impossible := _impossible(table, possible_ages)).any():
        counts["impossible_ages"] = int(impossible.sum())
        seen = examples(f"{age:g}" for age in frame.loc[impossible, "age"].unique())
        remarks.append(
            f"ages outside {possible_ages[0]} to {possible_ages[1]} ({seen}), read as missing: "
            f"{impossible.sum():,}."
        )
        frame["age"] = frame["age"].mask(impossible)

    kept = ~_repeats(table, frame)
    if not kept.all():
        counts["repeated_users"] = int((~kept).sum())
        remarks.append(f"rows left out because they repeat a user exactly: {(~kept).sum():,}.")
    lines = (np.arange(1, len(frame) + 1) if table.lines is None else table.lines)[kept]
    notes = (*table.notes, *(f"{table.name}: {remark}" for remark in remarks))
    return UserTable(frame[kept].reset_index(drop=True), table.name, notes, lines, table.unit, counts)


def _other_spellings(values: pd.Series) -> dict[str, str]:
    """For values that differ only by case or spacing, each rarer spelling and the most common one."""
    uses = Counter(value for value in values.to_numpy() if isinstance(value, str))
    alike = defaultdict(list)
    for value in uses:
        alike[" ".join(value.casefold().replace("’", "'").split())].append(value)
    ranked = (sorted(group, key=lambda one: (-uses[one], one)) for group in alike.values() if len(group) > 1)
    return {rare: usual for usual, *others in ranked for rare in others}


def _impossible(table: Table, possible: tuple[int, int]) -> pd.Series:
    ages = table.frame["age"]
    impossible = ages.notna() & ~ages.between(*possible)
    # A few sentinels, such as 0 and -1, may be most of a column; many different values may not.
    if impossible.sum() > ages.count() / 2 and ages[impossible].nunique() > 5:
        row = int(impossible.to_numpy().argmax())
        raise InputError(
            f"{table.where(row)}: most ages, such as {ages.iloc[row]:g}, are not between {possible[0]} and "
            f"{possible[1]}. Give age in years, or call the column something else."
        )
    return impossible


def _repeats(table: Table, frame: pd.DataFrame) -> np.ndarray:
    """Which rows repeat an earlier one. Two rows that disagree about a user are an error."""
    again = frame["user_id"].duplicated().to_numpy()
    if again.any() and (row := first(again & ~frame.duplicated().to_numpy())) is not None:
        user = frame["user_id"].iloc[row]
        earlier = int((frame["user_id"] == user).to_numpy().argmax())
        differing = frame.columns[frame.iloc[[earlier, row]].nunique(dropna=False) > 1]
        raise InputError(
            f"{table.where(row)}: user {user!r} is also at {table.where(earlier)}, with another "
            f"{' and '.join(differing)}. Keep one row a user."
        )
    return again
