"""Where the figures come from: data, settings, versions, timings, and whatever was left out."""

from collections.abc import Mapping
from typing import Any

from sirea_audit.drawing.blocks import (
    Cell,
    Details,
    Exhibit,
    ExhibitTable,
    Link,
    Number,
    Record,
    Section,
    count,
)
from sirea_audit.report.overview import counts_table


def provenance(document: Record) -> Section:
    counts = counts_table(document)
    return Section(
        "provenance",
        "Provenance",
        [
            Exhibit(counts) if counts.rows else "Nothing was left out, clipped or missing.",
            Exhibit(_run(document)),
            Exhibit(_notes(document)),
            Details(
                "Settings, data fingerprints, fits and timings",
                [Exhibit(_settings(document)), _fits(document), _timings(document)],
            ),
        ],
    )


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key.replace('_', ' ')} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _run(document: Record) -> ExhibitTable:
    stored = document["provenance"]
    facts = {"created": stored["created"], **stored["settings"], "versions": stored["versions"]}
    return ExhibitTable(
        "The run", ["Setting", "Value"], [[key, _text(value)] for key, value in facts.items()]
    )


def _notes(document: Record) -> ExhibitTable:
    records = (*document["situation_tests"], *document["group_runs"])
    datasets: dict[str, dict[str, None]] = {}
    for record in records:
        for note in record["notes"]:
            datasets.setdefault(note, {})[record["dataset"]] = None
    return ExhibitTable(
        "Notes", ["Data set", "Note"], [["; ".join(names), note] for note, names in datasets.items()]
    )


def _settings(document: Record) -> ExhibitTable:
    rows: list[list[Cell]] = [
        [
            Link(record["title"], record["anchor"]),
            count(record["users"]),
            _text(record["settings"] | ({"seed": record["seed"]} if "seed" in record else {})),
            record.get("fingerprint") or "",
        ]
        for record in (*document["situation_tests"], *document["group_runs"])
    ]
    return ExhibitTable(
        "Settings", ["Audit", "Users", "Settings", "Data fingerprint"], rows
    ).without_empty_columns()


def _fits(document: Record) -> Exhibit:
    rows: list[list[Cell]] = [
        [
            record["title"],
            fit["likelihood"],
            "yes" if fit["converged"] else "NO",
            count(fit["diagnostics"]["rounds"]),
            Number(fit["diagnostics"]["rmse"]),
            Number(fit["diagnostics"]["share_at_bounds"], ".1%"),
            Number(fit["diagnostics"]["seconds"], ",.2f"),
        ]
        for record in (*document["situation_tests"], *document["fits"])
        if (fit := record["irt"])
    ]
    columns = ["Test", "Likelihood", "Converged", "Rounds", "Residual RMSE", "Scores of 0 or 1", "Seconds"]
    return Exhibit(ExhibitTable("Beta-IRT fits", columns, rows))


def _timings(document: Record) -> Exhibit:
    rows: list[list[Cell]] = []
    titles = {test["anchor"]: test["title"] for test in document["situation_tests"]}
    for timing in document["analyses"]["timings"]:
        seconds = [Number(timing[f"{step}_seconds"], ",.2f") for step in ("training", "scoring", "fit")]
        rows.append([titles[timing["test"]], f"{timing['instances']:,} × {timing['models']:,}", *seconds])
    columns = ["Test", "Matrix", "Training a model", "Scoring a model", "Beta-IRT"]
    return Exhibit(
        ExhibitTable("Timings in seconds (SIReA Table 1)", columns, rows).without_empty_columns(),
        reading="Means over the models. A cached model reports the time of its original training.",
    )
