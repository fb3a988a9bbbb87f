"""The users' attributes, taken from a log that holds them in columns of its own."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import pyarrow as pa

from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.missing import MissingValues, blank_out, given_tokens
from sirea_audit.data.reading.source import is_list
from sirea_audit.data.tables import Columns
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.log.layout import find_column
from sirea_audit.outcomes.log.scan import Log, SignedOut

#: A column that changes for more than this share of the users describes the visit, and not the person.
_MOST_CHANGING = 0.1


def users_in_log(log: Log, head: Columns, by: Sequence[str], missing: MissingValues) -> pd.DataFrame:
    """A row a user. A blank cell takes its value from the user's other rows. A user with two has none."""
    notes = head.notes
    columns = list(dict.fromkeys(_column_of(head, name) for name in by))
    rows = _distinct([table for tables in log.map(partial(_distinct_rows, columns)) for table in tables])
    ids = as_text(rows["user_id"]).to_pandas()
    users = pd.DataFrame(index=pd.Index(ids.unique(), name="user_id").sort_values())
    for column in columns:
        values = blank_out(as_text(rows[column]), column, given_tokens(missing, column), notes).to_pandas()
        known = pd.DataFrame({"user": ids, "value": values, "word": values.str.casefold()}).dropna()
        known = known.drop_duplicates(["user", "word"])
        is_changing = known["user"].duplicated(keep=False)
        changing = known["user"][is_changing].nunique()
        if changing > _MOST_CHANGING * len(users):
            raise InputError(
                f"{head.name}: {changing:,} of the {len(users):,} users have more than one {column}, so it "
                "is not an attribute of the user. Give a table with a row a user with --users (users=)."
            )
        if changing:
            notes.warn(f"users who have more than one {column}, and so are in no group: {changing:,}.")
        users[column] = known[~is_changing].set_index("user")["value"]
    if columns:
        notes.add(f"the users' {' and '.join(columns)} came from the log itself.")
    return users.reset_index()


def _column_of(head: Columns, attribute: str) -> str:
    column = find_column(head.values, attribute)
    if column is None and attribute == "age_band":
        column = find_column(head.values, "age")
    if column is None or column == "user_id" or is_list(head.values[column]):
        raise InputError(
            f"{head.name}: has no attribute {attribute!r}; its columns are {examples(head.values, 12)}. "
            "Group by one of those, or give the users' attributes with --users (users=)."
        )
    return column


def _distinct_rows(columns: Sequence[str], log: Log) -> list[pa.Table]:
    tables: list[pa.Table] = []
    for batch in log.batches(columns, SignedOut()):
        tables.append(
            pa.table(
                {
                    name: as_text(pa.array(batch.values[name], from_pandas=True)).cast(pa.string())
                    for name in ("user_id", *columns)
                }
            )
        )
        # Waiting until the rows have trebled keeps both the time and the memory in proportion.
        if sum(map(len, tables)) > 3 * len(tables[0]):
            tables = [_distinct(tables)]
    return [_distinct(tables)] if tables else []


def _distinct(tables: Sequence[pa.Table]) -> pa.Table:
    if not tables:
        raise InputError("no row of the log has a user. Name the users' column with --column user_id=HEADER.")
    table = pa.concat_tables(tables)
    return table.group_by(table.column_names, use_threads=False).aggregate([]).combine_chunks()
