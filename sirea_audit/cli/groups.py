"""`sirea-audit groups`: utility by group, from saved recommendations."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli import by_group, common, shown
from sirea_audit.runtime.options import RunOptions


def groups(
    recommendations: Annotated[
        Path,
        typer.Argument(
            help="Rows of user_id, item_id, score or rank, and optionally model; or a list a user."
        ),
    ],
    *,
    test: Annotated[
        Path, typer.Option(metavar="FILE", help="Held-out user_id and item_id, and optionally rating.")
    ],
    users: by_group.Users,
    by: by_group.By,
    out: common.Out,
    train: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Training rows, for popularity, retention and profile size."),
    ] = None,
    items: shown.Items = None,
    item_groups: shown.ItemGroups = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME[@K]", help="ndcg, map, mrr, recall or precision.")
    ] = "ndcg@10",
    discount: Annotated[str, typer.Option(metavar="standard|jarvelin", help="nDCG's discount.")] = "standard",
    gain: Annotated[str, typer.Option(metavar="rating|count|binary", help="A test item's worth.")] = "rating",
    max_gap: by_group.MaxGap = None,
    min_ratio: by_group.MinRatio = None,
    min_exposure: shown.MinExposure = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="history|parity",
            help="Hold exposure to each group's --train items (the default), or to equal shares.",
            rich_help_panel="Gate",
        ),
    ] = None,
    only: shown.Only = None,
    max_leakage: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="The highest AUC of guessing the group from a list.", rich_help_panel="Gate"
        ),
    ] = None,
    min_group_size: by_group.MinGroupSize = 20,
    model: common.ModelName = None,
    baseline: common.BaselineFile = None,
    against: common.Against = None,
    max_drop: common.MaxDrop = None,
    measure: shown.Compared = None,
    save_baseline: common.SaveBaseline = None,
    history: common.HistoryFile = None,
    label: common.Label = "",
    accept: common.Accept = None,
    strict: common.Strict = False,
    export: common.Export = False,
    verbose: common.Verbose = False,
    missing: by_group.Missing = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="How to read 01/02/2024.", rich_help_panel="Reading files"
        ),
    ] = None,
    order: common.Order = None,
    drop_train_items: Annotated[
        bool, typer.Option("--drop-train-items", help="Take each user's --train items off their list.")
    ] = False,
    keep_repeats: Annotated[
        bool,
        typer.Option("--keep-repeats", help="Users come back to items: keep test pairs that are in --train."),
    ] = False,
    columns: common.Columns = None,
    names: common.Names = None,
    item_separator: common.ItemSeparator = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    separator: common.Separator = None,
) -> None:
    """Measure how well saved recommendations serve each group of users, and what they show to it."""
    from sirea_audit.core.grouping import groupings
    from sirea_audit.core.measures import EXPOSURE, GAP, LEAKAGE, RATIO
    from sirea_audit.data import Dataset
    from sirea_audit.data.assembly import Assembly
    from sirea_audit.gate.policy import Policy
    from sirea_audit.groups import group_audit
    from sirea_audit.metrics.ranking import Metric
    from sirea_audit.scoring.lists import load_lists

    common.require_comparison(baseline, against, max_drop)
    Metric.parse(metric, discount=discount, gain=gain)
    given = {"--reference": reference, "--only": only}
    shown.require_exposure_options(items, item_groups, min_exposure, max_drop, measure, given)
    by_group.require_limits(
        {
            "--max-gap": max_gap,
            "--min-ratio": min_ratio,
            "--min-exposure": min_exposure,
            "--max-leakage": max_leakage,
            "--max-drop": max_drop,
        }
    )
    files = {"recommendations": recommendations, "test": test, "train": train, "users": users, "items": items}
    options = common.file_options(columns, decimal, encoding, separator, names, item_separator, files)
    assembly = Assembly(
        None,
        {**options, "missing_values": missing or None, "day_first": day_first},
        keep_repeats=keep_repeats,
        unrated=["train"] if gain == "rating" else ["train", "test"],
    )
    attributes = by_group.attributes(by)
    groupings(assembly.people(users).frame, attributes)  # Before any large file is read.
    data = Dataset(**assembly.of_parts(train, test, users, items))
    lists = load_lists(recommendations, data, order=order, drop_train_items=drop_train_items, **options)
    result = group_audit(
        lists,
        data,
        by=attributes,
        metric=metric,
        discount=discount,
        gain=gain,
        min_group_size=min_group_size,
        item_groups=item_groups,
    )
    gated = list(result.models) if model is None else [model]
    result.overall(gated[0])
    checks = by_group.checks(
        result,
        gated,
        {GAP: max_gap, RATIO: min_ratio, EXPOSURE: min_exposure, LEAKAGE: max_leakage},
        Policy.of(accept, strict=strict),
        max_drop=max_drop,
        against=against,
        baseline=baseline,
        measure=measure,
        reference=reference,
        only=only or None,
    )
    ending = RunOptions(
        report=out,
        export=export,
        verbose=verbose,
        strict=strict,
        baseline=baseline,
        save_baseline=save_baseline,
        history=history,
        label=label,
    )
    common.finish("groups", result, checks, ending)
