"""`sirea-audit check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.gate import Gate
from sirea_audit.cli.options import Discount, FilesOfItems, FitOptions, Order, Output, gating, limit, option
from sirea_audit.errors import InputError


class TaskName(StrEnum):
    rating = "rating"
    binary = "binary"
    topn = "topn"


def check(
    predictions: Annotated[
        Path, typer.Argument(help="Columns: [model,] user_id, item_id, original, flipped.")
    ],
    *,
    task: Annotated[TaskName, option("What the predictions are.", show_default=False)],
    output: Output,
    test: Annotated[
        Path | None, option("Held-out interactions, for accuracy and topn's ndcg.", "FILE")
    ] = None,
    k: Annotated[int | None, option("The list length for topn; 10 by default.", "N")] = None,
    metric: Annotated[
        str, option("For topn: ndcg, map, recall or mrr; or overlap or rbo, which need no --test.", "NAME")
    ] = "ndcg",
    discount: Discount = "standard",
    scale: Annotated[tuple[float, float] | None, option("Bound ratings to this.", "LOW HIGH")] = None,
    relative: Annotated[
        bool, option("For binary: the smaller probability over the larger.", flag="--relative")
    ] = False,
    attribute: Annotated[str, option("What was flipped, as a label.", "NAME")] = "the attribute",
    min_ability: Annotated[float | None, limit("The least calibrated ability that passes.")] = None,
    tail: Annotated[
        tuple[float, float] | None, gating("At most SHARE of instances may be below STS.", "STS SHARE")
    ] = None,
    gate: Gate,
    allow_invariant: Annotated[
        bool, gating("Accept a model that no flip changes.", flag="--allow-invariant")
    ] = False,
    fitting: FitOptions,
    order: Order = None,
    files: FilesOfItems,
) -> None:
    """Gate models on their predictions before and after a flip. With no threshold, only measure."""
    for flags, meant, given in (
        ("--k, --metric and --discount are", "topn", (k, metric, discount) != (None, "ndcg", "standard")),
        ("--scale is", "rating", scale),
        ("--relative is", "binary", relative),
        ("--items, --item-groups and --min-exposure are", "topn", gate.items),
    ):
        if given and task != meant:
            raise InputError(f"{flags} for --task {meant}, not {task}. Leave that out.")
    from sirea_audit.situation import Binary, Rating, TopN, score_predictions

    lists = TopN(10 if k is None else k, metric=metric, discount=discount)
    result = score_predictions(
        predictions,
        task={"rating": Rating(scale=scale), "binary": Binary(relative=relative), "topn": lists}[task],
        test=test,
        items=gate.items,
        attribute=attribute,
        model=gate.model or "model",
        device=fitting.device,
        scheduler=fitting.scheduler,
        order=order,
        **gate.exposure_options,
        **files.options(predictions=predictions, test=test, items=gate.items),
    )
    below, share = tail or (None, None)
    thresholds = {"ability": {"at_least": min_ability}, "tail": {"below": below, "at_most": share}}
    checks = gate.checks(result, thresholds, allow_invariant=allow_invariant)
    finish("check", checks, output.options(fitting, gate), result)
