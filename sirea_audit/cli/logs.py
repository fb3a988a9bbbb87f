"""`sirea-audit logs`: groups' rates and exposure, from an impression log."""

from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.gate import Gate
from sirea_audit.cli.options import FilesOfItems, Grouped, Output, option


def logs(
    impressions: Annotated[
        Path,
        typer.Argument(
            help="A file or folder of user_id, item_id, the outcome, and optionally position and score."
        ),
    ],
    *,
    grouped: Grouped,
    output: Output,
    outcome: Annotated[
        str, option("What happened: 0 or 1, true or false, or a fraction.", "COLUMN")
    ] = "clicked",
    arm: Annotated[str | None, option("An experiment's arm. Each value is a model.", "COLUMN")] = None,
    control: Annotated[str | None, option("The arm that the others are compared with.", "NAME")] = None,
    gate: Gate,
    files: FilesOfItems,
) -> None:
    """Compare groups of users on what a production log says that they were shown, and did."""
    from sirea_audit.logs import log_audit

    options = files.options(impressions=impressions, users=grouped.users, items=gate.items)
    options["missing_values"] = grouped.missing or None
    result = log_audit(
        impressions,
        grouped.users,
        by=grouped.by,
        outcome=outcome,
        arm=arm,
        control=control or gate.live,
        items=gate.items,
        item_groups=gate.item_groups,
        min_group_size=grouped.min_group_size,
        population=grouped.population_size,
        **options,
    )
    thresholds = {"ratio": {"at_least": grouped.min_ratio}, "gap": {"at_most": grouped.max_gap}}
    finish("logs", result, gate.checks(result, thresholds), output, gate)
