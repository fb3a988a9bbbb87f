"""Reading responses, as a matrix or in the long and nested forms of the IRT libraries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from sirea_audit.data.frames import holds_lists
from sirea_audit.data.notes import Notes
from sirea_audit.data.reading.cells import text_cells
from sirea_audit.data.reading.headers import Wanted
from sirea_audit.data.reading.missing import DEFAULT_TOKENS
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.reading.nesting import leaf
from sirea_audit.data.reading.numbers import numbers_in
from sirea_audit.data.reading.source import Column, Source, first, is_list, is_text
from sirea_audit.data.tables import FileOptions, Table, TableSource, read_table
from sirea_audit.errors import InputError, examples


def _with_endings(words: str) -> list[str]:
    return [word + ending for word in words.split() for ending in ("", "id", "name")]


IDS = ("id", "user_id", "item_id")
_RESPONDENTS = _with_endings(
    "model subject respondent person student examinee participant system algorithm recommender"
)
_INSTANCES = _with_endings("question task example problem")
_RESPONSES = ("resp", "response", "correct", "iscorrect", "sts", "score", "outcome", "value", "y")


def read_matrix(source: TableSource, **options: Unpack[FileOptions]) -> Table:
    """A table whose frame has a row an instance, indexed by any ids, and a column a model."""
    layouts: list[Wanted] = []

    def refine(wanted: Wanted, opened: Source, notes: Notes) -> Wanted:
        layouts.append(by_layout(wanted, opened, notes))
        return layouts[0]

    table = read_table(source, what="responses", optional=IDS, rest="numeric", refine=refine, **options)
    [wanted] = layouts
    if wanted.rest == "numeric":
        ids = [name for name in wanted.names if name in table.frame]
        table = replace(table, frame=table.frame.set_index(ids) if ids else table.frame)
        _refuse_outside(table)
        if "model" not in wanted.required:
            return table
        matrix = table.frame.T.rename_axis(index="id", columns=None)
    else:
        matrix = _pivoted(table if "response" in wanted.required else _unnested(table))
    instances, models = matrix.shape
    remark = f"was read as {models:,} respondents ({wanted.mapping['model']}) by {instances:,} instances."
    if gaps := int(matrix.isna().to_numpy().sum()):
        remark += f" Responses that are missing: {gaps:,}."
    table.notes.warn(remark)
    return replace(table, frame=matrix, lines=None)


def is_long(frame: pd.DataFrame) -> bool:
    """Whether a DataFrame has a row a response or a respondent, and not a row an instance."""
    header = [str(name) for name in frame.columns]
    if len(set(header)) < len(header):
        return False
    respondent = _called(header, _RESPONDENTS)
    if respondent is None or respondent not in frame:
        return _warehouse_respondent(header) is not None
    return not _are_scores(frame[respondent])


def _called(header: Iterable[str], names: Sequence[str]) -> str | None:
    """The column that has the first of these names."""
    by_name = {plain_name(cell): cell for cell in header}
    return next((by_name[name] for name in names if name in by_name), None)


def _warehouse_respondent(header: Sequence[str]) -> str | None:
    """The Item Response Warehouse has `id`, `item` and `resp`, and its `id` is the respondent."""
    is_warehouse = _called(header, _RESPONSES) and _called(header, ["item", "itemid", *_INSTANCES])
    return _called(header, ["id"]) if is_warehouse else None


def _are_scores(column: pd.Series) -> bool:
    """Scores, even with a word among them, are those of a model that is called "model"."""
    numbers = numbers_in(column.dropna())
    return bool(2 * np.sum((numbers >= 0) & (numbers <= 1)) > len(numbers))


def by_layout(wanted: Wanted, source: Source, notes: Notes) -> Wanted:
    """What to ask of a table that has a column of respondents. Any other is a matrix."""
    positions = {name: at for at, name in enumerate(source.header) if name}
    head = dict(zip(positions, source.head(list(positions.values())).columns, strict=True))
    ids = {name: source.header[at[0]] for name, at in wanted.candidates(source.header).items()}
    respondent = wanted.mapping.get("model", _called(head, _RESPONDENTS)) or _warehouse_respondent(list(head))
    response = wanted.mapping.get("response", _called(head, _RESPONSES))
    if respondent is None:
        if response and len(head) == 3 and ids.keys() == {"user_id", "item_id"}:
            notes.warn(
                f"was read as one model's responses. If {ids['user_id']} names the respondents, give "
                f"--column model={ids['user_id']} (columns=)."
            )
        return _without_words(wanted, {name: head[name] for name in head.keys() - ids.values()}, notes)
    mapping = {name: cell for name, cell in wanted.mapping.items() if cell != respondent}
    by_respondent = replace(wanted, required=("model",), optional=(), mapping=mapping | {"model": respondent})
    if any(map(is_list, head.values())):
        return replace(by_respondent, rest="text")

    instances = {name: cell for name, cell in ids.items() if cell and cell != respondent}
    if question := _called(head, _INSTANCES):
        instances.setdefault("item_id", question)
    if "model" not in wanted.mapping and _are_scores(names := text_cells(head[respondent])):
        # Two respondents may be called 0 and 1, and then each instance occurs twice.
        keys = pd.DataFrame({cell: text_cells(head[cell]) for cell in instances.values()})
        if not keys.duplicated().any() or np.any(numbers_in(names) % 1):
            return wanted
    if not instances:
        return by_respondent
    others = [cell for cell in head if cell not in (respondent, *instances.values())]
    if response is None and len(others) != 1:
        raise InputError(
            f"{notes.name}: has one row a model and instance, and {examples(others) or 'no column'} could "
            "be the response. Say which with --column response=HEADER (columns=)."
        )
    mapping = {**by_respondent.mapping, **instances, "response": response or others[0]}
    return replace(by_respondent, required=("model", "response", *instances), rest="ignore", mapping=mapping)


def _without_words(wanted: Wanted, head: dict[str, Column], notes: Notes) -> Wanted:
    """Leave out the columns of a matrix in which nothing is like a number, such as remarks."""
    words = sorted(name for name, values in head.items() if name not in wanted.mapping and _are_words(values))
    if not 0 < len(words) < len(head):
        return wanted
    notes.warn(f"columns left out, since they hold words and not scores: {examples(words, 12)}.")
    return replace(wanted, mapping={**wanted.mapping, **dict.fromkeys(words)})


def _are_words(values: Column) -> bool:
    if not is_text(values):
        return False
    cells = text_cells(values).dropna()
    cells = cells[~cells.isin(DEFAULT_TOKENS)]
    return bool(len(cells) and cells.str.match(r"[^\W\d]").all() and np.isnan(numbers_in(cells)).all())


def _unnested(table: Table) -> Table:
    """One row a response, from one row a respondent with a list or a mapping of them."""
    frame = table.frame
    lists = {leaf(name): name for name in frame.columns if holds_lists(frame[name])}
    key = _called(lists, ["key", "item", "itemid", "items", "id", "instance", *_INSTANCES])
    others = [name for name in lists if name != key]
    response = _called(lists, [*_RESPONSES, "responses", "scores"])
    if response is None and len(others) != 1:
        raise InputError(
            f"{table.name}: the lists in {examples(lists)} could each be the responses. Call one `responses`."
        )
    responses = frame[lists[response or others[0]]]
    sizes = responses.str.len().fillna(0).to_numpy(dtype=int)
    ids = frame[lists[key]] if key else pd.Series([range(sizes.max())] * len(frame))
    if (row := first(sizes != ids.str.len().fillna(0).to_numpy())) is not None:
        raise InputError(f"{table.where(row)}: {responses.name} lacks an entry for some instance. Add it.")
    nested = pd.DataFrame({"model": frame["model"], "id": ids, "response": responses})
    long = nested[sizes > 0].explode(["id", "response"]).astype({"id": str})
    lines = None if table.lines is None else table.lines[long.index]
    return replace(table, frame=long.reset_index(drop=True), lines=lines)


def _pivoted(table: Table) -> pd.DataFrame:
    frame = table.frame
    ids = [name for name in IDS if name in frame]
    scores = numbers_in(frame["response"])
    is_given = (frame["response"].notna() & ~frame["response"].isin(DEFAULT_TOKENS)).to_numpy()
    if (row := first(is_given & ~((scores >= 0) & (scores <= 1)))) is not None:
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
    return pd.DataFrame(matrix, frame[ids].drop_duplicates().set_index(ids).index, models)


def _refuse_outside(table: Table) -> None:
    scores = table.frame.to_numpy()
    if len(outside := np.argwhere((scores < 0) | (scores > 1))):
        row, column = outside[0]
        raise outside_range(table.where(row), table.frame.columns[column], scores[row, column], len(outside))


def outside_range(place: str, model: str, score: float, cells: int | None = None) -> InputError:
    count = "" if cells is None else f" ({cells:,} such cells)"
    return InputError(
        f"{place}, column {model!r}: {score:g} is outside [0, 1]{count}. Give scores from 0 to 1; a column "
        "that identifies instances must be called id, user_id or item_id, and one of respondents, model."
    )
