"""The part of the page that compares situation tests and fits."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from sirea_audit.report.drawing.blocks import Chapter, Details, Exhibit, Number, Rows, Section, count
from sirea_audit.report.drawing.names import audited
from sirea_audit.report.pages.analyses.accuracy import accuracy
from sirea_audit.report.pages.analyses.instances import instances
from sirea_audit.report.records.analyses import Analyses, timing_row
from sirea_audit.report.records.flips import SituationRecord
from sirea_audit.report.records.irt import FitRecord
from sirea_audit.report.run import Run


class AnalysisKeys(TypedDict, total=False):
    situation_tests: list[SituationRecord]
    fits: list[FitRecord]
    analyses: Analyses


def chapters(run: Run, stored: AnalysisKeys) -> Iterator[Chapter]:
    tests, fits = stored.get("situation_tests", []), stored.get("fits", [])
    analyses = stored.get("analyses") or Analyses(claims=[], ks_tests=[], pairs_not_tested=0, clusters=[])
    yield Chapter(50, "Accuracy", accuracy(audited(tests), analyses["claims"]))
    yield Chapter(60, "Hard cases", instances(audited(tests), fits, analyses))
    details = Details("Fits and timings", [_fits([*tests, *fits]), _timings(audited(tests))])
    yield Chapter(91, "Provenance", Section("provenance", "Provenance", [details]))


def _fits(records: Sequence[SituationRecord | FitRecord]) -> Exhibit:
    rows: Rows = [
        [
            record["title"],
            fit["likelihood"],
            "yes" if fit["converged"] else "NO",
            count(fit["diagnostics"]["rounds"]),
            fit["diagnostics"]["rmse"],
            Number(fit["diagnostics"]["share_at_bounds"], ".1%"),
            Number(fit["diagnostics"]["seconds"], ",.2f"),
        ]
        for record in records
        if (fit := record["irt"])
    ]
    columns = ["Test", "Likelihood", "Converged", "Rounds", "Residual RMSE", "Scores of 0 or 1", "Seconds"]
    return Exhibit("Beta-IRT fits", columns, rows)


def _timings(tests: Sequence[SituationRecord]) -> Exhibit:
    rows: Rows = []
    for test in tests:
        timing = timing_row(test)
        seconds = [Number(timing[f"{step}_seconds"], ",.2f") for step in ("training", "scoring", "fit")]
        rows.append([test["title"], f"{timing['instances']:,} × {timing['models']:,}", *seconds])
    columns = ["Test", "Matrix", "Training a model", "Scoring a model", "Beta-IRT"]
    reading = "Means over the models. A cached model reports the time of its original training."
    return Exhibit(
        "Timings in seconds (SIReA Table 1)", columns, rows, reading=reading
    ).without_empty_columns()
