"""The history: one line of JSON a run, with its aggregates and no user id."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec
from scipy import special

from sirea_audit.errors import InputError
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.report.run import History, Trend, TrendPoint
from sirea_audit.rules.baseline import Entry
from sirea_audit.runtime.files import locked, to_jsonable
from sirea_audit.verdicts import RunVerdict

FORMAT = 1
MOST_POINTS = 30
#: A figure that does not drift worsens this many times running in one series of 5,040.
STEADY_STEPS = 6


@dataclass(frozen=True)
class HistoryLine:
    format: int
    kind: Literal["history"]
    label: str
    created: str
    verdict: RunVerdict
    entries: tuple[Entry, ...]


def read_history(path: Path) -> tuple[list[HistoryLine], list[str]]:
    """The releases, oldest first, and a message for each line that could not be read."""
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except FileNotFoundError:
        return [], []
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the history: {error.strerror}. Name a file that can be read."
        ) from error
    releases, faults = [], []
    for number, line in enumerate(content.splitlines(), start=1):
        where = f"{path.name}, line {number}"
        try:
            stored = json.loads(line) if line.strip() else None
            if isinstance(stored, dict) and type(stored.get("format")) is int and stored["format"] > FORMAT:
                faults.append(f"{where}: has format {stored['format']}. Upgrade sirea-audit to read it.")
            elif line.strip():
                releases.append(msgspec.convert(stored, HistoryLine))
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            faults.append(
                f"{where}: is damaged ({str(error)[:100]}), and was passed over. Mend or delete it."
            )
    # A first line that a crash cut short still starts like a release.
    if faults and not releases and not content.lstrip().startswith(b'{"format":'):
        raise InputError(
            f"{path}: this is not a sirea-audit history, so nothing was added. Name another file."
        )
    return releases, faults


def _encoded(line: HistoryLine, last_byte: bytes) -> bytes:
    """It starts a line of its own, also after one that a crash cut short."""
    text = json.dumps(to_jsonable(line), separators=(",", ":"), allow_nan=False).encode() + b"\n"
    return text if last_byte in (b"", b"\n") else b"\n" + text


def with_line(path: Path, line: HistoryLine) -> bytes:
    """The file's content with the line added."""
    content = path.read_bytes() if path.exists() else b""
    return content + _encoded(line, content[-1:])


def append_line(path: Path, line: HistoryLine) -> None:
    """In place, which needs the least room on the disk."""
    with locked(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as stream:
            stream.seek(max(stream.tell() - 1, 0))
            stream.write(_encoded(line, stream.read(1)))


def history_of(
    path: Path, releases: Sequence[HistoryLine], faults: Sequence[str], measures: Sequence[MeasureSpec]
) -> History:
    """The trend of each figure of the last release, which has one of the `measures` for each entry."""
    by_key = [(release, {entry.key: entry for entry in release.entries}) for release in releases]
    trends = []
    for entry, measure in zip(releases[-1].entries, measures, strict=True):
        # A label that was run again counts once, as it was last run.
        by_label: dict[str | int, tuple[HistoryLine, Entry]] = {}
        for at, (release, entries) in enumerate(by_key):
            stored = entry.find_in(entries)
            if stored is not None:
                by_label.pop(release.label, None)
                by_label[release.label or at] = release, stored
        points = [
            TrendPoint(release.label or release.created[:16].replace("T", " "), release.created, stored.value)
            for release, stored in by_label.values()
        ]
        drift = next(
            _drifts([stored for _, stored in by_label.values()], points, measure, len(measures)), None
        )
        trends.append(
            Trend(entry.dataset, entry.audit, entry.model, measure, tuple(points[-MOST_POINTS:]), drift)
        )
    return History(path.name, tuple(trends), tuple(faults))


def _drifts(
    entries: Sequence[Entry], points: Sequence[TrendPoint], measure: MeasureSpec, figures: int
) -> Iterator[str]:
    """What comparing each release with the one before cannot see.

    The last release is tested against each earlier one but its neighbour, the best first, with an interval
    widened for their number, for the run's `figures`, and for being asked again in `MOST_POINTS` runs. A
    series of steps that each worsen is a drift too, however small they are.
    """

    def since(at: int) -> str:
        change = (
            f"from {entries[at].value.estimate:.3f} at {points[at].label} to {entries[-1].value.estimate:.3f}"
        )
        return f"The {measure.name} has drifted {change}, over {len(entries) - 1 - at} releases"

    earlier = range(len(entries) - 2)
    comparisons = max(len(earlier), 1) * figures * MOST_POINTS
    stretch = float(special.ndtri(0.025 / comparisons) / special.ndtri(0.025))
    for at in sorted(earlier, key=lambda at: measure.sign * entries[at].value.estimate):
        worse = entries[-1].worsening(entries[at], measure)
        if worse.lower is not None and worse.estimate > stretch * (worse.estimate - worse.lower):
            yield f"{since(at)}: more than sampling explains."
    worsened = [measure.sign * (b.value.estimate - a.value.estimate) > 0 for a, b in pairwise(entries)]
    steps = [*reversed(worsened), False].index(False)
    # Each run on a log may hold the rows of the one before, and such figures often move one way by chance.
    is_log = "outcome" in entries[-1].settings
    if steps >= STEADY_STEPS and not is_log:
        yield f"{since(len(entries) - 1 - steps)}, each worse than the last."
