"""The sections of the page, in order."""

from dataclasses import replace

from sirea_audit.analysis.page import accuracy, instances
from sirea_audit.drawing.blocks import Exhibit, Record, Section, exhibits
from sirea_audit.groups.page import utility as groups
from sirea_audit.irt import page as estimator
from sirea_audit.report import provenance
from sirea_audit.report.overview import baseline_table
from sirea_audit.situation import page as situation


def sections(document: Record) -> dict[str, Section]:
    """By their name in the list of contents. A run gets those that its data allow."""
    change = Exhibit(
        baseline_table(document),
        reading="A positive figure is a change for the worse: a lower ability, or a wider gap.",
        limit="A verdict. Only a check with a limit on the drop can stop a release.",
    )
    controls = situation.controls(document)
    found = {
        "Baseline": Section("baseline", "What changed since the baseline?", [change]),
        "Individuals": situation.individuals(document),
        "Abilities": estimator.fits(document),
        "Groups": groups.groups(document),
        "Accuracy": accuracy.accuracy(document),
        "Instances": instances.instances(document),
        "Estimator": estimator.recoveries(document),
        "Controls": replace(controls, blocks=[*controls.blocks, *groups.group_runs(document, controls=True)]),
        "Provenance": provenance.provenance(document),
    }
    return {
        name: section
        for name, section in found.items()
        if any(exhibits(section.blocks)) or any(isinstance(block, Section) for block in section.blocks)
    }
