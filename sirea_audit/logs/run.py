"""From a log and its users to a result."""

from collections.abc import Mapping
from typing import Literal, Unpack

from sirea_audit.data.estimated import Attributes
from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.logs.result import LogResult
from sirea_audit.outcomes.estimates import with_estimates
from sirea_audit.outcomes.finite import PopulationSize, of_population, require_population
from sirea_audit.outcomes.log.request import LogRequest
from sirea_audit.outcomes.log.source import log_outcomes
from sirea_audit.outcomes.shown import Attention
from sirea_audit.verdicts import MINIMUM_USERS


def log_audit(
    impressions: TableSource,
    users: TableSource | None = None,
    *,
    by: Attributes | None = None,
    outcome: str = "clicked",
    weight: str | None = None,
    arm: str | None = None,
    control: str | None = None,
    split: Mapping[str, float] | None = None,
    items: TableSource | None = None,
    item_groups: str | None = None,
    providers: str | None = None,
    attention: Attention = "rank",
    period: Literal["day", "week"] | None = None,
    min_group_size: int = MINIMUM_USERS,
    population: PopulationSize = None,
    name: str = "log",
    scheduler: str | None = None,
    **options: Unpack[FileOptions],
) -> LogResult:
    """Compare groups of users on what a production log says that they were shown, and did.

    A group's rate is the mean of its users' rates. Repeated impressions and users who never click count.
    The log is read in batches, and the result's notes say how it was read.

    Args:
        impressions: A file, a folder of files or a DataFrame, with a row an impression: `user_id`,
            `item_id`, the outcome, and optionally `position`, `score` and `timestamp`. A row may also be a
            page of items, an event, or a count of impressions.
        users: `user_id` and the users' attributes. Leave it out if the log holds the attributes.
        by: The attributes to group by, of which one may be `Estimated`. With several, their intersection is
            compared too. Optional with `providers`.
        outcome: The column of what happened: 0 or 1, true or false, a fraction, an amount or an event's
            name. Or a rule, such as "watch_ratio>=2", "event=click" or "seconds/60" (capped at 1).
        weight: The column that says how many impressions a row stands for, or "none".
        arm: A column of the log, or else of the users, each of whose values is a model. Without one, the
            model is called `model`. "none" says that no column holds arms.
        control: The arm that the others are compared with. The default is one with a name like `control`
            or `live`, or else the first in sorted order.
        split: The arms' planned shares of the users, such as `{"control": 90, "treatment": 10}`. Without
            it, only a group whose split differs from the others' shows a sample-ratio mismatch.
        items: `item_id` and the columns `item_groups` and `providers`.
        item_groups: The items' categories, for exposure.
        providers: The column with each item's seller or creator, or a group of them.
        attention: "rank" weighs the exposure at rank r by 1 / log₂(r + 1), if positions were logged.
            "flat" weighs all alike, as in a grid.
        period: "day" or "week", for figures by period of `timestamp`, and for `assert_no_drift`.
        min_group_size: A smaller group makes a check inconclusive.
        population: The number of users that the tested ones are a random sample of, or "all" if they are
            everyone. Intervals narrow, and then say nothing of new users.
        name: What the report and a baseline call this log.
        scheduler: The address of a Dask scheduler, whose workers share the part files of a folder.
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
    request = LogRequest(
        impressions=impressions,
        users=users,
        by=by,
        outcome=outcome,
        weight=weight,
        arm=arm,
        control=control,
        split=split,
        items=items,
        item_groups=item_groups,
        providers=providers,
        attention=attention,
        period=period,
        min_group_size=min_group_size,
        name=name,
        scheduler=scheduler,
        options=options,
    )
    return LogResult(of_population(with_estimates(log_outcomes(request)), population))
