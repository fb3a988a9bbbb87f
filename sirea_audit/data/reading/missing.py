"""Which cells mean "no value"."""

import re
from collections.abc import Collection, Mapping
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.source import Column, matches
from sirea_audit.errors import examples

#: Tokens for every column, or for some columns by name.
MissingValues: TypeAlias = Collection[str] | Mapping[str, Collection[str]] | None

#: `none` is not here: it is an occupation in MovieLens.
DEFAULT_TOKENS = (
    *("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "Null", "null", "None", "\\N", "?"),
)
#: Text in a DataFrame or in Parquet was put there on purpose, except what `astype(str)` makes of a gap.
TYPED_TOKENS = ("nan", "NaN", "<NA>", "NaT")
#: Attributes of which "None" and "NA" are no values, as they are of a disability and a region.
_EVERYONE_HAS = re.compile(r"gender|sex|(?<![a-z])age(?![a-z])|birth", re.IGNORECASE)


def given_tokens(missing_values: MissingValues, column: str) -> list[str] | None:
    """The caller's tokens for a column, or `None` if the defaults apply."""
    tokens = missing_values.get(column) if isinstance(missing_values, Mapping) else missing_values
    if tokens is None:
        return None
    return [tokens] if isinstance(tokens, str) else [str(token) for token in tokens]


def _are_country_codes(values: Column) -> bool:
    others = values.filter(pc.invert(pc.is_in(values, pa.array(["", *DEFAULT_TOKENS])))).drop_null()
    return len(others) > 0 and bool(matches(others, "^[A-Z]{2}$").all())


def blank_out(
    values: Column, column: str, given: list[str] | None, notes: Notes, *, typed: bool = False
) -> Column:
    """Trimmed text, with blanks and missing tokens as null. `given` tokens replace the default ones."""
    default = TYPED_TOKENS if typed else DEFAULT_TOKENS
    tokens = pa.array(["", *(default if given is None else given)], values.type)
    present = set(pc.unique(values.filter(pc.is_in(values, tokens))).to_pylist())
    if given is None and "NA" in present and _are_country_codes(values):
        present.remove("NA")
        notes.add(
            f"'NA' in {column} was kept as a value, since the others are two-letter codes too; "
            "list it in `missing_values` if it means missing."
        )
    words = sorted(present - {""})
    if words:
        remark = f"{examples(words, 20)} in {column} was read as missing; "
        remark += "--missing (`missing_values`) changes that."
        if given is None and {"None", "NA"} & present:
            notes.warn(remark, attribute=column, may_hide_a_value=not _EVERYONE_HAS.search(column))
        else:
            notes.add(remark)
    if not present:
        return values
    return pc.if_else(pc.is_in(values, pa.array(sorted(present), values.type)), None, values)
