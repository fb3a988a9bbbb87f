"""Baselines: small JSON files of aggregates, made to be committed and reviewed."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from sirea_audit.errors import InputError
from sirea_audit.measures.audit import Description
from sirea_audit.measures.spec import Measure, Measurement
from sirea_audit.runtime.files import (
    PathLike,
    locked,
    parse,
    read_versioned_json,
    to_jsonable,
    write_atomically,
)
from sirea_audit.stats import Estimate, difference

FORMAT = 1
_REMEDY = "Restore it from version control, or write one with --sirea-save-baseline (--save-baseline)."


@dataclass(frozen=True)
class Entry:
    """One model's figure, which does not depend on the run's other models. `evidence` hashes its scores."""

    measure: str
    dataset: str
    audit: str
    model: str
    settings: Mapping[str, Any]
    value: Estimate
    users: int
    evidence: str
    each_user_once: Estimate | None = None
    #: If `audit` names no attribute: what this was measured on, and then what it has replaced.
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        value = self.value
        ends = [end for end in (value.lower, value.estimate, value.upper) if end is not None]
        if len(ends) == 2 or not all(map(math.isfinite, ends)) or ends != sorted(ends):
            raise ValueError(f"{value} is not an estimate inside its interval")

    @classmethod
    def of(cls, audit: Description, found: Measurement) -> Self | None:
        if found.value is None or audit.dataset is None:
            return None
        name = found.audit or f"{audit.scope or audit.anchor}{f' by {found.grouping}' * bool(found.by)}"
        name += f" ({found.variant})" * bool(found.variant)
        value, once = _rounded(found.value), found.each_user_once and _rounded(found.each_user_once)
        settings = to_jsonable({**audit.settings, **found.settings})
        return cls(
            found.measure,
            audit.dataset,
            name,
            found.model,
            settings,
            value,
            found.users,
            found.evidence,
            once,
            (found.source,) if found.source else (),
        )

    @property
    def key(self) -> tuple[str, ...]:
        return (
            self.measure,
            self.dataset,
            self.audit,
            self.model,
            json.dumps(self.settings, sort_keys=True),
        )

    def to_dict(self) -> dict[str, Any]:
        """Without the optional keys that it has no use for."""
        return {key: value for key, value in to_jsonable(self).items() if value not in (None, [])}

    def repeats(self, other: "Entry") -> bool:
        return self.evidence == other.evidence and abs(self.value.estimate - other.value.estimate) < 1e-7

    def worsening(self, earlier: "Entry", measure: Measure) -> Estimate:
        """How much worse this is than the earlier figure, taking the two samples as independent."""
        if self.evidence and self.repeats(earlier):
            return Estimate(0.0, 0.0, 0.0)
        return difference(*(self.value, earlier.value)[:: measure.sign])

    def worsening_by_user(self, earlier: "Entry", measure: Measure) -> Estimate | None:
        if self.each_user_once is None or earlier.each_user_once is None or self.repeats(earlier):
            return None
        return difference(*(self.each_user_once, earlier.each_user_once)[:: measure.sign])


def _rounded(value: Estimate) -> Estimate:
    return Estimate(**{end: at and round(at, 8) for end, at in value.to_dict().items()})


@dataclass(frozen=True)
class Baseline:
    path: Path
    entries: tuple[Entry, ...]

    @classmethod
    def load(cls, path: PathLike) -> "Baseline":
        stored = read_versioned_json(path, what="baseline", newest=FORMAT, remedy=_REMEDY)
        if stored.get("kind") != "baseline":
            raise InputError(f"{path}: this is another kind of file, not a baseline. {_REMEDY}")
        fault = f"{path}: the baseline is damaged"
        entries = parse(stored.get("entries"), tuple[Entry, ...], fault=fault, remedy=_REMEDY)
        if len({entry.key for entry in entries}) < len(entries):
            raise InputError(f"{path}: the baseline holds one audit twice, as after a bad merge. {_REMEDY}")
        return cls(Path(path), entries)

    def find(self, like: Entry) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == like.key), None)

    def require(self, like: Entry, measure: Measure) -> Entry:
        if (found := self.find(like)) is not None:
            if not all(end is None or measure.holds(end) for end in found.value.to_dict().values()):
                raise InputError(
                    f"{self.path}: the baseline is damaged: no {measure.name} is {found.value}. {_REMEDY}"
                )
            return found
        wanted = f"{like.model!r} on {like.dataset} ({like.audit})"
        for entry in self.entries:
            if entry.key[:-1] == like.key[:-1]:
                now, then = like.settings, entry.settings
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


def twins(path: Path, entry: Entry) -> InputError:
    return InputError(
        f"{path}: not written, because two different results are both called {entry.model!r} on "
        f"{entry.dataset} ({entry.audit}). Give the models, or the data sets, different names."
    )


def save_entries(
    path: PathLike, entries: Iterable[Entry], *, overwrite: bool = True
) -> list[tuple[Entry, Entry]]:
    """Add these entries, and return each that differs from a stored one, after that one.

    All others stay, so a partial run prunes nothing. Without `overwrite`, one that differs stops the write.
    """
    path, new = Path(path), dict[tuple[str, ...], Entry]()
    for entry in entries:
        if not new.setdefault(entry.key, entry).repeats(entry):
            raise twins(path, entry)
    if not new:
        raise InputError(f"{path}: not written, because this run measured nothing that a baseline holds.")
    with locked(path):
        kept = {entry.key: entry for entry in Baseline.load(path).entries} if path.exists() else {}
        differing = [
            (kept[key], entry) for key, entry in new.items() if key in kept and not kept[key].repeats(entry)
        ]
        for key in new.keys() & kept.keys():
            new[key] = replace(
                new[key], sources=tuple(dict.fromkeys(new[key].sources + kept[key].sources))[:4]
            )
        if overwrite or not differing:
            merged = [entry.to_dict() for _, entry in sorted((kept | new).items())]
            document = {"format": FORMAT, "kind": "baseline", "entries": merged}
            write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    return differing
