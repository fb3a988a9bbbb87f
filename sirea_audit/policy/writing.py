"""The text of a suggested policy: the one that it was made from, with its comments, and the new rules."""

import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from sirea_audit.policy.file import parse_document
from sirea_audit.policy.suggest import Finding
from sirea_audit.runtime.text import without_controls

_WIDTH = 110


def suggested_text(
    source: Path, text: str, out: Path, basis: str, findings: Sequence[Finding], *, copy_of: str | None
) -> str:
    """`text` is that of `source`. With `copy_of`, that model's entry also stands in for a candidate."""
    document = tomlkit.parse(text)
    if source.parent != out.parent:
        _move_paths(document, parse_document(text, source.parent), out.parent)
    if copy_of is not None:
        entry = document["models"].unwrap()[copy_of]
        document["models"]["candidate"] = _inline(entry).comment("Name the next release here.")
    own_rules = document.unwrap().get("rule", [])
    unfit = [
        one for one in findings if one.table is None and one.status != "kept" and one.rule.path == source
    ]
    for finding in reversed(unfit):
        del document["rule"][finding.rule.number - 1]
    if not document.get("rule"):
        document.pop("rule", None)

    blocks = [
        tomlkit.dumps(document).strip(),
        _comment([f"{basis} Suggest again when the test data change."]),
    ]
    for finding in findings:
        if finding.status == "written":
            blocks.append(f"{_comment(finding.notes)}\n{_rule(finding.table or {})}")
        elif finding in unfit or finding.status == "unfair":
            table = finding.table or (own_rules[finding.rule.number - 1] if finding in unfit else {})
            why = _comment([f"{heading(finding)}: {finding.title}.", *finding.notes])
            blocks.append("\n".join([why, textwrap.indent(_rule(table), "# ")]) if table else why)
    for notes, titles in left_out(findings).items():
        blocks.append(_comment([f"Left out: {'; '.join(titles)}.", f"Why: {' '.join(notes)}"]))
    return "\n\n".join(blocks) + "\n"


def heading(finding: Finding) -> str:
    return "THE LIVE MODEL IS UNFAIR" if finding.status == "unfair" else "Left out"


def left_out(findings: Iterable[Finding]) -> dict[tuple[str, ...], list[str]]:
    """The titles of the new rules that were left out, by the reason."""
    titles: dict[tuple[str, ...], list[str]] = {}
    for finding in findings:
        if finding.status == "left_out" and finding.table is not None:
            titles.setdefault(finding.notes, []).append(finding.title)
    return titles


def _comment(sentences: Iterable[str]) -> str:
    """Labels from the data cannot break out of it, as wrapping turns their line breaks into spaces."""
    return "\n".join(
        textwrap.fill(without_controls(sentence), _WIDTH, initial_indent="# ", subsequent_indent="# ")
        for sentence in sentences
    )


def _rule(table: Mapping[str, Any]) -> str:
    return "[[rule]]\n" + tomlkit.dumps({key: _inline(value) for key, value in table.items()}).strip()


def _inline(value: Any) -> Any:
    """An array keeps its tables on one line."""
    array = tomlkit.array()
    array.append(value)
    return array.item(0)


def _move_paths(written: Any, parsed: Any, folder: Path) -> None:
    """Rewrite each relative path so that it starts from `folder`. `parsed` shows which values are paths."""
    for key in list(written) if isinstance(written, dict) else range(len(written)):
        value = parsed[key]
        if isinstance(written[key], str) and isinstance(value, dict):  # A model, given by its path alone.
            value = value["path"]
        if isinstance(value, Path):
            if not Path(written[key]).expanduser().is_absolute():
                written[key] = Path(os.path.relpath(value, folder)).as_posix()
        elif isinstance(value, dict | list):
            _move_paths(written[key], value, folder)
