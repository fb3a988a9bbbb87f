"""Lists that were written as text: `112 128`, `a|b`, `['a', 'b']`, `[(112, 0.9)]`, `112:0.9,128:0.8`."""

import ast
import json
import re
from typing import Any

import pyarrow.compute as pc

from sirea_audit.data.reading.nesting import ID, VALUE, from_python, lengths_of, lists_of
from sirea_audit.data.reading.source import (
    HEAD_ROWS,
    Column,
    Where,
    contains,
    first,
    matches,
    trimmed,
    unchunked,
)
from sirea_audit.errors import InputError

#: Stands for a separator where cells are written as Python, NumPy or JSON writes a list.
BRACKETS = "[]"

_CODE = r"[\w.\-]*\d[\w.\-]*(:-?(\d*\.\d+([eE][-+]?\d+)?|\d[eE]-\d+))?"
_SCORED = r"^(?P<id>.+):(?P<value>-?\d*\.?\d+(?:[eE][-+]?\d+)?)$"
_QUOTED_OR_NESTED = r"(?s)^.+[\[({'\"]|^\{.*:"
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"")
_SPARK_ROW = re.compile(r"\bRow\(([^()]*)\)")
_SPARK_PAIR = re.compile(r"(?<=.)\{([^{}:]*)\}")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def _all(cells: Column, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def find_separator(cells: Column, *, codes_only: bool) -> str | None:
    """What stands between the items of these cells. With `codes_only`, each item must have a digit."""
    cells = trimmed(cells).drop_null()
    cells = cells.filter(pc.not_equal(cells, ""))
    if _all(cells, r"(?s)^\[.*\]$") or (contains(cells, ",") and _all(cells, r"(?s)^\{.*\}$")):
        return BRACKETS
    separator = next((mark for mark in "|;,\t " if contains(cells, mark)), None)
    if separator is None or not codes_only:
        return separator
    if separator == "," and _all(cells, r"^\d{1,3}(,\d{3})?$"):
        return None  # Numbers with separated thousands.
    between = rf"\s*[{separator}]\s*"
    return separator if _all(cells, f"^{_CODE}({between}{_CODE})*({between})?$") else None


def split_cells(name: str, cells: Column, separator: str, where: Where) -> dict[str, Column]:
    """The cells as lists: one column, or one for each field of their entries."""
    cells = trimmed(unchunked(cells))
    if (row := first(matches(cells, r"\s\.\.\.[,\s\]]"))) is not None:
        raise InputError(f"{where(row)}: the list in {name} is cut short with '...'. Save it whole.")
    between = r"\s+" if separator.isspace() else rf"\s*{re.escape(separator)}\s*"
    if separator == BRACKETS:
        if matches(cells, _QUOTED_OR_NESTED).any():
            literals = [_literal(text, name, where, row) for row, text in enumerate(cells.to_pylist())]
            return from_python(name, literals)
        cells = trimmed(pc.utf8_trim(cells, "[]{}"))
        between = r"[,\s]+"
    lists = pc.split_pattern_regex(pc.if_else(pc.equal(cells, ""), None, cells), between)
    items = pc.list_flatten(lists)
    lengths = lengths_of(lists)
    # With no fraction among them, the numbers after the colons may be parts of ids.
    if not (_all(items, _SCORED) and matches(items[:HEAD_ROWS], r":-?\d*\.\d[^:]*$").any()):
        return {name: lists_of(items, lengths)}
    parts = pc.extract_regex(items, _SCORED)
    return {f"{name}.{part}": lists_of(parts.field(part), lengths) for part in (ID, VALUE)}


def _as_dict(row: re.Match[str]) -> str:
    return "{" + re.sub(r"(^|, )(\w+)=", r"\1'\2': ", row[1]) + "}"


def _literal(text: str | None, name: str, where: Where, row: int) -> Any:
    """A cell as JSON, Python, NumPy, Postgres or Spark writes it."""
    if not text:
        return None
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except (ValueError, RecursionError):
        text = _SPARK_PAIR.sub(r"(\1)", _SPARK_ROW.sub(_as_dict, _NUMPY_SCALAR.sub(r"\1", text)))
    try:
        # Python would join NumPy's texts, which have no commas, and take a Postgres array for a set.
        if re.fullmatch(r"[][ \n]*|\{[, ]*\}", _QUOTED.sub("", text)):
            return [ast.literal_eval(quoted) for quoted in _QUOTED.findall(text)]
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{where(row)}: {text[:60]!r} in {name} is not a list. Write it as JSON, or give what stands "
            "between its items with --item-separator (item_separator=)."
        ) from error
