"""From models and data to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sirea_audit.data.dataset import Dataset, require_dataset
from sirea_audit.errors import InputError
from sirea_audit.irt import Calibration
from sirea_audit.measures.spec import FRACTION
from sirea_audit.models.checked import CheckedModel, require_named
from sirea_audit.models.protocol import Model
from sirea_audit.outcomes.flip.flips import Flip
from sirea_audit.outcomes.flip.measure import Plan, measure
from sirea_audit.outcomes.flip.source import flip_outcomes
from sirea_audit.outcomes.flip.tasks import Task, require_lists, require_task
from sirea_audit.outcomes.shown import Attention, require_attention
from sirea_audit.runtime.calls import replayable
from sirea_audit.runtime.device import resolve_device
from sirea_audit.runtime.files import PathLike
from sirea_audit.situation.result import SituationResult, calibration_settings


@replayable
def situation_test(
    models: Mapping[str, Model | Sequence[Model]],
    data: Dataset,
    *,
    task: Task,
    flip: Flip,
    item_groups: str | None = None,
    attention: Attention = "rank",
    placebo: bool = False,
    calibration: Calibration | PathLike | None = None,
    budget: int | None = None,
    samples: int | None = None,
    until: float | None = None,
    cache: PathLike | None = None,
    seed: int = 0,
    unknown_users: str = "error",
    device: str = "auto",
    scheduler: str | None = None,
) -> SituationResult:
    """Score each model on the test data as the users are, and as they would be after the flip.

    Args:
        models: The models, by name. A list is one model trained with several seeds: the first is audited,
            and all give the spread.
        data: The users, and their training and test rows.
        task: `Rating()`, `Binary()` or `TopN()`.
        flip: The attributes to change.
        item_groups: For `TopN`, a column of `data.items` with each item's categories, for `assert_exposure`.
        attention: "rank" weighs the exposure at rank r by 1 / log₂(r + 1). "flat" weighs all ranks alike.
        placebo: Also flip the columns that `with_placebo` added.
        calibration: Saved curves of the instances, to score the models on.
        budget: Test a random sample of at most this many instances. It needs a calibration, `until` or
            `samples`.
        samples: For a model that samples, how many answers to ask for on each side. Its ability is then
            its agreement across the flip, over its agreement with itself.
        until: Ask in batches, and stop once every model is certainly above or below this ability.
        cache: A folder for the answers of the built-in networks, and of models with a `cache_key`, so that an
            interrupted test resumes.
        seed: The seed of the sample of instances.
        unknown_users: "exclude" leaves out, and counts, the users that a model has never seen.
        device: Where to fit: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask scheduler.

    Examples:
        >>> from sirea_audit import Flip, TopN
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def blind(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = situation_test({"blind": blind}, data, task=TopN(metric="overlap"), flip=Flip("gender"))
        >>> result.models["blind"].mean_sts.estimate
        1.0
    """
    require_dataset(data)
    require_task(task)
    require_lists(task, item_groups)
    require_attention(attention)
    if not isinstance(flip, Flip):
        raise InputError(f"flip is {flip!r}. Pass one like Flip('gender').")
    _require_sampling(calibration is not None, budget, samples, until)
    if scheduler is None and device != "auto":
        resolve_device(device)
    replicas = {}
    for name, given in require_named(models).items():
        several = given if isinstance(given, list | tuple) and given else [given]
        replicas[name] = [CheckedModel(name, model) for model in several]
    if calibration is not None:
        if not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration)
        own = task.resolved(data.test, data.rating_scale)
        wanted = calibration_settings(own.name, str(flip), own.settings() | flip.settings(data.users))
        if calibration.settings and dict(calibration.settings) != wanted:
            raise InputError(
                f"the calibration was made for {dict(calibration.settings)}, and this test is {wanted}. "
                "Use the calibration of the same task and flip."
            )
    plan = Plan(data, task, flip, placebo, budget, seed, unknown_users, scheduler, item_groups)
    folder = None if cache is None else Path(cache)
    evidence = measure(replicas, replace(plan, samples=samples or 1, until=until, cache=folder))
    return SituationResult(
        flip_outcomes(evidence, attention, calibration=calibration, device=device, scheduler=scheduler)
    )


def _require_sampling(calibrated: bool, budget: int | None, samples: int | None, until: float | None) -> None:
    if samples is not None and (type(samples) is not int or samples < 2):
        raise InputError(
            f"samples is {samples!r}, and a model's agreement with itself takes at least 2 answers. "
            "Pass a number like samples=4, or leave it out for a model that does not sample."
        )
    if until is not None and FRACTION.require("until", until) in (0, 1):
        raise InputError(f"until is {until!r}. Give the ability that you gate on, like until=0.95.")
    if calibrated and (samples or until):
        raise InputError("a calibration serves neither samples= nor until=, which need none. Leave it out.")
    if budget is not None and (not (calibrated or samples or until) or type(budget) is not int or budget < 1):
        raise InputError(
            f"budget={budget!r} needs to be a number of instances, and to come with a calibration or with "
            "until=. Pass until=0.95, say, or keep result.calibration.save(path) from a full test and pass "
            "calibration=path."
        )
