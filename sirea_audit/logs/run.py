"""From a log and its users to a result."""

from collections.abc import Sequence
from typing import Unpack

from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.logs.result import LogResult
from sirea_audit.outcomes.finite import PopulationSize, of_population, require_population
from sirea_audit.outcomes.log.read import read_log
from sirea_audit.outcomes.log.source import log_outcomes
from sirea_audit.verdicts import MINIMUM_USERS


def log_audit(
    impressions: TableSource,
    users: TableSource,
    *,
    by: str | Sequence[str],
    outcome: str = "clicked",
    arm: str | None = None,
    control: str | None = None,
    items: TableSource | None = None,
    item_groups: str | None = None,
    min_group_size: int = MINIMUM_USERS,
    population: PopulationSize = None,
    name: str = "log",
    **options: Unpack[FileOptions],
) -> LogResult:
    """Compare groups of users on what a production log says that they were shown, and did.

    A group's rate is the mean of its users' rates. Repeated impressions and users who never click count.
    The log is read once, in batches.

    Args:
        impressions: A file, a folder of files or a DataFrame, with a row an impression: `user_id`,
            `item_id`, the outcome, and optionally `position` and `score`.
        users: `user_id` and the users' attributes.
        by: The attributes to group by. With several, their intersection is compared too.
        outcome: The column of what happened: 0 or 1, true or false, or a fraction.
        arm: A column of the log, or else of the users, each of whose values is a model. Without one, the
            model is called `model`.
        control: The arm that the others are compared with. The default is one with a name like `control`
            or `live`, or else the first in sorted order.
        items: `item_id` and the column `item_groups`.
        item_groups: The items' categories, for exposure.
        min_group_size: A smaller group makes a check inconclusive.
        population: The number of users that the tested ones are a random sample of, or "all" if they are
            everyone. Intervals narrow, and then say nothing of new users.
        name: What the report and a baseline call this log.
        **options: How the files are written, as in `Dataset.from_files`.

    Examples:
        >>> import pandas as pd
        >>> users = pd.DataFrame({"user_id": range(100), "gender": ["F", "M"] * 50})
        >>> log = pd.DataFrame({"user_id": list(range(100)) * 4, "item_id": "job", "clicked": 0})
        >>> log.loc[:99, "clicked"] = 1
        >>> log.loc[101:199:2, "clicked"] = 1
        >>> log_audit(log, users, by="gender").ratio("model").estimate
        0.5
    """
    population = require_population(population)
    evidence = read_log(
        impressions,
        users,
        by=by,
        outcome=outcome,
        arm=arm,
        control=control,
        items=items,
        item_groups=item_groups,
        min_group_size=min_group_size,
        name=name,
        **options,
    )
    return LogResult(of_population(log_outcomes(evidence), population))
