"""The chapters of the page, in order."""

from sirea_audit.report.advice import suggestion_table
from sirea_audit.report.drawing.blocks import Exhibit, Lead, Section, has_content
from sirea_audit.report.overview import baseline_table
from sirea_audit.report.pages import benchmark, challenge, flips, groups, irt, logs, providers, repairs, shown
from sirea_audit.report.pages.analyses import accuracy, instances
from sirea_audit.report.provenance import provenance
from sirea_audit.report.run import Run
from sirea_audit.report.trends import history_section


def own_tables(run: Run) -> list[Exhibit]:
    """For the terminal and the summary: the results that no measure gives."""
    return [logs.findings(run), *repairs.tables(run), *challenge.tables(run)]


def own_lead(run: Run) -> Lead | None:
    """What stands in place of the decisions, in a run that releases no model."""
    return benchmark.lead(run) or challenge.lead(run)


def sections(run: Run) -> dict[str, Section]:
    """By their name in the list of contents. A run gets those that its data allow."""
    chapters = {
        "Ranking": benchmark.chapter(run),
        "Repair": repairs.chapter(run),
        "Challenge": challenge.chapter(run),
        "Baseline": Section("baseline", "What changed since the baseline?", [baseline_table(run)]),
        "History": run.history and history_section(run.history),
        "Individuals": flips.chapter(run),
        "Abilities": irt.abilities(run),
        "Groups": groups.chapter(run),
        "What is shown": shown.chapter(run),
        "Providers": providers.chapter(run),
        "Accuracy": accuracy.chapter(run),
        "Hard cases": instances.chapter(run),
        "Simulations": irt.simulations(run),
        "Controls": _controls(run),
        "Thresholds": Section("thresholds", "Which thresholds could be set?", [suggestion_table(run)]),
        "Provenance": provenance(run),
    }
    return {name: chapter for name, chapter in chapters.items() if chapter and has_content(chapter.blocks)}


def _controls(run: Run) -> Section:
    introduction = (
        "These models are unfair, or blind to the attribute, on purpose. They test the gate, which must not "
        "pass them, and they take no part in any comparison on this page."
    )
    audits = [*flips.sections(run, of_controls=True), *groups.sections(run, of_controls=True)]
    return Section("controls", "Models that are unfair on purpose", [introduction, *audits], background=True)
