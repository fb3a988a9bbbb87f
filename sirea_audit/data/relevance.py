"""What a table of interactions says about relevance, in `liked` and in columns of other names."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sirea_audit.arrays import BoolArray
from sirea_audit.data.reading.cells import as_text
from sirea_audit.data.reading.headers import ID_COLUMNS, LIKE_NAMES, Wanted
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.source import Column, Source, first, is_blank, is_list
from sirea_audit.data.tables import Table
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.relevance import RELEVANT, is_relevant

#: Columns that may give a grade, the likeliest first, and others in which a 0 may mean "not relevant".
_GRADES = ("label", "rel", "grade", "relevancescore", "relevancegrade", "score")
_AMOUNTS = ("weight", "confidence", "reward", "target", "value", "feedback", "purchases", "quantity")
VERDICT_NAMES = (*LIKE_NAMES, *_GRADES)
#: Yes/no columns that tell what users wanted, where others such as `is_mobile` only may.
_FEEDBACK_NAME = re.compile(
    r"(is|has|was|did)?(bought|buy|purchased?|ordered|converted|conversion|watched|completed|finished|played"
    r"|engaged|saved|booked|applied|positive|success|outcome|response|y|thumbs?(up)?)"
)
#: A table may be sorted by such a column, so its first rows need not show a rejection.
_EVENT_NAMES = ("event", "eventtype", "eventname", "action", "type", "interaction", "behavior", "behaviour")
#: Values of a column of events that are not a user's interest.
_REJECTIONS = {
    *("dislike", "disliked", "skip", "skipped", "negative", "irrelevant", "notrelevant", "impression"),
    *("thumbsdown", "notinterested", "noclick", "notclicked", "hide", "dismiss", "dismissed"),
    *("down", "downvote", "downvoted", "neg", "notliked", "ignored", "rejected", "unclicked", "nonclick"),
}


def _may_tell(name: str, values: Column) -> bool:
    """Whether the first rows of a column look like yes and no, a grade or events."""
    if plain_name(name) in _EVENT_NAMES:
        return True
    distinct = as_text(pc.unique(values)[:50])
    distinct = distinct.filter(~is_blank(distinct))
    words, numbers = distinct.to_pylist(), set(numbers_in(distinct))
    if numbers <= {-1, 0, 1} or (len(words) <= 20 and not _REJECTIONS.isdisjoint(map(plain_name, words))):
        return True
    return plain_name(name) in (*VERDICT_NAMES, *_AMOUNTS) and not np.isnan(list(numbers)).all()


def with_telling_columns(wanted: Wanted, source: Source, *, of_any_name: bool) -> Wanted:
    """Also ask for the columns that may say whether a row is relevant. No other column is worth reading."""
    taken = {at for positions in wanted.candidates(source.header).values() for at in positions}
    uses = Counter(plain_name(name) for name in source.header if name)
    barred = {*map(plain_name, [*wanted.mapping, *wanted.names, *ID_COLUMNS])} - {"score"}
    barred |= {plain_name(name) for name, header in wanted.mapping.items() if header is None}
    others = {
        name: at
        for at, name in enumerate(source.header)
        if name and at not in taken and uses[plain_name(name)] == 1 and plain_name(name) not in barred
        if of_any_name or plain_name(name) in VERDICT_NAMES
    }
    head = dict(zip(others, source.head(list(others.values())).columns if others else [], strict=True))
    telling = [name for name, values in head.items() if not is_list(values) and _may_tell(name, values)]
    mapping = {name: header for name, header in wanted.mapping.items() if name not in telling}
    return replace(wanted, optional=(*wanted.optional, *telling), mapping=mapping)


def relevant_only_if(table: Table, mask: BoolArray) -> Table:
    return table.with_column(RELEVANT, mask & table.frame.get(RELEVANT, True))


def with_relevance(
    table: Table, others: dict[str, pd.Series], *, is_test: bool, is_qrels: bool, settled: Collection[str]
) -> Table:
    """The table with what its `others` columns say, in `rating`, in `liked` or in a doubt.

    `settled` are the names, of `rating` and `liked`, that the caller has chosen a column for or left out.
    """
    headers = {plain_name(name): name for name in others}
    for name in (headers[key] for key in _GRADES if key in headers):
        if "rating" not in table.frame and "rating" not in settled:
            table = _with_grades(table, others[name], is_test=is_test, is_qrels=is_qrels)
            if "rating" in table.frame:
                del others[name]
    likes = [headers[key] for key in LIKE_NAMES if headers.get(key) in others]
    likes = [name for name in likes if not np.isnan(numbers_in(others[name])).all()]
    if "liked" in table.frame:
        if "liked" in settled and "rating" in table.frame:
            table = relevant_only_if(table, numbers_in(table.frame["liked"]) > 0)
        elif RELEVANT in likes:  # As in the rows of a Dataset.
            table = relevant_only_if(table, numbers_in(others.pop(RELEVANT)) > 0)
        table = _with_likes(table, table.frame["liked"], warns=is_test and RELEVANT not in table.frame)
    elif likes and "liked" not in settled:
        table.notes.add(f"column {likes[0]!r} was read as liked.")
        table = _with_likes(table, others.pop(likes[0]), warns=is_test)
    if RELEVANT in likes and RELEVANT in others:
        table = relevant_only_if(table, numbers_in(others.pop(RELEVANT)) > 0)
    if is_test:
        for column in others.values():
            _doubt_unused(table, column)
    if others:
        table.notes.add(f"columns not used: {examples(others, 12)}.")
    return table


def _with_grades(table: Table, column: pd.Series, *, is_test: bool, is_qrels: bool) -> Table:
    """Whole grades are the rating, if one of them says "not relevant" or the table is one of queries."""
    name = str(column.name)
    grades = numbers_in(column)
    if np.isnan(grades).any() or (grades.max() <= 1 and plain_name(name) == "label"):
        return table
    if (grades % 1 == 0).all() and (is_qrels or grades.min() <= 0):
        table.notes.warn(f"column {name!r} was read as the grade of relevance.", hits=True)
        return table.with_column("rating", grades)
    if is_test and 0 < grades.min() < grades.max():
        remark = f"every row counts 1. To make {name!r} the gain, give --column rating={name} (columns=)."
        table.notes.warn(remark, hits=True)
    return table


def _with_likes(table: Table, column: pd.Series, *, warns: bool) -> Table:
    """A row that is not liked is not relevant, unless the likes only restate the ratings."""
    name = str(column.name)
    numbers = numbers_in(column)
    if (row := first(~np.isfinite(numbers))) is not None:
        raise InputError(
            f"{table.where(row)}: {name} is {column.iloc[row] or 'blank'!r}. Write true or false, or 1 or "
            f"0, or leave the column out with --column {name}= (columns=)."
        )
    liked = numbers > 0
    table = table.with_column("liked", liked)
    if "rating" not in table.frame or liked.all():
        return table
    rating = table.frame["rating"].to_numpy()
    restates = liked.any() and rating[~liked].max() < rating[liked].min()
    if not restates or plain_name(name) not in ("liked", "like", "isliked", "label"):
        return relevant_only_if(table, liked)
    if not warns or rating[~liked].max() <= 0:
        return table
    remark = (
        f"{name} only says whether the rating is {rating[liked].min():g} or more, so a row that is not "
        "liked is still relevant, to the degree of its rating. To count likes alone, give --column rating= "
        "(columns=)."
    )
    table.notes.warn(remark, hits=True)
    return table


def _rejected(column: pd.Series) -> BoolArray:
    """The rows that a column marks as a no, if it is a column of yes and no, a grade or events."""
    numbers = numbers_in(column)
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        rejections = [word for word in column.dropna().unique() if plain_name(word) in _REJECTIONS]
        return column.isin(rejections).to_numpy()
    if plain_name(str(column.name)) in (*VERDICT_NAMES, *_AMOUNTS):
        return np.asarray(numbers == 0 if (known % 1).any() else numbers <= 0)
    is_yes_or_no = np.isin(known, (-1, 0, 1)).all() and (known == 1).any()
    return np.asarray(is_yes_or_no & ~(numbers > 0))


def _doubt_unused(table: Table, column: pd.Series) -> None:
    name = column.name
    is_rejected = _rejected(column) & is_relevant(table.frame)
    rows = int(is_rejected.sum())
    if rows:
        doubt = Doubt(
            "unused_label",
            f"column {name!r} is not used, and says no in {rows:,} of {len(table.frame):,} rows that count "
            "as relevant. If it tells what users wanted, then items that they did not want are hits.",
            f"Give --column liked={name} (columns=) or delete those rows; if it means something else, leave "
            f"it out with --column {name}=.",
            blocks=True,
        )
        rejected = None
        if not _is_feedback(column):
            pairs = pd.MultiIndex.from_frame(table.frame[["user_id", "item_id"]])
            rejected = pairs[is_rejected & ~pairs.isin(pairs[~is_rejected])]
        table.notes.doubt(doubt, hits=True, rejected=rejected)


def _is_feedback(column: pd.Series) -> bool:
    """Whether its name, or its words such as `skip`, leave little doubt that it is a label."""
    name = plain_name(str(column.name))
    if name in (*VERDICT_NAMES, *_AMOUNTS) or _FEEDBACK_NAME.fullmatch(name):
        return True
    return bool(np.isnan(numbers_in(column)).all())
