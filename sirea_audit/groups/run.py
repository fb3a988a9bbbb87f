"""`group_audit`."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from sirea_audit.data.dataset import Dataset, require_dataset
from sirea_audit.data.estimated import Attributes
from sirea_audit.data.tables import TableSource
from sirea_audit.errors import require_count
from sirea_audit.groups.result import GroupResult
from sirea_audit.metrics.ranking import Metric
from sirea_audit.outcomes.estimates import with_estimates
from sirea_audit.outcomes.finite import PopulationSize, of_population, require_population
from sirea_audit.outcomes.grouping import require_by
from sirea_audit.outcomes.lists.folds import GivenSplit, Splitter
from sirea_audit.outcomes.lists.held_out import ListSettings
from sirea_audit.outcomes.lists.source import list_outcomes
from sirea_audit.outcomes.shown import Attention, require_attention
from sirea_audit.runtime.cache import Cache
from sirea_audit.runtime.calls import replayable
from sirea_audit.runtime.files import PathLike
from sirea_audit.verdicts import MINIMUM_USERS

if TYPE_CHECKING:
    from sirea_audit.papers.protocols import Splits


@replayable
def group_audit(
    models: Mapping[str, Any] | TableSource,
    data: Dataset,
    *,
    by: Attributes | None = None,
    metric: str = "ndcg@10",
    discount: str = "standard",
    gain: str = "rating",
    protocol: "str | Splits" = "given",
    min_group_size: int = MINIMUM_USERS,
    population: PopulationSize = None,
    predicts_ratings: Collection[str] = (),
    item_groups: str | None = None,
    providers: str | None = None,
    attention: Attention = "rank",
    unknown_users: str = "error",
    seed: int = 0,
    cache: PathLike | None = None,
    scheduler: str | None = None,
) -> GroupResult:
    """Measure each model's utility for each group of each attribute in `by`, and of their intersection.

    Args:
        models: Models by name. Saved lists are a path or a DataFrame in place of a model, or in place of
            the whole mapping; `load_lists` reads them with options.
        data: The interactions and the users' attributes.
        by: The attributes to group by. "age_band" is made from `age`, and one may be `Estimated`. Optional
            with `providers`.
        metric: "ndcg", "map", "mrr", "recall" or "precision", with `@k` for a cut.
        discount: nDCG's discount: "standard" or "jarvelin".
        gain: A test item's worth: "rating", "count" or "binary". A row that is not relevant has none.
        protocol: "given" uses the data's own split. "users", "balanced" and "u1r" split it anew, so they
            take trainers: objects with `train(data) -> model`.
        min_group_size: A smaller group leaves a check inconclusive.
        population: The number of users that the tested ones are a random sample of, or "all" if they are
            everyone. Intervals narrow, and then say nothing of new users.
        predicts_ratings: The names of the models whose scores are ratings.
        item_groups: A column of `data.items` to split exposure by.
        providers: A column of `data.items` with each item's seller or creator, or a group of them.
        attention: "rank" weighs the exposure at rank r by 1 / log₂(r + 1). "flat" weighs all ranks alike.
        unknown_users: "exclude" leaves out, and counts, users that a model never saw.
        seed: The seed of the splits and the resampling.
        cache: A folder that keeps the results of trainers that have a `cache_key`, and the fits of leakage.
        scheduler: The address of a Dask scheduler to spread the work on.

    Examples:
        >>> from sirea_audit import Dataset
        >>> users = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]})
        >>> data = Dataset.from_files(test=pd.DataFrame({"user_id": [1, 2], "item_id": "a"}), users=users)
        >>> saved = pd.DataFrame({"user_id": [1, 2], "items": [["b", "a"], ["a", "b"]]})
        >>> group_audit({"live": saved}, data, by="gender", metric="mrr").scores["live"].tolist()
        [0.5, 1.0]
    """
    require_dataset(data)
    population = require_population(population)
    settings = ListSettings(
        by=require_by(by, providers),
        metric=Metric.parse(metric, discount=discount, gain=gain),
        splitter=_splitter(protocol),
        min_group_size=require_count("min_group_size", min_group_size),
        predicts_ratings=predicts_ratings,
        item_groups=item_groups,
        providers=providers,
        attention=require_attention(attention),
        unknown_users=unknown_users,
        seed=require_count("seed", seed, least=0),
        cache=Cache.at(cache),
        scheduler=scheduler,
    )
    return GroupResult(of_population(with_estimates(list_outcomes(models, data, settings)), population))


def _splitter(protocol: "str | Splits") -> Splitter:
    """The papers' protocols are loaded only when one is asked for."""
    if protocol == "given":
        return GivenSplit()
    from sirea_audit.papers.protocols import Splits

    return protocol if isinstance(protocol, Splits) else Splits(protocol)
