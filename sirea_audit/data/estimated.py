"""An attribute that is not known for every user: the columns of its survey, and of its proxy.

No error here names a user or quotes a person's figure, since errors reach reports and CI logs.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray
from sirea_audit.data.attributes import find_attribute
from sirea_audit.errors import InputError, examples

#: A row's probabilities may miss 1 by this much each, as when they are rounded to whole per cent.
_ROUNDING = 0.0051
_NAMES_A_PROBABILITY = re.compile(r"^(p|pr|pred)[_. ]|(^|[_. ])prob(a|s|ability)?([_. ]|$)", re.IGNORECASE)
#: A column with more fractions than this is no list of groups, whatever its name.
_MOST_FRACTIONS = 50


@dataclass(frozen=True)
class Estimated:
    """An attribute to group by that is known only from a survey, a proxy's probabilities, or both.

    A check can pass only with a random survey. Probabilities make its intervals narrower.

    Args:
        attribute: The users' column with the true value of those who were surveyed, blank for the rest.
        probabilities: For each value, the users' column with its chance, as a fraction or a percentage. A
            list will do where the columns are named after the values.
        random_sample: Declares that the users who have a value were drawn at random, and did not choose to
            give it.
        weight: The column with each surveyed user's inverse chance of being drawn, if the chances differed.

    Examples:
        >>> import pandas as pd
        >>> from sirea_audit import log_audit
        >>> users = pd.DataFrame({"user_id": range(900), "gender": ["F", "M", None] * 300})
        >>> log = pd.DataFrame({"user_id": range(900), "item_id": "job", "clicked": [0, 1] * 450})
        >>> f"{log_audit(log, users, by=Estimated('gender', random_sample=True)).ratio():.1f}"
        '1.0 (0.8 to 1.0)'
    """

    attribute: str
    _: KW_ONLY
    probabilities: Mapping[str, str] | Sequence[str] | None = None
    random_sample: bool = False
    weight: str | None = None

    def __post_init__(self) -> None:
        given = self.probabilities
        if given is not None and (isinstance(given, str) or not isinstance(given, Mapping | Sequence)):
            raise InputError(f"probabilities is {given!r}. Name a column for each value, as in {_EXAMPLE}.")
        if not isinstance(self.random_sample, bool):
            raise InputError(f"random_sample is {self.random_sample!r}. Use True or False.")
        columns = self.columns
        if not all(isinstance(column, str) for column in columns) or len(set(columns)) < len(columns):
            raise InputError(f"{self!r} must name columns, and each only once.")
        if len(self.column_of_value) == 1:
            raise InputError(f"probabilities has only one value. Name a column for each, as in {_EXAMPLE}.")

    @property
    def column_of_value(self) -> dict[str, str]:
        """For each value of the attribute, the column of its probability."""
        given = self.probabilities or {}
        if isinstance(given, Mapping):
            return {str(value): column for value, column in given.items()}
        return {column: column for column in given}

    @property
    def columns(self) -> list[str]:
        """The columns of the users that it reads."""
        weight = [] if self.weight is None else [self.weight]
        return [self.attribute, *self.column_of_value.values(), *weight]


_EXAMPLE = "{'F': 'p_f', 'M': 'p_m'} (--probability F=p_f --probability M=p_m)"

Attributes: TypeAlias = str | Estimated | Sequence[str | Estimated]


def listed(by: Attributes | None) -> list[str | Estimated]:
    if by is None:
        return []
    attributes = [by] if isinstance(by, str | Estimated) else by
    if not (
        isinstance(attributes, list | tuple)
        and attributes
        and all(isinstance(attribute, str | Estimated) for attribute in attributes)
    ):
        raise InputError(f"by is {by!r}. Name the users' attributes, as in by=['gender', 'age_band'].")
    if sum(isinstance(attribute, Estimated) for attribute in attributes) > 1:
        raise InputError("by has several estimated attributes. Audit each by itself, or beside known ones.")
    return list(attributes)


def known_only(by: Attributes | None, who: str) -> list[str]:
    """The attributes, for `who` needs each user's group."""
    attributes = listed(by)
    for attribute in attributes:
        if isinstance(attribute, Estimated):
            raise InputError(
                f"{who} needs each user's group, and {attribute.attribute} is estimated. Do without it, or "
                "use the surveyed users alone, by the plain attribute."
            )
    return list(map(str, attributes))


