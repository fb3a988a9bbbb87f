"""Baselines: small JSON files of aggregates, made to be committed and reviewed."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sirea_audit.errors import InputError
from sirea_audit.measures.base import Measure, options_in_words
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.measures.utility import largest_loss
from sirea_audit.outcomes.flip.evidence import OF_GROUPS
from sirea_audit.outcomes.grouping import is_unnamed
from sirea_audit.runtime.files import (
    PathLike,
    parse,
    read_versioned_json,
    to_jsonable,
)
from sirea_audit.stats import Estimate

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
    #: Each large group's mean, where the figure compares those.
    groups: Mapping[str, Estimate] = field(default_factory=dict)
    #: Each common category's own figure, where the figure is the lowest of those.
    categories: Mapping[str, Estimate] = field(default_factory=dict)
    #: By a doubt's code, how much worse the figure is under its bad reading.
    readings: Mapping[str, float] = field(default_factory=dict)
    #: How many more groups there were than `settings` names, which were too small to be named.
    unnamed_groups: int | None = None

    def __post_init__(self) -> None:
        value = self.value
        ends = [end for end in (value.lower, value.estimate, value.upper) if end is not None]
        if len(ends) == 2 or not all(map(math.isfinite, ends)) or ends != sorted(ends):
            raise ValueError(f"{value} is not an estimate inside its interval")

    @classmethod
    def of(cls, measure: Measure) -> Self | None:
        origin = measure.outcomes.origin
        if measure.value is None or origin.dataset is None:
            return None
        settings = to_jsonable({**origin.settings, **measure.settings})
        groups = settings.get("groups", [])
        named = [name for name in groups if not is_unnamed(name)]
        if groups:
            settings["groups"] = named
        return cls(
            measure=measure.spec.key,
            dataset=origin.dataset,
            audit=_stored_name(measure),
            model=measure.model,
            settings=settings,
            value=_rounded(measure.value),
            users=measure.users,
            evidence=measure.evidence,
            each_user_once=measure.each_user_once and _rounded(measure.each_user_once),
            sources=measure.sources[:1],
            groups={
                name: _rounded(mean) for name, mean in measure.group_means.items() if not is_unnamed(name)
            },
            unnamed_groups=len(groups) - len(named) or None,
            categories={name: _rounded(value) for name, value in measure.category_values.items()},
            readings=measure.worst_readings,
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

    def find_in(self, stored: Mapping[tuple[str, ...], "Entry"]) -> "Entry | None":
        """The entry for the same figure, among some by their keys. An older one may name every group."""
        if self.key in stored or not self.unnamed_groups:
            return stored.get(self.key)
        named = self.settings["groups"]
        for entry in stored.values():
            groups = entry.settings.get("groups", [])
            names_the_rest = len(groups) == len(named) + self.unnamed_groups and set(named) <= set(groups)
            if (
                names_the_rest
                and replace(entry, settings={**entry.settings, "groups": named}).key == self.key
            ):
                return entry
        return None

    def to_dict(self) -> dict[str, Any]:
        """Without the optional keys that it has no use for."""
        stored = to_jsonable(self)
        return {
            key: value for key, value in stored.items() if key == "settings" or value not in (None, [], {})
        }

    def repeats(self, other: "Entry") -> bool:
        """Whether both rest on the same evidence.

        Some stored entries of logs have another kind of hash. They are known by an interval that is the same
        to eight digits.
        """
        if self.evidence == other.evidence:
            return abs(self.value.estimate - other.value.estimate) < 1e-7
        is_same_figure = self.value == other.value and self.users == other.users
        return is_same_figure and "outcome" in self.settings and self.value.lower != self.value.upper

    def worsening(self, earlier: "Entry", spec: MeasureSpec) -> Estimate:
        """How much worse this is than the earlier figure, taking the two samples as independent."""
        if self.evidence and self.repeats(earlier):
            return Estimate(0.0, 0.0, 0.0)
        if spec.is_relative:
            return largest_loss(self.groups, earlier.groups)
        return spec.worsening(self.value, earlier.value)

    def worsening_by_user(self, earlier: "Entry", spec: MeasureSpec) -> Estimate | None:
        if self.each_user_once is None or earlier.each_user_once is None or self.repeats(earlier):
            return None
        return spec.worsening(self.each_user_once, earlier.each_user_once)


def _stored_name(measure: Measure) -> str:
    """The entry's `audit`, made from fields. Stored files are matched by it, so its spelling is fixed."""
    name = measure.subject.key
    if measure.grouping.by:
        name += f" by {measure.grouping}"
    return f"{name} ({options_in_words(measure.options)})" if measure.options else name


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
        return like.find_in({entry.key: entry for entry in self.entries})

    def holds(self, measure: Measure, model: str) -> bool:
        entry = Entry.of(measure)
        return entry is not None and self.find(replace(entry, model=model)) is not None

    def as_stored(self, measure: Measure, model: str) -> Measure:
        """The measure under the weights that made this baseline's entry for the model."""
        if measure.value is None or self.holds(measure, model):
            return measure
        other = measure.as_otherwise_stored()
        return other if other is not None and self.holds(other, model) else measure

    def require(self, like: Entry, spec: MeasureSpec) -> Entry:
        stored = self.find(like)
        if stored is not None:
            if not all(end is None or spec.holds(end) for end in stored.value.to_dict().values()):
                raise InputError(
                    f"{self.path}: the baseline is damaged: no {spec.name} is {stored.value}. {_REMEDY}"
                )
            return stored
        wanted = f"{like.model!r} on {like.dataset} ({like.audit})"
        for entry in self.entries:
            if entry.key[:-1] == like.key[:-1]:
                now, then = like.settings, entry.settings
                changes = [
                    _setting_change(key, then.get(key), now.get(key))
                    for key in sorted({*now, *then})
                    if now.get(key) != then.get(key)
                ]
                raise InputError(
                    f"{self.path}: the baseline of {wanted} was made with other settings: "
                    f"{'; '.join(changes)}. Use the same settings, or save a new baseline."
                )
        alike = [entry for entry in self.entries if entry.measure == like.measure]
        held = "; ".join(f"{e.model!r} on {e.dataset} ({e.audit})" for e in alike[:6]) or "nothing"
        raise InputError(
            f"{self.path}: the baseline has no entry for {wanted}. Of the {spec.name}, it holds: {held}. "
            "Name the stored model with against= (--against), or add this one with --sirea-save-baseline "
            "(--save-baseline)."
        )


