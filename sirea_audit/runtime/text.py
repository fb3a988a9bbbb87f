"""Keeping users' text harmless where it is shown."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import SupportsFloat, TextIO

#: Terminal controls, and the characters that reorder text or break a line unseen.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
#: What GitHub Actions and Azure Pipelines take for a command in a log.
_LOG_COMMAND = re.compile(r"(?m)^([^\S\n]*):(?=:\w)|()#(?=#(?:vso)?\[)")
PSEUDONYM = re.compile(r"\bu-[0-9a-f]{8}\b")


def _spelled(character: str) -> str:
    return f"\\x{ord(character):02x}" if ord(character) < 256 else f"\\u{ord(character):04x}"


def without_controls(text: object) -> str:
    return _CONTROL.sub(lambda match: _spelled(match[0]), str(text))


def printable(text: object) -> str:
    """The text, with whatever a terminal or a CI log would act on spelled out."""
    lines = without_controls(text).split("\n")
    # Few lines can hold a command, and the search is slow on a whole page.
    return "\n".join(
        _LOG_COMMAND.sub(_disarmed, line) if "::" in line or "##" in line else line for line in lines
    )


def _disarmed(command: re.Match[str]) -> str:
    return command[0][:-1] + _spelled(command[0][-1])


def encodable(text: str, stream: TextIO | None) -> str:
    """The text, with the characters that the stream cannot write spelled out."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def slug(*parts: object) -> str:
    """A name fit for an HTML anchor or a file. A hash keeps apart names that differ only in symbols."""
    text = "-".join(str(part) for part in parts)
    simple = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80]
    return simple if simple == text else f"{simple}-{hashlib.sha256(text.encode()).hexdigest()[:4]}"


def pseudonym(user_id: object, key: bytes) -> str:
    """A stable stand-in for an id. The key comes from the data, and is in no report."""
    return "u-" + hashlib.blake2s(str(user_id).encode(), key=key[:32], digest_size=4).hexdigest()


def exact_number(value: SupportsFloat) -> str:
    """The shortest text that no other number has: 1000001.0 is "1000001", where `:g` gives "1e+06"."""
    # By way of its own text, a single-precision 0.1 stays 0.1.
    return repr(float(str(value))).removesuffix(".0")


def spelled_counts(counts: Mapping[str, int]) -> str:
    """The counts that are not 0, as in "2 users missing attribute, 6 test rows missing attribute"."""
    return ", ".join(f"{count:,} {why.replace('_', ' ')}" for why, count in counts.items() if count)


def first_and_count(names: Sequence[str], most: int = 1) -> str:
    """The first names and how many follow, as in "a, b and 12 more"."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def short_path(path: Path) -> str:
    """The path as short as it can be written from the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
