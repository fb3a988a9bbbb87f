"""`sirea-audit check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli import common, shown
from sirea_audit.errors import InputError, examples
from sirea_audit.runtime.options import RunOptions


class TaskName(StrEnum):
    rating = "rating"
    binary = "binary"
    topn = "topn"


def _gate(text: str, metavar: str = "X") -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=text, rich_help_panel="Gate")
    return option


def check(
    predictions: Annotated[
        Path, typer.Argument(help="Columns: [model,] user_id, item_id, original, flipped.")
    ],
    task: Annotated[TaskName, typer.Option(help="What the predictions are.", show_default=False)],
    out: common.Out,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Held-out interactions, for accuracy and topn's ndcg.")
    ] = None,
    k: Annotated[
        int | None, typer.Option(metavar="N", help="The list length for topn; 10 by default.")
    ] = None,
    metric: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="For topn: ndcg, map, recall or mrr; or overlap or rbo, which need no --test.",
        ),
    ] = "ndcg",
    discount: Annotated[str, typer.Option(metavar="standard|jarvelin", help="nDCG's discount.")] = "standard",
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Bound ratings to this.")
    ] = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="For binary: the smaller probability over the larger.")
    ] = False,
    items: shown.Items = None,
    item_groups: shown.ItemGroups = None,
    attribute: Annotated[
        str, typer.Option(metavar="NAME", help="What was flipped, as a label.")
    ] = "the attribute",
    model: common.ModelName = None,
    min_ability: Annotated[float | None, _gate("The least calibrated ability that passes.")] = None,
    tail: Annotated[
        tuple[float, float] | None, _gate("At most SHARE of instances may be below STS.", "STS SHARE")
    ] = None,
    min_exposure: shown.MinExposure = None,
    only: shown.Only = None,
    baseline: common.BaselineFile = None,
    against: common.Against = None,
    max_drop: common.MaxDrop = None,
    measure: shown.Compared = None,
    save_baseline: common.SaveBaseline = None,
    allow_invariant: Annotated[
        bool,
        typer.Option(
            "--allow-invariant", help="Accept a model that no flip changes.", rich_help_panel="Gate"
        ),
    ] = False,
    history: common.HistoryFile = None,
    label: common.Label = "",
    accept: common.Accept = None,
    strict: common.Strict = False,
    device: common.Device = "auto",
    scheduler: common.Scheduler = None,
    show_ids: common.ShowIds = False,
    export: common.Export = False,
    verbose: common.Verbose = False,
    order: common.Order = None,
    columns: common.Columns = None,
    names: common.Names = None,
    item_separator: common.ItemSeparator = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    separator: common.Separator = None,
) -> None:
    """Gate models on their predictions before and after a flip. With no threshold, only measure."""
    common.require_comparison(baseline, against, max_drop)
    if task != "topn" and (k is not None or metric != "ndcg" or discount != "standard"):
        raise InputError(f"--k, --metric and --discount are for --task topn, not {task}. Leave them out.")
    if task != "rating" and scale is not None:
        raise InputError(f"--scale is for --task rating, not {task}. Leave it out.")
    if task != "binary" and relative:
        raise InputError(f"--relative is for --task binary, not {task}. Leave it out.")
    if task != "topn" and (items or item_groups or min_exposure is not None):
        raise InputError(f"--items, --item-groups and --min-exposure are for --task topn, not {task}.")
    shown.require_exposure_options(items, item_groups, min_exposure, max_drop, measure, {"--only": only})
    from sirea_audit.core.measures import ABILITY, EXPOSURE, FRACTION
    from sirea_audit.gate.baseline import Baseline
    from sirea_audit.gate.policy import Policy
    from sirea_audit.gate.regression import check_regression
    from sirea_audit.gate.threshold import check_tail, check_threshold
    from sirea_audit.situation import Binary, Rating, TopN, score_predictions

    for flag, limit in (
        ("--min-ability", min_ability),
        ("--min-exposure", min_exposure),
        ("--max-drop", max_drop),
    ):
        if limit is not None:
            FRACTION.require(flag, limit)
    if baseline is not None:
        Baseline.load(baseline)
    lists = TopN(10 if k is None else k, metric=metric, discount=discount)
    files = {"predictions": predictions, "test": test, "items": items}
    result = score_predictions(
        predictions,
        task=Rating(scale=scale)
        if task == "rating"
        else Binary(relative=relative)
        if task == "binary"
        else lists,
        test=test,
        items=items,
        item_groups=item_groups,
        attribute=attribute,
        model=model or "model",
        device=device,
        scheduler=scheduler,
        order=order,
        **common.file_options(columns, decimal, encoding, separator, names, item_separator, files),
    )
    if model is not None and model not in result.models:
        raise InputError(f"{predictions} has no model {model!r}. Use one of: {examples(result.models, 10)}.")
    reference = against if baseline is None else None
    gated = [model] if model else [name for name in result.models if name != reference] or list(result.models)
    checks, policy = [], Policy.of(accept, allow_invariant=allow_invariant, strict=strict)
    for name in gated:
        if min_ability is not None:
            checks.append(check_threshold(result, name, ABILITY, min_ability, policy=policy))
        if tail is not None:
            checks.append(check_tail(result, name, *tail, policy=policy))
        if min_exposure is not None:
            checks.append(
                check_threshold(result, name, EXPOSURE, min_exposure, policy=policy, only=only or None)
            )
        if max_drop is not None:
            checks.append(
                check_regression(
                    result,
                    name,
                    max_drop=max_drop,
                    against=against,
                    baseline=baseline,
                    measure=measure,
                    policy=policy,
                    only=only or None,
                )
            )
    options = RunOptions(
        report=out,
        device=device,
        scheduler=scheduler,
        baseline=baseline,
        save_baseline=save_baseline,
        show_ids=show_ids,
        export=export,
        verbose=verbose,
        strict=strict,
        history=history,
        label=label,
    )
    common.finish("check", result, checks, options)
