"""`sirea-audit logs`: groups' rates and exposure, from an impression log."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli import by_group, common, shown
from sirea_audit.runtime.options import RunOptions


def logs(
    impressions: Annotated[
        Path,
        typer.Argument(
            help="A file or folder of user_id, item_id, the outcome, and optionally position and score."
        ),
    ],
    *,
    users: by_group.Users,
    by: by_group.By,
    out: common.Out,
    outcome: Annotated[
        str, typer.Option(metavar="COLUMN", help="What happened: 0 or 1, true or false, or a fraction.")
    ] = "clicked",
    arm: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="An experiment's arm. Each value is a model.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="NAME", help="The arm that the others are compared with.")
    ] = None,
    items: shown.Items = None,
    item_groups: shown.ItemGroups = None,
    min_ratio: by_group.MinRatio = None,
    max_gap: by_group.MaxGap = None,
    min_exposure: shown.MinExposure = None,
    only: shown.Only = None,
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
    columns: common.Columns = None,
    names: common.Names = None,
    item_separator: common.ItemSeparator = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    separator: common.Separator = None,
) -> None:
    """Compare groups of users on what a production log says that they were shown, and did."""
    from sirea_audit.core.measures import EXPOSURE, GAP, RATIO
    from sirea_audit.gate.policy import Policy
    from sirea_audit.logs import log_audit

    common.require_comparison(baseline, against, max_drop)
    shown.require_exposure_options(items, item_groups, min_exposure, max_drop, measure, {"--only": only})
    by_group.require_limits(
        {
            "--min-ratio": min_ratio,
            "--max-gap": max_gap,
            "--min-exposure": min_exposure,
            "--max-drop": max_drop,
        }
    )
    files = {"impressions": impressions, "users": users, "items": items}
    options = common.file_options(columns, decimal, encoding, separator, names, item_separator, files)
    options["missing_values"] = missing or None
    result = log_audit(
        impressions,
        users,
        by=by_group.attributes(by),
        outcome=outcome,
        arm=arm,
        control=control or (against if baseline is None else None),
        items=items,
        item_groups=item_groups,
        min_group_size=min_group_size,
        **options,
    )
    gated = list(result.models) if model is None else [model]
    result._arm(gated[0])
    checks = by_group.checks(
        result,
        gated,
        {RATIO: min_ratio, GAP: max_gap, EXPOSURE: min_exposure},
        Policy.of(accept, strict=strict),
        max_drop=max_drop,
        against=against,
        baseline=baseline,
        measure=measure,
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
    common.finish("logs", result, checks, ending)