def _setting_change(key: str, before: Any, now: Any) -> str:
    """A group that is gone is not named, since it may have been one person's."""
    if key == "groups" and isinstance(before, list):
        return f"there were {len(before):,} groups, and now they are {now!r}"
    return f"{key} was {before!r} and is {now!r}"


def by_key(path: Path, entries: Iterable[Entry]) -> dict[tuple[str, ...], Entry]:
    """One run's entries, each once, to be written to `path`."""
    distinct: dict[tuple[str, ...], Entry] = {}
    for entry in entries:
        if not distinct.setdefault(entry.key, entry).repeats(entry):
            raise InputError(
                f"{path}: not written, because two different results are both called {entry.model!r} on "
                f"{entry.dataset} ({entry.audit}). Give the models, or the data sets, different names."
            )
    return distinct


def _joined_sources(new: tuple[str, ...], old: tuple[str, ...]) -> tuple[str, ...]:
    """A list of groups replaces earlier ones, which may name rare groups. Any other list blocks as it is."""
    if new and new[0].startswith(OF_GROUPS):
        old = tuple(source for source in old if not source.startswith(OF_GROUPS))
    return tuple(dict.fromkeys(new + old))[:4]


def with_entries(path: Path, entries: Iterable[Entry]) -> tuple[str, list[tuple[Entry, Entry]]]:
    """The file's text with these entries added, and each that differs from a stored one, after that one.

    All others stay, so a partial run prunes nothing.
    """
    new = by_key(path, entries)
    if not new:
        raise InputError(f"{path}: not written, because this run measured nothing that a baseline holds.")
    kept = {entry.key: entry for entry in Baseline.load(path).entries} if path.exists() else {}
    differing = []
    for key, entry in new.items():
        earlier = entry.find_in(kept)
        if earlier is not None:
            del kept[earlier.key]
            new[key] = replace(entry, sources=_joined_sources(entry.sources, earlier.sources))
            if not earlier.repeats(entry):
                differing.append((earlier, entry))
    merged = [entry.to_dict() for _, entry in sorted((kept | new).items())]
    document = {"format": FORMAT, "kind": "baseline", "entries": merged}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n", differing
