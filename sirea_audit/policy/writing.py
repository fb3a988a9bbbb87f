"""The text of a suggested policy: the one that it was made from, with its comments, and the new rules."""

import os
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from sirea_audit.policy.file import parse_document
from sirea_audit.policy.suggest import Finding
from sirea_audit.runtime.text import without_controls

_WIDTH = 110
_HEADER = re.compile(r"""\s*\[\[?\s*["']?(?P<table>\w+)["']?\s*(?P<inner>\.[^\]]*)?\]\]?\s*(#|$)""")


def suggested_text(
    source: Path, text: str, out: Path, basis: str, findings: Sequence[Finding], *, adds_candidate: bool
) -> str:
    """`text` is that of `source`. An added candidate is a placeholder, so nothing passes until it does."""
    document = tomlkit.parse(text)
    if source.parent != out.parent:
        _move_paths(document, parse_document(text, source.parent), out.parent)
    if adds_candidate:
        placeholder = _inline("next_release:model").comment("Name its saved lists or its module here.")
        document["models"]["candidate"] = placeholder
    unfit = {
        finding.rule.number: finding
        for finding in findings
        if finding.table is None and finding.status != "kept" and finding.rule.path == source
    }
    blocks = [_commented_out(tomlkit.dumps(document), unfit).strip()]
    blocks.append(_comment([f"{basis} Suggest again when the test data change."]))
    for finding in findings:
        if finding.table is None:
            if finding.status == "unfair" and finding.rule.path != source:
                blocks.append(_why(finding))
        elif finding.status == "written":
            blocks.append(f"{_comment(finding.notes)}\n{_rule(finding.table)}")
        elif finding.status == "unfair":
            blocks.append(f"{_why(finding)}\n{textwrap.indent(_rule(finding.table), '# ')}")
        else:
            blocks.append(_why(finding))
    return "\n\n".join(blocks) + "\n"


def _commented_out(text: str, unfit: Mapping[int, Finding]) -> str:
    """The rules with these numbers become comments in place, so the comments around them stay true."""
    lines = []
    number, in_rule = 0, False
    for line in text.splitlines():
        header = _HEADER.match(line)
        if header:
            in_rule = header["table"] == "rule"
        if header and in_rule and not header["inner"]:
            number += 1
            if number in unfit:
                lines.append(_why(unfit[number]))
        is_comment = line.lstrip()[:1] in ("", "#")
        lines.append(f"# {line}" if in_rule and number in unfit and not is_comment else line)
    return "\n".join(lines)


def _why(finding: Finding) -> str:
    heading = "THE LIVE MODEL IS UNFAIR" if finding.status == "unfair" else "Left out"
    return _comment([" ".join([f"{heading}: {finding.title}.", *finding.notes])])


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
