"""`sirea-audit logs`: groups' rates and exposure, from an impression log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.cli.common import finish
from sirea_audit.cli.gate import Gate
from sirea_audit.cli.grouped import Grouped
from sirea_audit.cli.options import FilesOfItems, Output, option
from sirea_audit.errors import InputError


@dataclass(kw_only=True)
class GroupedInLog(Grouped):
    users: Annotated[
        Path | None, option("user_id and the users' attributes, unless the log holds those.", "FILE")
    ] = None  # type: ignore[assignment]


def logs(
    impressions: Annotated[
        Path,
        typer.Argument(
            help="A file or folder of user_id, item_id, the outcome, and optionally position and score."
        ),
    ],
    *,
    grouped: GroupedInLog,
    output: Output,
    outcome: Annotated[
        str, option("What happened: a column, or a rule like event=click or 'seconds>=30'.", "COLUMN|RULE")
    ] = "clicked",
    weight: Annotated[str | None, option("How many impressions a row stands for.", "COLUMN|none")] = None,
    arm: Annotated[str | None, option("An experiment's arm. Each value is a model.", "COLUMN|none")] = None,
    control: Annotated[str | None, option("The arm that the others are compared with.", "NAME")] = None,
    split: Annotated[
        list[str] | None, option("An arm's planned share of the users; one for each arm.", "ARM=SHARE")
    ] = None,
    period: Annotated[
        str | None, option("Give figures by period, and make --min-ratio a monitor.", "day|week")
    ] = None,
    scheduler: Annotated[str | None, option("A Dask scheduler to share part files on.", "ADDRESS")] = None,
    gate: Gate,
    files: FilesOfItems,
) -> None:
    """Compare groups of users on what a production log says that they were shown, and did."""
    from sirea_audit.logs import log_audit

    audit = grouped.audit_options(gate)
    unwatched = (grouped.max_gap, gate.min_exposure, gate.max_drop, grouped.min_provider_exposure)
    if period and grouped.min_ratio is None and any(limit is not None for limit in unwatched):
        raise InputError(
            "--period watches only --min-ratio, and other limits hold over the whole log, which hides a "
            "recent harm. Add --min-ratio, or leave --period out."
        )
    options = files.options(impressions=impressions, users=grouped.users, items=gate.items)
    result = log_audit(
        impressions,
        grouped.users,
        outcome=outcome,
        weight=weight,
        arm=arm,
        split=_shares(split) if split else None,
        period=period,  # type: ignore[arg-type]
        scheduler=scheduler,
        control=control or gate.live,
        items=gate.items,
        **audit,
        **(options | grouped.file_options),
    )
    thresholds = grouped.thresholds
    if period:
        thresholds = {"drift": thresholds.pop("ratio"), **thresholds}
    finish("logs", gate.checks(result, thresholds), output.options(gate, scheduler=scheduler), result)


def _shares(split: list[str]) -> dict[str, float]:
    pairs = [given.rpartition("=") for given in split]
    try:
        shares = {arm: float(share.removesuffix("%")) for arm, _, share in pairs if arm}
    except ValueError:
        shares = {}
    if len(shares) < len(split):
        raise InputError(f"--split is {split}. Give it once for each arm, as in --split control=50.")
    return shares
