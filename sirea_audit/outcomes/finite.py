"""A claim about a stated number of users, and not about whoever may come."""

from dataclasses import replace
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from sirea_audit.errors import InputError, require_count
from sirea_audit.outcomes.table import UserOutcomes

PopulationSize: TypeAlias = int | Literal["all"] | None
Table = TypeVar("Table", bound=UserOutcomes)


def require_population(population: object) -> PopulationSize:
    if population is None:
        return None
    if isinstance(population, str):
        if population != "all":
            raise InputError(f"population is {population!r}. Give the number of users, or 'all'.")
        return "all"
    return require_count("population", population)


def of_population(outcomes: Table, population: PopulationSize) -> Table:
    """The same table, whose tested users are a random sample of so many, or are "all" of them.

    The arms of an experiment remain samples, since each might have had the other's users.
    """
    if population is None:
        return outcomes
    if outcomes.survey is not None:
        raise InputError(
            "population= (--population) cannot narrow the intervals of estimated groups, whose error is "
            "mostly the survey's. Leave it out."
        )
    tested = int(np.any([column.tested for column in outcomes.models.values()], axis=0).sum())
    size = tested if population == "all" else population
    if size < tested:
        raise InputError(
            f"population is {size:,}, but {tested:,} users were tested. Give the number of users that they "
            "were drawn from, or 'all' if they are everyone."
        )
    whom = (
        f"the {size:,} tested users"
        if size == tested
        else f"the {size:,} users whom the {tested:,} tested were drawn from"
    )
    origin = replace(
        outcomes.origin,
        population=size,
        # A baseline's narrow intervals must not stand in for a claim about other users.
        settings={**outcomes.origin.settings, "population": "finite"},
        notes=(*outcomes.origin.notes, f"The groups' intervals cover only {whom}, and no new user."),
    )
    groupings = tuple(replace(grouping, population=size) for grouping in outcomes.groupings)
    return replace(outcomes, origin=origin, groupings=groupings)
