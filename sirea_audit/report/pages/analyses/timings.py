"""How each Beta-IRT fit went, and how long each step took (SIReA Table 1)."""

from collections.abc import Sequence

from sirea_audit.report.drawing.blocks import Details, Exhibit, Number, Rows, count
from sirea_audit.report.drawing.names import audited
from sirea_audit.report.records.analyses import timing_row
from sirea_audit.report.records.flips import SituationRecord
from sirea_audit.report.records.irt import FitRecord
from sirea_audit.report.run import Run


def fits_and_timings(run: Run) -> Details:
    tests, fits = run.records.get("situation_tests", []), run.records.get("fits", [])
    return Details("Fits and timings", [_fits([*tests, *fits]), _timings(audited(tests))])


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
    reading = "Means over the models. A step read from the cache reports the time that it first took."
    return Exhibit(
        "Timings in seconds (SIReA Table 1)", columns, rows, reading=reading
    ).without_empty_columns()
