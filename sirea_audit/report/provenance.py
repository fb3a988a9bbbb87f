"""Where the figures come from: data, settings, versions, timings, and whatever was left out."""

from collections.abc import Iterable, Mapping
from typing import Any

from sirea_audit.data.dataset import Dataset
from sirea_audit.report.drawing.blocks import Block, Details, Exhibit, Link, Rows, Section, count
from sirea_audit.report.overview import counts_table
from sirea_audit.report.pages.analyses.timings import fits_and_timings
from sirea_audit.report.run import Run
from sirea_audit.runtime.collections import grouped
from sirea_audit.runtime.text import first_and_count

MOST_NAMED = 12


def _named(names: Iterable[str]) -> str:
    return first_and_count(list(dict.fromkeys(names)), MOST_NAMED)


def identity(run: Run) -> dict[str, str]:
    """What a printed page must name to stand alone: the models, the data, the time and the version."""
    audits = run.audited
    data = _named(audit.dataset for audit in audits if audit.dataset)
    stored = run.provenance
    facts = {
        "models": _named(model for audit in audits for model in audit.models)
        or _named(audit.title.lower() for audit in audits)
        or "no model",
        "label": run.label and f"version: {run.label}",
        "data": "" if data in ("", Dataset.name) else f"data: {data}",
        "fingerprint": _named(audit.fingerprint[:8] for audit in audits if audit.fingerprint),
        "time": f"{stored.created[:16].replace('T', ' ')} UTC",
        "release": f"sirea-audit {stored.versions.get('sirea-audit', '')}",
    }
    return {key: text for key, text in facts.items() if text}


def signed_facts(run: Run) -> dict[str, list[str]]:
    """What an approver signs for, beside the decisions and the checks."""
    stored = run.provenance
    audits = [audit for audit in run.audited if audit.dataset]
    checks = run.counted_checks
    users = []
    counted = (audit for audit in audits if audit.users)
    for (dataset, population), alike in grouped(counted, lambda one: (one.dataset, one.population)).items():
        sizes = [audit.users or 0 for audit in alike]
        tested = " to ".join(dict.fromkeys(f"{size:,}" for size in (min(sizes), max(sizes))))
        covered = f", and the results cover these {population:,} only" if population else ""
        users.append(f"{dataset}: {tested} users were tested{covered}.")
    hashes = {f"data of {audit.dataset}: {audit.fingerprint[:16]}" for audit in audits if audit.fingerprint}
    return {
        "Waivers": [f"{check.title}: {check.reason}" for check in checks if check.waived],
        "Exemptions": sorted({f"{one}: {one.reason}" for check in checks for one in check.exemptions}),
        "Limits of the audit": [
            "Only these rules were checked, on these groups. A pass does not show that a model is fair in "
            "other ways, or that it will stay so.",
            *users,
        ],
        "Commit": [stored.commit] if stored.commit else ["Not recorded"],
        "Hashes": [*sorted(hashes), *(f"{name}: {digest[:16]}" for name, digest in stored.hashes.items())],
    }


def provenance(run: Run) -> Section:
    counts, settings = counts_table(run), Details("Settings and data fingerprints", [_settings(run)])
    left_out: Block = counts if counts.rows else "Nothing was left out, clipped or missing."
    title = "Where the figures come from"
    if counts.rows:
        title += ", and how much was left out"
    blocks = [left_out, _run(run), _notes(run), settings, fits_and_timings(run)]
    return Section("provenance", title, blocks, background=True)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key.replace('_', ' ')} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "none" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def _run(run: Run) -> Exhibit:
    stored = run.provenance
    facts = {
        "created": stored.created,
        "commit": stored.commit,
        **stored.settings,
        "versions": stored.versions,
    }
    facts |= {f"hash of {name}": digest for name, digest in stored.hashes.items()}
    return Exhibit("The run", ["Setting", "Value"], [[key, _text(value)] for key, value in facts.items()])


def _notes(run: Run) -> Exhibit:
    datasets: dict[str, dict[str, None]] = {}
    for audit in run.audits:
        for note in audit.notes:
            datasets.setdefault(note, {})[audit.dataset or audit.title] = None
    return Exhibit(
        "Notes", ["Data set", "Note"], [["; ".join(names), note] for note, names in datasets.items()]
    )


def _settings(run: Run) -> Exhibit:
    rows: Rows = [
        [
            Link(audit.title, audit.anchor),
            count(audit.users),
            _text({**audit.settings, **audit.remarks}),
            audit.fingerprint,
        ]
        for audit in run.audits
        if audit.dataset
    ]
    return Exhibit(
        "Settings", ["Audit", "Users", "Settings", "Data fingerprint"], rows
    ).without_empty_columns()
