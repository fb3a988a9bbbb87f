"""The one chapter on groups, for lists and logs alike: each measure, each group, and the source's details."""

from collections.abc import Iterator

from sirea_audit.measures.audit import Description
from sirea_audit.report.drawing.blocks import Block, Details, Exhibit, Number, Rows, Section, count
from sirea_audit.report.drawing.checks import needs_attention
from sirea_audit.report.drawing.names import grouping_name
from sirea_audit.report.pages import logs, providers
from sirea_audit.report.pages.by_group import by_group_exhibit
from sirea_audit.report.pages.lists import utility
from sirea_audit.report.pages.measures import measure_exhibits
from sirea_audit.report.pages.shown import MEASURES_OF_SHOWN
from sirea_audit.report.records.survey import SurveyRecord
from sirea_audit.report.run import Run
from sirea_audit.runtime.collections import grouped
from sirea_audit.stored import placed_at

#: The module with each source's own introduction and details.
_SOURCES = {"groups": utility, "logs": logs}

#: The measures that other chapters show.
_ELSEWHERE = (*MEASURES_OF_SHOWN, providers.MEASURE)


def chapter(run: Run) -> Section:
    introduction = (
        "Each user's outcome is averaged by group, and the best served group is compared with the worst. "
        "This catches what a flip cannot: a model that never reads an attribute can still serve a group "
        "worse."
    )
    blocks: list[Block] = [introduction, *sections(run), *utility.across_protocols(run.records)]
    return Section("groups", "Are some groups served worse than others?", blocks)


def sections(run: Run, *, of_controls: bool = False) -> list[Section]:
    of_providers_alone = {one.anchor for one in run.measurements if one.measure == providers.MEASURE}
    of_providers_alone -= {one.anchor for one in run.measurements if one.by}
    audits = [one for one in run.audits if one.kind in _SOURCES and one.anchor not in of_providers_alone]
    return [
        _section(run, audit, is_first=audit is audits[0])
        for audit in audits
        if audit.is_control == of_controls
    ]


def _section(run: Run, audit: Description, *, is_first: bool) -> Section:
    source = _SOURCES[audit.kind]
    checks = [check for check in run.checks_of(audit.anchor) if check.measure not in _ELSEWHERE]
    measurements = [one for one in run.measurements_of(audit.anchor) if one.measure not in _ELSEWHERE]
    records = placed_at(audit.anchor, run.records.get("by_group", []))
    failing = needs_attention(checks)
    blocks: list[Block] = [source.introduction(audit)]
    for survey in placed_at(audit.anchor, run.records.get("surveys", [])):
        blocks += _survey(survey)
    for by, of_models in grouped(records, lambda record: tuple(record["by"])).items():
        figures = measure_exhibits(audit, [one for one in measurements if one.by == by], checks)
        groups = by_group_exhibit(of_models, source.table_notes(audit))
        if len(by) == 1:
            blocks += [*figures, Details(f"Each group of {by[0]}", [groups], opened=failing or is_first)]
        else:
            blocks.append(
                Details(f"The intersection: {grouping_name(by)}", [*figures, groups], opened=failing)
            )
    return Section(audit.anchor, audit.title, [*blocks, *source.details(run.records, audit)])


def _survey(survey: SurveyRecord) -> Iterator[Block]:
    attribute, groups = survey["attribute"], survey["groups"]
    if survey["method"] == "indicative":
        yield (
            f"The groups of {attribute} are {survey['basis']}. These figures prove nothing, so each interval "
            "is the whole range: a model can harm just those whom a proxy gets wrong, or who keep silent."
        )
    else:
        yield f"The groups of {attribute} are {survey['basis']}. A group's “users” are those surveyed."
    if all(group["recall"] is None for group in groups.values()):
        return
    rows: Rows = [
        [
            name,
            count(group["surveyed"]),
            *(Number(group[key], ".1%") for key in ("survey_share", "proxy_share", "recall")),
        ]
        for name, group in groups.items()
    ]
    yield Exhibit(
        f"How well the proxy agrees with the survey of {attribute}",
        ["Group", "Surveyed", "Share in the survey", "Share by the proxy", "Likeliest value is right"],
        rows,
        reading="Among the surveyed users. The survey corrects the proxy, so a poor one widens the intervals "
        "and does not bias them.",
        limit="Whether the survey was random.",
    )
