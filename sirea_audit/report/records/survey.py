"""How an attribute was estimated, as `results.json` holds it."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from sirea_audit.outcomes.estimates import how_estimated
from sirea_audit.outcomes.survey import Method
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.stored import Count, Figure, Placed
from sirea_audit.verdicts import FEWEST_NAMED, MINIMUM_USERS


class Agreement(TypedDict):
    """Among the `surveyed`.

    `recall` is the share of them whose likeliest value is this one, as it should be.
    """

    surveyed: Count
    survey_share: Figure
    proxy_share: Figure
    recall: Figure


class SurveyRecord(Placed):
    attribute: str
    method: Method
    basis: str
    surveyed: Count
    groups: dict[str, Agreement]


def survey_records(outcomes: UserOutcomes) -> Iterator[dict[str, Any]]:
    survey = outcomes.survey
    if survey is None:
        return
    table = survey.agreement()
    table = table[table["surveyed"] >= FEWEST_NAMED]
    # A figure of a few people would tell of each of them.
    table.loc[table["surveyed"] < MINIMUM_USERS, ["survey_share", "proxy_share", "recall"]] = np.nan
    yield {
        "attribute": survey.asked.attribute,
        "method": survey.method,
        "basis": how_estimated(survey),
        "surveyed": survey.surveyed,
        "groups": table.to_dict("index"),
    }