def read_probabilities(users: pd.DataFrame, columns: Sequence[str]) -> FloatArray:
    """A row a user, which adds up to 1. It is all 0 where the proxy had no answer, as for an unknown name."""
    chances = np.nan_to_num(np.column_stack([_numbers(users, column) for column in columns]))
    totals = chances.sum(axis=1)
    answered = chances.any(axis=1)
    if not answered.any():
        raise InputError(f"no user has a probability in {examples(columns, 12)}. Fill those columns in.")
    whole = 100 if 50 < np.median(totals[answered]) < 150 else 1
    for column, of_value in zip(columns, chances.T, strict=True):
        outside = np.count_nonzero((of_value < 0) | (of_value > whole * (1 + 1e-6)))
        if outside:
            raise InputError(
                f"the users' {column} is outside 0 to {whole} in {outside:,} of {len(totals):,} rows. Give "
                "probabilities, not scores or logits, and leave a cell blank where the proxy has no answer."
            )
    uneven = np.count_nonzero(answered & (np.abs(totals / whole - 1) > _ROUNDING * len(columns)))
    if uneven:
        raise InputError(
            f"the users' {', '.join(columns)} do not add up to {whole} in {uneven:,} of {len(totals):,} "
            "rows. Name a column for every value, all as fractions or all as percentages."
        )
    return np.asarray(chances / np.where(answered, totals, 1)[:, None])


def read_weights(users: pd.DataFrame, column: str, surveyed: BoolArray) -> FloatArray:
    """0 for the users who were not surveyed."""
    weights = _numbers(users, column)
    unusable = np.count_nonzero(surveyed & ~(weights > 0))
    if unusable:
        raise InputError(
            f"the users' {column} is blank, 0 or negative for {unusable:,} of the {surveyed.sum():,} "
            "surveyed users. Give each 1 over their chance of being drawn."
        )
    if np.ptp(weights[surveyed]) > 0 and weights[surveyed].max() <= 1:
        raise InputError(
            f"the users' {column} is never above 1, so it seems to hold the chances of being drawn. Give 1 "
            "over each chance."
        )
    return np.where(surveyed, weights, 0.0)


def _numbers(users: pd.DataFrame, name: str) -> FloatArray:
    """Text such as "45%" and "0,45" is a number too."""
    values = users[find_attribute(users, name)]
    if not pd.api.types.is_numeric_dtype(values):
        values = values.astype("string").str.strip("% \u00a0").str.replace(",", ".")
        values = values.mask(values.fillna("") == "")
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    unreadable = np.count_nonzero(values.notna().to_numpy() & ~np.isfinite(numbers))
    if unreadable:
        raise InputError(
            f"the users' {name} is not a number in {unreadable:,} of {len(numbers):,} rows. Mend or empty "
            "those cells."
        )
    return numbers


def refuse_probabilities(values: pd.Series, column: str) -> None:
    """For a column that is to be grouped by as it stands."""
    distinct = pd.Series(values.dropna().unique()).astype(str)
    numbers = pd.to_numeric(distinct.str.rstrip("% "), errors="coerce")
    if len(numbers) < 2 or not numbers.between(0, 100).all():
        return
    are_fractions = numbers.max() <= 1 and (numbers % 1 > 0).any()
    are_many = len(numbers) > _MOST_FRACTIONS
    is_named = _NAMES_A_PROBABILITY.search(column) is not None
    are_percentages = are_many and (is_named or distinct.str.endswith("%").all() or (numbers % 1 > 0).any())
    if are_percentages or (are_fractions and is_named):
        raise InputError(
            f"the users' {column} seems to hold probabilities, not groups. Group by the attribute that they "
            f"are of: by=Estimated('gender', probabilities=...), with {_EXAMPLE}. If it is an amount, cut it "
            "into bands."
        )
