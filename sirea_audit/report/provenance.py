"""Where the figures come from: data, settings, versions, timings, and whatever was left out."""

from collections.abc import Mapping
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
