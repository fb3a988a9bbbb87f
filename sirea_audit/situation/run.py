"""From models and data to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.estimate import clustered_mean
from sirea_audit.irt import Calibration, fit_irt
from sirea_audit.runtime.calls import replayable
from sirea_audit.runtime.device import resolve_device
from sirea_audit.runtime.files import PathLike
from sirea_audit.scoring.checked import CheckedModel, require_named
from sirea_audit.scoring.protocol import Model
from sirea_audit.situation.evidence import SituationEvidence
from sirea_audit.situation.flips import Flip
from sirea_audit.situation.measure import Plan, measure
from sirea_audit.situation.result import ModelScores, SituationResult, calibration_settings
from sirea_audit.situation.tasks import Task, require_task


@replayable
def situation_test(
    models: Mapping[str, Model | Sequence[Model]],
    data: Dataset,
    *,
    task: Task,
    flip: Flip,
    item_groups: str | None = None,
    placebo: bool = False,
    calibration: Calibration | PathLike | None = None,
    budget: int | None = None,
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
        placebo: Also flip the columns that `with_placebo` added.
        calibration: Saved curves of the instances, to score the models on.
        budget: With a calibration, test only a sample of this many instances.
        seed: The seed of that sample.
        unknown_users: "exclude" leaves out, and counts, the users that a model has never seen.
        device: Where to fit: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask scheduler.

    Examples:
        >>> from sirea_audit import TopN
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def blind(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = situation_test({"blind": blind}, data, task=TopN(metric="overlap"), flip=Flip("gender"))
        >>> result.models["blind"].mean_sts.estimate
        1.0
    """
    if not isinstance(data, Dataset):
        raise InputError(f"data is a {type(data).__name__}. Pass a Dataset, from Dataset.from_files(...).")
    require_task(task)
    if item_groups is not None and task.instance != "list":
        raise InputError(
            f"item_groups is for lists, and the task is {task}. Use TopN(k=10), or leave it out."
        )
    if not isinstance(flip, Flip):
        raise InputError(f"flip is {flip!r}. Pass one like Flip('gender').")
    if budget is not None and (calibration is None or type(budget) is not int or budget < 1):
        raise InputError(
            f"budget={budget!r} needs to be a number of instances, and to come with a calibration. Run the "
            "full test once, keep result.calibration.save(path), and pass calibration=path."
        )
    if scheduler is None:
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
    evidence = measure(
        replicas, Plan(data, task, flip, placebo, budget, seed, unknown_users, scheduler, item_groups)
    )
    return estimate(evidence, calibration=calibration, device=device, scheduler=scheduler)


def estimate(
    evidence: SituationEvidence,
    *,
    calibration: Calibration | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> SituationResult:
    """Fit Beta-IRT to the evidence, or score it on a calibration."""
    responses, fit = evidence.responses, None
    means = {name: clustered_mean(r.sts, evidence.user) for name, r in responses.items()}
    ability = calibrated = means
    matrix = pd.DataFrame(
        {name: r.sts for name, r in responses.items()}, index=evidence.instances, copy=False
    )
    if calibration is not None and responses:
        ability = calibrated = dict(calibration.score(matrix, users=evidence.user))
        evidence = replace(
            evidence,
            notes=(
                *evidence.notes,
                f"Abilities were scored on a saved calibration of {len(calibration.instances):,} instances.",
            ),
        )
    elif any(response.sts.min() < 1 for response in responses.values()):
        fit = fit_irt(matrix, users=evidence.user, device=device, scheduler=scheduler)
        ability, calibrated = dict(fit.ability_interval), dict(fit.calibrated_ability)
    models = {
        name: ModelScores(
            ability[name], calibrated[name], means[name], r.accuracy, r.changed, r.placebo, r.seeds
        )
        for name, r in responses.items()
    }
    return SituationResult(models, fit, evidence)
