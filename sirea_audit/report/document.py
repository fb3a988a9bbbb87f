"""The content of `results.json`, from which every other output is drawn."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from sirea_audit.gate.baseline import Baseline, Entry
from sirea_audit.gate.verdict import worst_of
from sirea_audit.report.parts import Part
from sirea_audit.runtime.files import plain
from sirea_audit.version import __version__

FORMAT = 1
SECTIONS = ("situation_tests", "group_audits", "fits", "recoveries")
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
    anchors: dict[str, str] = {}
    for part in parts:
        taken = part["anchor"] in anchors.values()
        anchor = anchors[part["identity"]] = f"{part['anchor']}-{len(anchors)}" if taken else part["anchor"]
        for section, records in part["records"].items():
            document.setdefault(section, []).extend({**record, "anchor": anchor} for record in records)
    document["checks"] = [
        {key: value for key, value in check.items() if key != "part"} | {"anchor": anchors.get(check["part"])}
        for check in checks
    ]
    document["skipped"] = skipped
    document["baseline"] = baseline and _changes(parts, baseline)
    document["provenance"] = _provenance(settings)
    return dict(plain(document))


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
