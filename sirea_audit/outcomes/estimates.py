"""What a table of outcomes says, doubts and gives up where its groups are estimated."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import pandas as pd

from sirea_audit.data.reading.names import plain_name
from sirea_audit.doubts import Doubt
from sirea_audit.outcomes.survey import FEWEST_FOR_PROXY, Survey
from sirea_audit.outcomes.table import UserOutcomes

Table = TypeVar("Table", bound=UserOutcomes)

_NAMES_A_WEIGHT = re.compile(r"(survey|sampl(e|ing)|design|ipw)(weight|wt|wgt)s?")


def with_estimates(outcomes: Table) -> Table:
    """The same table, if every group is known."""
    survey = outcomes.survey
    if survey is None:
        return outcomes
    attribute = survey.asked.attribute
    basis = "indicative" if survey.method == "indicative" else "random survey"
    origin = replace(
        outcomes.origin,
        title=f"{outcomes.origin.title}, with {attribute} estimated",
        # A baseline of known groups, or of indicative ones, must not stand in for these.
        settings={**outcomes.origin.settings, "estimated": f"{attribute} ({basis})"},
        notes=(*outcomes.origin.notes, f"The groups are {how_estimated(survey)}."),
    )
    # A segment of a diagnosis quotes its column's values, and would take the surveyed for the whole group.
    private, attributes = set(map(plain_name, survey.asked.columns)), outcomes.background.attributes
    attributes = attributes[[column for column in attributes if plain_name(str(column)) not in private]]
    doubts = [
        replace(doubt, by=grouping.by)
        for doubt in _doubts(survey, outcomes)
        for grouping in outcomes.groupings
        if grouping.membership is not None
    ]
    return replace(
        outcomes,
        origin=origin,
        background=replace(outcomes.background, attributes=attributes),
        doubts=(*outcomes.doubts, *doubts),
    )


def how_estimated(survey: Survey) -> str:
    labels = f"{survey.surveyed:,} users"
    if survey.method == "survey_and_proxy":
        return f"estimated from a random survey of {labels}, and the proxy's probabilities"
    if survey.method == "indicative":
        sources = [f"the values of {labels}"] if survey.surveyed else []
        if survey.has_proxy.any():
            sources.append("the proxy's probabilities")
        return f"only indicative, being made from {' and '.join(sources)}, with no random survey"
    alone = f"estimated from a random survey of {labels} alone"
    if survey.has_proxy.any() and not survey.lists_only_surveyed:
        return f"{alone}: the proxy is used from {FEWEST_FOR_PROXY} surveyed users who have probabilities"
    return alone


def _doubts(survey: Survey, outcomes: UserOutcomes) -> Iterator[Doubt]:
    attribute = survey.asked.attribute
    if survey.method == "indicative":
        why = (
            "Probabilities alone prove nothing: a model can harm just the people whom the proxy gets wrong."
            if not survey.surveyed
            else f"The {survey.surveyed:,} users with a {attribute} are not declared a random sample, and "
            "those who are served worst may be the least likely to give theirs."
        )
        yield Doubt(
            "no_random_survey",
            f"The figures by {attribute} are only indicative. {why}",
            f"Ask users drawn at random for their {attribute}, and give random_sample=True "
            "(--random-sample).",
            blocks=True,
            is_final=True,
        )
        return
    known = {}
    for model, column in outcomes.models.items():
        known[f"{outcomes.outcome.name} under {model}"] = column.value
        known[f"share tested with {model}"] = column.tested * 1.0
    signs = chain(_unused_weights(survey, outcomes.background.attributes), survey.signs_of_selection(known))
    sign = next(signs, None)
    if sign is not None:
        yield Doubt(
            "no_random_survey",
            f"The users with a {attribute} do not look like a random sample: {sign}.",
            "Give only surveyed values, and only the users that the survey was drawn from. If their chances "
            "differed, give weight= (--survey-weight).",
            blocks=True,
        )


def _unused_weights(survey: Survey, users: pd.DataFrame) -> Iterator[str]:
    if survey.asked.weight is not None:
        return
    for column in users:
        if (
            _NAMES_A_WEIGHT.fullmatch(plain_name(str(column)))
            and users[column][survey.label >= 0].nunique() > 1
        ):
            yield f"the users' {column} says that their chances differed, and is not used"
