"""The sections of the page, in order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from sirea_audit.report.advice import suggestion_table
from sirea_audit.report.drawing.blocks import Chapter, Exhibit, Lead, Section, exhibits
from sirea_audit.report.overview import baseline_table
from sirea_audit.report.provenance import provenance
from sirea_audit.report.run import Run
from sirea_audit.report.trends import history_section

#: The modules of `report.pages` that draw each kind of audit. Each has `chapters(run, stored)`, whose
#: annotation gives the type of its keys in `results.json`. It is imported only when its kind is met.
_PAGES = {
    "situation": ("flips", "shown", "analyses", "benchmark"),
    "groups": ("groups", "shown", "providers", "repairs", "benchmark"),
    "logs": ("groups", "shown", "providers"),
    "fit": ("irt", "analyses"),
    "recovery": ("irt",),
    "challenge": ("challenge",),
}


def pages_of(kinds: Iterable[str]) -> list[ModuleType]:
    names = dict.fromkeys(page for kind in kinds for page in _PAGES.get(kind, ()))
    return [import_module(f"sirea_audit.report.pages.{name}") for name in names]


def own_tables(run: Run) -> list[Exhibit]:
    """For the terminal and the summary: what a page module's optional `tables(run, stored)` gives."""
    pages = pages_of(audit.kind for audit in run.audits)
    return [table for page in pages if hasattr(page, "tables") for table in page.tables(run, run.records)]


def own_lead(run: Run) -> Lead | None:
    """What a page module's optional `lead(run, stored)` gives, to stand in place of the decisions."""
    pages = pages_of(audit.kind for audit in run.audits)
    leads = (page.lead(run, run.records) for page in pages if hasattr(page, "lead"))
    return next(filter(None, leads), None)


def _chapters(run: Run) -> Iterator[Chapter]:
    yield Chapter(
        10, "Baseline", Section("baseline", "What changed since the baseline?", [baseline_table(run)])
    )
    yield Chapter(
        85, "Thresholds", Section("thresholds", "Which thresholds could be set?", [suggestion_table(run)])
    )
    if run.history:
        yield Chapter(15, "History", history_section(run.history))
    for page in pages_of(audit.kind for audit in run.audits):
        yield from page.chapters(run, run.records)
    yield Chapter(90, "Provenance", provenance(run))


def sections(run: Run) -> dict[str, Section]:
    """By their name in the list of contents. A run gets those that its data allow."""
    by_anchor: dict[str, tuple[str, Section]] = {}
    for chapter in sorted(_chapters(run), key=lambda chapter: chapter.order):
        name, section = chapter.name, chapter.section
        if any(exhibits(section.blocks)) or any(isinstance(block, Section) for block in section.blocks):
            if section.anchor in by_anchor:
                name, first = by_anchor[section.anchor]
                added = (block for block in section.blocks if block not in first.blocks)
                section = replace(first, blocks=[*first.blocks, *added])
            by_anchor[section.anchor] = name, section
    return dict(by_anchor.values())
