"""Reading responses, as a matrix or in the long and nested forms of the IRT libraries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading import guesses
from sirea_audit.data.reading.cells import text_cells
from sirea_audit.data.reading.headers import Wanted, plain_name
from sirea_audit.data.reading.missing import DEFAULT_TOKENS
from sirea_audit.data.reading.source import Column, Notes, Source, first, is_list, is_text
from sirea_audit.data.relevance import numbers_in
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError, examples

IDS = ("id", "user_id", "item_id")

_RESPONDENTS = "model subject respondent person student examinee participant system algorithm recommender"
_INSTANCES = "question task example problem"
_RESPONSES = ("resp", "response", "correct", "iscorrect", "sts", "score", "outcome", "value", "y")


def _called(header: Sequence[str | None], names: Sequence[str]) -> str | None:
    return next((cell for name in names for cell in header if cell and plain_name(cell) == name), None)


def _with_endings(words: str) -> list[str]:
    return [word + ending for word in words.split() for ending in ("", "id", "name")]


def _without_words(wanted: Wanted, head: dict[str, Column], notes: Notes) -> Wanted:
    """Leave out the columns of a matrix in which nothing is like a number, such as remarks."""
    words = []
    for name, values in head.items():
        cells = text_cells(values).dropna() if is_text(values) else pd.Series([])
        cells = cells[~cells.isin(DEFAULT_TOKENS)]
        if len(cells) and name not in wanted.mapping and cells.str.match(r"[^\W\d]").all():
            words += [name] * bool(np.isnan(numbers_in(cells)).all())
    if not 0 < len(words) < len(head):
        return wanted
    notes.warn(f"columns left out, since they hold words and not scores: {examples(sorted(words), 12)}.")
    return replace(wanted, mapping={**wanted.mapping, **dict.fromkeys(words)})


def _by_layout(wanted: Wanted, source: Source, notes: Notes) -> Wanted:
    """What to ask of a table that has a column of respondents. Any other is a matrix."""
    header, given = source.header, wanted.mapping
    named = [at for at, name in enumerate(header) if name]
    head = dict(zip((header[at] or "" for at in named), source.head(named).columns, strict=True))
    ids = {name: header[at[0]] for name, at in wanted.candidates(header).items()}
    respondent = given.get("model", _called(header, _with_endings(_RESPONDENTS)))
    response = given.get("response", _called(header, _RESPONSES))
    question = _called(header, _with_endings(_INSTANCES))
    if respondent is None and response and "id" in ids and (question or "item_id" in ids):
        respondent = ids["id"]  # The Item Response Warehouse's id, item and resp.
    if respondent is None:
        if response and len(named) == 3 and ids.keys() == {"user_id", "item_id"}:
            notes.warn(
                f"was read as one model's responses. If {ids['user_id']} names the respondents, give "
                f"--column model={ids['user_id']} (columns=)."
            )
        return _without_words(wanted, {name: head[name] for name in head.keys() - ids.values()}, notes)
    mapping = {name: cell for name, cell in given.items() if cell != respondent} | {"model": respondent}
    if any(map(is_list, head.values())):
        return replace(wanted, required=("model",), optional=(), rest="text", mapping=mapping)
    instances = {name: cell for name, cell in ids.items() if cell and cell != respondent}
    if question and "item_id" not in instances:
        instances["item_id"] = question
    if respondent in head and "model" not in given:
        numbers = numbers_in(text_cells(head[respondent]))
        keys = pd.DataFrame({cell: text_cells(head[cell]) for cell in instances.values()})
        if not np.any(~(numbers >= 0) & text_cells(head[respondent]).notna() | (numbers > 1)) and not (
            instances and keys.duplicated().any() and not np.any(numbers % 1)
        ):
            return wanted  # A model that is called "model".
    others = [cell for cell in head if cell not in (respondent, *instances.values())]
    if instances and (response := response or (others[0] if len(others) == 1 else None)):
        mapping |= instances | {"response": response}
        return replace(
            wanted, required=("model", "response", *instances), optional=(), rest="ignore", mapping=mapping
        )
    if instances:
        raise InputError(
            f"{notes.name}: has one row a model and instance, and {examples(others) or 'no column'} could "
            "be the response. Say which with --column response=HEADER (columns=)."
        )
    return replace(wanted, required=("model",), optional=(), mapping=mapping)


def _unnested(table: Table) -> Table:
    """One row a response, from one row a respondent with a list or a mapping of them."""
    frame = table.frame
    lists = [name for name in frame.columns if any(isinstance(cell, list) for cell in frame[name])]
    leaves = {plain_name(name.rpartition(".")[2]): name for name in lists}
    keys = ("key", "item", "itemid", "items", "id", "instance", *_with_endings(_INSTANCES))
    key = next((leaves[name] for name in keys if name in leaves), None)
    values = [leaves[name] for name in (*_RESPONSES, "responses", "scores") if name in leaves]
    values = values[:1] or [name for name in lists if name != key]
    if len(values) != 1:
        raise InputError(
            f"{table.name}: the lists in {examples(lists)} could each be the responses. Call one `responses`."
        )
    sizes = frame[[values[0], key or values[0]]].map(lambda cell: len(cell or ())).to_numpy()
    if (row := first(sizes[:, 0] != (sizes[:, 1] if key else sizes.max()))) is not None:
        raise InputError(f"{table.where(row)}: {values[0]} lacks an entry for some instance. Give each one.")
    origin = np.repeat(np.arange(len(frame)), sizes[:, 0])
    instances = frame[key] if key else [range(size) for size in sizes[:, 0]]
    long = {
        "model": frame["model"].to_numpy()[origin],
        "id": [str(one) for cell in instances for one in cell or ()],
        "response": [one for cell in frame[values[0]] for one in cell or ()],
    }
    return replace(
        table, frame=pd.DataFrame(long), lines=None if table.lines is None else table.lines[origin]
    )


def _pivoted(table: Table) -> Table:
    frame, ids = table.frame, [name for name in IDS if name in table.frame]
    scores = numbers_in(frame["response"])
    is_word = (
        np.isnan(scores) & (frame["response"].notna() & ~frame["response"].isin(DEFAULT_TOKENS)).to_numpy()
    )
    if (row := first(is_word | (scores < 0) | (scores > 1))) is not None:
        raise InputError(
            f"{table.where(row)}: the response {frame['response'].iloc[row]!r} is not a number from 0 to 1. "
            "Rescale it, or leave a missing response blank."
        )
    if (row := first(frame.duplicated(["model", *ids]).to_numpy())) is not None:
        raise InputError(
            f"{table.where(row)}: {frame['model'].iloc[row]!r} has answered this instance before. Keep one "
            "row a respondent and instance."
        )
    model, models = pd.factorize(frame["model"])
    instance = frame.groupby(ids, sort=False).ngroup().to_numpy()
    matrix = np.full((instance.max() + 1, len(models)), np.nan)
    matrix[instance, model] = scores
    index = frame[ids].drop_duplicates().set_index(ids).index
    return replace(table, frame=pd.DataFrame(matrix, index, models), lines=None)


def read_matrix(source: TableSource, **options: Unpack[FileOptions]) -> Table:
    """A table whose frame has a row an instance, indexed by any ids, and a column a model."""
    layouts: list[Wanted] = []

    def refine(wanted: Wanted, opened: Source, notes: Notes) -> Wanted:
        layouts.append(_by_layout(wanted, opened, notes))
        return layouts[0]

    table = read_table(
        source,
        what="responses",
        optional=IDS,
        rest="numeric",
        guess=guesses.of_responses,
        refine=refine,
        **options,
    )
    [wanted] = layouts
    if wanted.rest != "numeric":
        table = _pivoted(_unnested(table) if wanted.rest == "text" else table)
    else:
        ids = [name for name in wanted.names if name in table.frame]
        table = replace(table, frame=table.frame.set_index(ids) if ids else table.frame)
        _refuse_outside(table)
        if wanted.required:
            table = replace(table, frame=table.frame.T.rename_axis(index="id", columns=None), lines=None)
    if wanted.required:
        instances, models = table.frame.shape
        remark = f"was read as {models:,} respondents ({wanted.mapping['model']}) by {instances:,} instances."
        if gaps := int(table.frame.isna().to_numpy().sum()):
            remark += f" Responses that are missing: {gaps:,}."
        table = table.noting(Caution(remark))
    return table


def _refuse_outside(table: Table) -> None:
    scores = table.frame
    if (outside := ((scores < 0) | (scores > 1)).to_numpy()).any():
        row, column = divmod(int(outside.argmax()), outside.shape[1])
        raise InputError(
            f"{table.where(row)}, column {scores.columns[column]!r}: {scores.to_numpy()[row, column]:g} is "
            f"outside [0, 1] ({outside.sum():,} such cells). Give scores from 0 to 1; a column that "
            "identifies instances must be called id, user_id or item_id, and one of respondents, model."
        )


def is_long(frame: pd.DataFrame) -> bool:
    """Whether a DataFrame has a row a response or a respondent, and not a row an instance."""
    header = [str(name) for name in frame.columns]
    if len(set(header)) < len(header):
        return False
    respondent = _called(header, _with_endings(_RESPONDENTS))
    if respondent is None or respondent not in frame:
        return bool(_called(header, _RESPONSES) and _called(header, ["id"]) and len(header) > 2) and bool(
            _called(header, ["item", "itemid", *_with_endings(_INSTANCES)])
        )
    # Scores, even with a word among them, are those of a model that is called "model".
    return bool(pd.to_numeric(frame[respondent].dropna(), errors="coerce").between(0, 1).mean() <= 0.5)
