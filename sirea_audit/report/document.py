"""The content of `results.json`, from which every other output is drawn."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from itertools import chain, count
from typing import Any, Literal

from sirea_audit.analysis.claims import claim_rows
from sirea_audit.analysis.clusters import LEAST_INSTANCES, cluster_record
from sirea_audit.analysis.comparisons import comparable_pairs, ks_rows
from sirea_audit.analysis.instances import Instances
from sirea_audit.analysis.tables import timing_row
from sirea_audit.drawing.blocks import Record
from sirea_audit.drawing.names import audited, is_control
from sirea_audit.gate.baseline import Baseline, Entry
from sirea_audit.gate.verdict import worst_of
from sirea_audit.report.format import FORMAT, SECTIONS
from sirea_audit.report.parts import Part
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.version import __version__

MOST_KS_PAIRS = 100
_PACKAGES = ("torch", "numpy", "pandas", "scipy", "recbole", "lenskit")


def build_document(
    parts: Sequence[Part],
    checks: Sequence[Mapping[str, Any]],
    *,
    settings: Mapping[str, Any],
    baseline: Baseline | None = None,
    skipped: Sequence[Mapping[str, str]] = (),
) -> dict[str, Any]:
    """Assemble a run.

    A check's `role` is `gate`, which decides the verdict; `finding`, a known failure that is marked as
    expected; or `control`, a failure that a test provoked on purpose. Its `part` is a part's identity.
    """
    parts = list({part["identity"]: part for part in parts}.values())
    document: dict[str, Any] = {
        "format": FORMAT,
        "verdict": worst_of(check["verdict"] for check in checks if check["role"] == "gate"),
        **{section: [] for section in SECTIONS},
    }
    anchors = dict(zip((p["identity"] for p in parts), _distinct(parts, "anchor", "{}-{}"), strict=True))
    for part, title in zip(parts, _distinct(parts, "title", "{} (no. {})"), strict=True):
        place = {"anchor": anchors[part["identity"]], "title": title}
        for section, records in part["records"].items():
            document[section] += [record | place for record in records]
    document["analyses"] = _analyses(parts, anchors, audited(document["situation_tests"]))
    datasets = {part["identity"]: part["dataset"] for part in parts}
    document["checks"] = [
        {key: value for key, value in check.items() if key != "part"}
        | {"anchor": anchors.get(check["part"]), "dataset": datasets.get(check["part"])}
        for check in checks
    ]
    document["skipped"] = skipped
    document["baseline"] = baseline and _changes(parts, baseline)
    document["provenance"] = _provenance(settings)
    return dict(to_jsonable(document))


def _distinct(parts: Sequence[Part], key: Literal["anchor", "title"], numbered: str) -> list[str]:
    """Each part's anchor or title, numbered where an earlier part has it."""
    taken: dict[str, None] = {}
    for part in parts:
        names = chain([part[key]], (numbered.format(part[key], number) for number in count(2)))
        taken[next(name for name in names if name not in taken)] = None
    return list(taken)


def _analyses(parts: Sequence[Part], anchors: Mapping[str, str], tests: Sequence[Record]) -> dict[str, Any]:
    """What takes several tests, or their instances, to work out. Controls take no part."""
    fitted = [
        replace(Instances.unpack(part["instances"]), anchor=anchors[part["identity"]])
        for part in parts
        if "instances" in part and not is_control(part["instances"])
    ]
    pairs = list(comparable_pairs(fitted))
    lists = {test["anchor"] for test in tests if test["task"] == "topn"}
    return {
        "claims": claim_rows(tests),
        "timings": [timing_row(test) | {"test": test["anchor"]} for test in tests],
        "ks_tests": list(ks_rows(pairs[:MOST_KS_PAIRS])),
        "pairs_not_tested": len(pairs[MOST_KS_PAIRS:]),
        "clusters": [
            cluster_record(test, fitted)
            for test in fitted
            if test.anchor in lists and len(test.rows) >= LEAST_INSTANCES
        ],
    }


def entries_of(parts: Sequence[Part]) -> list[Entry]:
    return [Entry.from_dict(entry) for part in parts for entry in part["entries"]]


def _changes(parts: Sequence[Part], baseline: Baseline) -> dict[str, Any]:
    """Every figure beside the baseline's. `worsening` is positive where the run is less fair."""
    changes = []
    for entry in entries_of(parts):
        earlier = baseline.find(entry)
        changes.append(
            {
                "measure": entry.measure,
                "dataset": entry.dataset,
                "audit": entry.audit,
                "model": entry.model,
                "now": entry.value.to_dict(),
                "before": earlier and earlier.value.to_dict(),
                "worsening": earlier and entry.worsening(earlier).to_dict(),
            }
        )
    return {"file": baseline.path.name, "changes": changes}


def _provenance(settings: Mapping[str, Any]) -> dict[str, Any]:
    versions = {"sirea-audit": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"created": created, "settings": settings, "versions": versions}
