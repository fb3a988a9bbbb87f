"""Where the figures come from: data, settings, versions, timings, and whatever was left out."""

from collections.abc import Iterable, Mapping
from typing import Any

from sirea_audit.core.run import Run
from sirea_audit.drawing.blocks import (
    Cell,
    Details,
    Exhibit,
    ExhibitTable,
    Link,
    Section,
    count,
)
from sirea_audit.report.overview import counts_table

MOST_NAMED = 12


def _named(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:MOST_NAMED]) + f" and {len(distinct) - MOST_NAMED:,} more" * (
        len(distinct) > MOST_NAMED
    )


def identity(run: Run) -> dict[str, str]:
    """What a printed page must name to stand alone: the models, the data, the time and the version."""
    audits = [audit for audit in run.audits if not audit.is_control]
    prints: dict[str, list[str]] = {}
    for audit in audits:
        if audit.dataset:
            prints.setdefault(audit.dataset, []).extend([audit.fingerprint[:8]] * bool(audit.fingerprint))
    data = _named(name + f" ({_named(its)})" * bool(its) for name, its in prints.items())
    stored = run.provenance
    facts = {
        "models": _named(model for audit in audits for model in audit.models)
        or _named(audit.title.lower() for audit in audits)
        or "no model",
        "label": run.label and f"version: {run.label}",
        "data": data and f"data: {data}",
        "time": f"{stored.created[:16].replace('T', ' ')} UTC",
        "version": f"sirea-audit {stored.versions.get('sirea-audit', '')}",
    }
    return {key: text for key, text in facts.items() if text}


def provenance(run: Run) -> Section:
    counts = counts_table(run)
    return Section(
        "provenance",
        "Provenance",
        [
            Exhibit(counts) if counts.rows else "Nothing was left out, clipped or missing.",
            Exhibit(_run(run)),
            Exhibit(_notes(run)),
            Details("Settings and data fingerprints", [Exhibit(_settings(run))]),
        ],
        background=True,
    )


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key.replace('_', ' ')} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _run(run: Run) -> ExhibitTable:
    stored = run.provenance
    facts = {"created": stored.created, **stored.settings, "versions": stored.versions}
    return ExhibitTable(
        "The run", ["Setting", "Value"], [[key, _text(value)] for key, value in facts.items()]
    )


def _notes(run: Run) -> ExhibitTable:
    datasets: dict[str, dict[str, None]] = {}
    for audit in run.audits:
        for note in audit.notes:
            datasets.setdefault(note, {})[audit.dataset or audit.title] = None
    return ExhibitTable(
        "Notes", ["Data set", "Note"], [["; ".join(names), note] for note, names in datasets.items()]
    )


def _settings(run: Run) -> ExhibitTable:
    rows: list[list[Cell]] = [
        [
            Link(audit.title, audit.anchor),
            count(audit.users),
            _text({**audit.settings, **audit.remarks}),
            audit.fingerprint,
        ]
        for audit in run.audits
        if audit.dataset
    ]
    return ExhibitTable(
        "Settings", ["Audit", "Users", "Settings", "Data fingerprint"], rows
    ).without_empty_columns()
