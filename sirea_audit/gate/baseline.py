"""Baselines: small JSON files of aggregates, made to be committed and reviewed."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from sirea_audit.errors import InputError
from sirea_audit.estimate import Estimate, difference
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import (
    PathLike,
    explained_write,
    read_versioned_json,
    to_jsonable,
    write_atomically,
)

FORMAT = 1
_REMEDY = "Restore it from version control, or write one with --sirea-save-baseline (--save-baseline)."


@dataclass(frozen=True)
class Entry:
    """One model's figure on one audit: `mean_sts`, which is better high, or `gap`, which is better low.

    Neither depends on the other models in the run. `evidence` is a hash of the per-user results.
    """

    measure: str
    dataset: str
    audit: str
    model: str
    settings: Mapping[str, Any]
    value: Estimate
    users: int
    evidence: str

    @property
    def key(self) -> tuple[str, ...]:
        return (
            self.measure,
            self.dataset,
            self.audit,
            self.model,
            json.dumps(to_jsonable(self.settings), sort_keys=True),
        )

    def to_dict(self) -> dict[str, Any]:
        value = {key: number and round(number, 8) for key, number in self.value.to_dict().items()}
        return dict(to_jsonable(asdict(self) | {"value": value}))

    @classmethod
    def from_dict(cls, stored: Any) -> "Entry":
        entry = cls(**{**stored, "value": Estimate(**stored["value"]), "settings": dict(stored["settings"])})
        value = entry.value
        ends = (
            [value.estimate]
            if value.lower is value.upper is None
            else [value.lower, value.estimate, value.upper]
        )
        numbers = [end for end in ends if type(end) in (int, float) and end is not None and 0 <= end <= 1]
        if len(numbers) < len(ends) or numbers != sorted(numbers):
            raise ValueError(f"{stored['value']} is not an estimate inside its interval, from 0 to 1")
        if type(entry.users) is not int or not all(isinstance(part, str) for part in entry.key):
            raise ValueError("a name is not text, or the number of users is not a whole number")
        return entry

    def worsening(self, earlier: "Entry") -> Estimate:
        """How much worse this is than the earlier figure, taking the two samples as independent."""
        if self.evidence == earlier.evidence and abs(self.value.estimate - earlier.value.estimate) < 1e-7:
            return Estimate(0.0, 0.0, 0.0)
        if self.measure == "mean_sts":
            return difference(earlier.value, self.value)
        return difference(self.value, earlier.value)


@dataclass(frozen=True)
class Baseline:
    path: Path
    entries: tuple[Entry, ...]

    @classmethod
    def load(cls, path: PathLike) -> "Baseline":
        stored = read_versioned_json(path, what="baseline", newest=FORMAT, remedy=_REMEDY)
        if stored.get("kind") != "baseline":
            raise InputError(f"{path}: this is another kind of file, not a baseline. {_REMEDY}")
        try:
            entries = tuple(Entry.from_dict(entry) for entry in stored["entries"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the baseline is damaged: {error!r}. {_REMEDY}") from error
        if len({entry.key for entry in entries}) < len(entries):
            raise InputError(f"{path}: the baseline holds one audit twice, as after a bad merge. {_REMEDY}")
        return cls(Path(path), entries)

    def find(self, like: Entry) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == like.key), None)

    def require(self, like: Entry) -> Entry:
        if (found := self.find(like)) is not None:
            return found
        wanted = f"{like.model!r} on {like.dataset} ({like.audit})"
        for entry in self.entries:
            if entry.key[:-1] == like.key[:-1]:
                now, then = to_jsonable(like.settings), entry.settings
                changes = [
                    f"{key} was {then.get(key)!r} and is {now.get(key)!r}"
                    for key in sorted({*now, *then})
                    if now.get(key) != then.get(key)
                ]
                raise InputError(
                    f"{self.path}: the baseline of {wanted} was made with other settings: "
                    f"{'; '.join(changes)}. Use the same settings, or save a new baseline."
                )
        held = "; ".join(f"{e.model!r} on {e.dataset} ({e.audit})" for e in self.entries[:6]) or "nothing"
        raise InputError(
            f"{self.path}: the baseline has no entry for {wanted}. It holds: {held}. Name the stored model "
            "with against= (--against), or add this one with --sirea-save-baseline (--save-baseline)."
        )


def load_reference(model: str, against: str | None, baseline: PathLike | None) -> Baseline | None:
    """The baseline that a regression check compares with, or `None` if that is another model in the run."""
    if baseline is None and against in (None, model):
        raise InputError(
            f"there is nothing to compare {model!r} with. Name another model with against=, or a file with "
            "baseline= (sirea.baseline is the one given by --sirea-baseline)."
        )
    return None if baseline is None else Baseline.load(baseline)


def save_entries(path: PathLike, entries: Iterable[Entry]) -> None:
    """Add or replace these entries. All others stay, so a partial run prunes nothing."""
    path, new = Path(path), dict[tuple[str, ...], Entry]()
    for entry in entries:
        if new.setdefault(entry.key, entry).evidence != entry.evidence:
            raise InputError(
                f"{path}: not written, because two different results are both called {entry.model!r} on "
                f"{entry.dataset} ({entry.audit}). Give the models, or the data sets, different names."
            )
    if not new:
        raise InputError(f"{path}: not written, because this run measured nothing that a baseline holds.")
    lock = Path(tempfile.gettempdir()) / f"sirea-audit-{content_key(path.resolve())}.lock"
    with explained_write(path), FileLock(lock):
        kept = {entry.key: entry for entry in Baseline.load(path).entries} if path.exists() else {}
        merged = [entry.to_dict() for _, entry in sorted((kept | new).items())]
        document = {"format": FORMAT, "kind": "baseline", "entries": merged}
        write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def saved_line(path: object, *, failed: bool) -> str:
    caution = " (this run did not pass, and later runs will be compared with it: review it before committing)"
    return f"baseline written: {path}{caution if failed else ''}"
