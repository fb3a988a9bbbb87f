"""Keeping users' text harmless where it is shown."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """The text with terminal control characters spelled out."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match.group()):02x}", str(text))


def slug(*parts: object) -> str:
    """A name fit for an HTML anchor or a file. A hash keeps apart names that differ only in symbols."""
    text = "-".join(str(part) for part in parts)
    simple = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80]
    return simple if simple == text else f"{simple}-{hashlib.sha256(text.encode()).hexdigest()[:4]}"


def pseudonym(user_id: object, key: bytes) -> str:
    """A stable stand-in for an id. The key comes from the data, and is in no report."""
    return "u-" + hashlib.blake2s(str(user_id).encode(), key=key[:32], digest_size=4).hexdigest()


def spelled_counts(counts: Mapping[str, int]) -> str:
    """The counts that are not 0, as in "2 users missing attribute, 6 test rows missing attribute"."""
    return ", ".join(f"{count:,} {why.replace('_', ' ')}" for why, count in counts.items() if count)


def short_path(path: Path) -> str:
    """The path as short as it can be written from the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
