"""Assembling a run from its parts and checks."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from itertools import chain, count
from pkgutil import resolve_name
from typing import Any

from sirea_audit.doubts import Doubt
from sirea_audit.report.parts import ReportPart, joined
from sirea_audit.report.run import BaselineChange, BaselineChanges, Omission, Provenance, Run
from sirea_audit.rules.baseline import Baseline
from sirea_audit.rules.check import Check
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.verdicts import worst_of
from sirea_audit.version import __version__

#: The SIReA paper's comparisons across situation tests. They are loaded only for a run that has such a test.
_ANALYSES = "sirea_audit.papers.analysis.across_tests:analyses"
_PACKAGES = ("torch", "numpy", "pandas", "scipy", "recbole", "lenskit")


def assemble(
    parts: Sequence[ReportPart],
    checks: Sequence[Check],
    *,
    settings: Mapping[str, Any],
    baseline: Baseline | None = None,
    skipped: Sequence[Omission] = (),
    not_run: Sequence[Omission] = (),
) -> Run:
    whole: dict[str, ReportPart] = {}
    # A part that holds only what a check asked for has no kind.
    for part in parts:
        first, second = sorted(
            (whole.get(part.identity, part), part), key=lambda part: not part.description.kind
        )
        whole[part.identity] = joined(first, second)
    parts = list(whole.values())
    anchors = _distinct([part.description.anchor for part in parts], "{}-{}")
    titles = _distinct([part.description.title for part in parts], "{} (no. {})")
    audits = {
        part.identity: replace(part.description, anchor=anchor, title=title)
        for part, anchor, title in zip(parts, anchors, titles, strict=True)
    }
    records = _empty_records()
    for part, anchor, title in zip(parts, anchors, titles, strict=True):
        for key, of_key in part.records.items():
            records.setdefault(key, []).extend(
                record | {"anchor": anchor, "title": title} for record in of_key
            )
    located = list(zip(parts, anchors, strict=True))
    lists = dict.fromkeys((record["name"], record["hash"]) for record in records.pop("_lists", ()))
    names = _distinct([name for name, _ in lists], "{} (no. {})")
    hashes = {name: digest for name, (_, digest) in zip(names, lists, strict=True)}
    instances = records.pop("_instances", None)
    if instances is not None:
        records["analyses"] = to_jsonable(resolve_name(_ANALYSES)(records["situation_tests"], instances))
    return Run(
        verdict=worst_of(check.verdict for check in checks if check.role == "gate"),
        audits=tuple(audits.values()),
        measurements=tuple(
            replace(measurement, anchor=anchor)
            for part, anchor in located
            for measurement in part.measurements
        ),
        doubts=(
            *_doubts(located, checks),
            *(doubt for check in checks if not check.anchor for doubt in check.doubts),
        ),
        checks=tuple(
            replace(check, anchor=audit.anchor, dataset=audit.dataset)
            if (audit := audits.get(check.anchor or ""))
            else check
            for check in checks
        ),
        skipped=tuple(skipped),
        not_run=tuple(not_run),
        baseline=BaselineChanges(baseline.path.name, tuple(_changes(parts, baseline))) if baseline else None,
        provenance=_provenance(settings, hashes),
        records=records,
    )


def _empty_records() -> Any:
    """Every file has these keys, whichever audits ran."""
    lists = ["by_group", "situation_tests", "fits", "recoveries", "challenge"]
    lists += ["group_runs", "group_audits", "group_populations", "group_exposure"]
    analyses = {"claims": [], "timings": [], "ks_tests": [], "pairs_not_tested": 0, "clusters": []}
    return {key: [] for key in lists} | {"analyses": analyses}


def _distinct(names: Sequence[str], numbered: str) -> list[str]:
    """The names, numbered where an earlier one is the same."""
    taken: dict[str, None] = {}
    for name in names:
        choices = chain([name], (numbered.format(name, number) for number in count(2)))
        taken[next(choice for choice in choices if choice not in taken)] = None
    return list(taken)


def _doubts(located: Sequence[tuple[ReportPart, str]], checks: Sequence[Check]) -> Iterator[Doubt]:
    """Each audit's own and those of its checks, as the checks took them."""
    for part, anchor in located:
        # A check that passed without the doubt was told that its model reads no attribute.
        passed = {
            check.model for check in checks if check.anchor == part.identity and check.verdict == "pass"
        }
        by_message = {
            (doubt.code, doubt.message): doubt
            for doubt in part.doubts
            if doubt.code != "invariant" or doubt.model not in passed
        }
        of_checks = [doubt for check in checks if check.anchor == part.identity for doubt in check.doubts]
        by_message |= {
            (doubt.code, doubt.message): doubt
            for doubt in sorted(of_checks, key=lambda doubt: doubt.accepted)
        }
        yield from (replace(doubt, anchor=anchor) for doubt in by_message.values())


def _changes(parts: Sequence[ReportPart], baseline: Baseline) -> Iterator[BaselineChange]:
    stored = {entry.key for entry in baseline.entries}
    for part in parts:
        for entry in part.entries_like(stored):
            earlier = baseline.find(entry)
            worsening = entry.worsening(earlier, part.description.spec(entry.measure)) if earlier else None
            before = earlier.value if earlier else None
            yield BaselineChange(
                entry.measure, entry.dataset, entry.audit, entry.model, entry.value, before, worsening
            )


def _provenance(settings: Mapping[str, Any], hashes: Mapping[str, str]) -> Provenance:
    versions = {"sirea-audit": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Provenance(datetime.now(UTC).isoformat(timespec="seconds"), settings, versions, hashes=hashes)
