"""The chapter on providers: each one's attention beside what it deserves."""

from collections.abc import Sequence

from sirea_audit.report.drawing.blocks import (
    Block,
    Details,
    Exhibit,
    Number,
    Rows,
    Section,
    estimate,
)
from sirea_audit.report.drawing.charts.intervals import interval_chart
from sirea_audit.report.drawing.checks import needs_attention, threshold_rule
from sirea_audit.report.pages.measures import measure_exhibits
from sirea_audit.report.records.providers import ProvidersRecord
from sirea_audit.report.run import Run
from sirea_audit.rules.check import Check
from sirea_audit.stored import placed_at

MEASURE = "provider_exposure"
_DESERVED = {
    "merit": "its share of each user's held-out interactions, or of their outcomes in a log",
    "peers": "its share of what the users wanted among items of like popularity. Its ratio is then divided "
    "by that of all the other providers together",
    "catalogue": "its share of the items",
}


def chapter(run: Run) -> Section:
    sections = []
    for audit in run.audits:
        checks = [check for check in run.checks_of(audit.anchor) if check.measure == MEASURE]
        measurements = [one for one in run.measurements_of(audit.anchor) if one.measure == MEASURE]
        measured = {(one.model, one.options.get("reference", "merit")) for one in measurements}
        is_one_reference = len({reference for _, reference in measured}) == 1
        blocks: list[Block] = [*measure_exhibits(audit, measurements, checks)]
        for record in placed_at(audit.anchor, run.records.get("providers", [])):
            if (record["model"], record["reference"]) in measured:
                of_model = [check for check in checks if check.model == record["model"]]
                title = f"{record['model']}: each {record['column']}, against {record['reference']}"
                exhibit = _providers(record, of_model if is_one_reference else [])
                opened = needs_attention(of_model) or len(measured) == 1
                blocks.append(Details(title, [exhibit], opened=opened))
        if blocks:
            sections.append(Section(f"{audit.anchor}-providers", audit.title, blocks, checks=checks))
    introduction = "Sellers and creators depend on being shown. These figures are about them, not the users."
    question = "Do providers get the attention that they deserve?"
    return Section("providers", question, [introduction, *sections])


def _providers(record: ProvidersRecord, checks: Sequence[Check]) -> Exhibit:
    lowest = record["lowest"]
    shares = {
        name: [Number(row["attention"], ".1%"), Number(row["deserved"], ".1%")]
        for name, row in lowest.items()
    }
    ratios = {name: [estimate(row, ".2f")] for name, row in lowest.items()}
    rows: Rows = [
        [name, *shares[name], *ratios[name], "pooled" if row["pooled"] else ""]
        for name, row in lowest.items()
    ]
    # A small provider's interval can be so wide that it would flatten the others.
    drawn = {name: ratio for name, ratio in ratios.items() if not lowest[name]["pooled"]}
    panels = [
        interval_chart(
            "Attention, and what is deserved", shares, "Share", ["Gets", "Deserves"], including=[0]
        ),
        interval_chart(
            "Attention over what is deserved",
            drawn,
            "1 is what it deserves",
            rules=threshold_rule(checks, "provider exposure"),
            including=[0, 1],
        ),
    ]
    reading = f"A provider deserves {_DESERVED.get(record['reference'], record['reference'])}."
    if record["pooled"]:
        reading += f" {record['pooled']:,} of the {record['providers']:,} are small, and judged as one pool."
    if len(lowest) < record["providers"]:
        reading += " The lowest are shown."
    return Exhibit(
        f"Attention by {record['column']}",
        ["Provider", "Attention", "Deserves", "Ratio (95%)", "Too small alone"],
        rows,
        panels,
        reading,
    ).without_empty_columns()
