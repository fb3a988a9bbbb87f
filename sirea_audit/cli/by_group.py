"""What the commands that compare groups share: their options, and the checks that those ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.core.check import Check
    from sirea_audit.core.measures import Measure
    from sirea_audit.gate.policy import Policy

Users = Annotated[Path, typer.Option(metavar="FILE", help="user_id and the users' attributes.")]
By = Annotated[
    list[str],
    typer.Option(metavar="COLUMN[,COLUMN]", help="Attributes to group by; age_band is made from age."),
]
MaxGap = Annotated[
    float | None,
    typer.Option(metavar="X", help="The widest gap allowed between two groups.", rich_help_panel="Gate"),
]
MinRatio = Annotated[
    float | None,
    typer.Option(
        metavar="X", help="The least ratio of the worst group's mean to the best's.", rich_help_panel="Gate"
    ),
]
MinGroupSize = Annotated[
    int, typer.Option(metavar="N", help="A smaller group is inconclusive.", rich_help_panel="Gate")
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT",
        help="A word that means a missing attribute, in place of the usual ones; repeatable.",
        rich_help_panel="Reading files",
    ),
]


def attributes(by: Sequence[str]) -> list[str]:
    return [name.strip() for listed in by for name in listed.split(",")]


def require_limits(limits: Mapping[str, float | None]) -> None:
    from sirea_audit.core.measures import FRACTION

    for option, limit in limits.items():
        if limit is not None:
            FRACTION.require(option, limit)


def checks(
    result: object,
    gated: Sequence[str],
    limits: Mapping["Measure", float | None],
    policy: "Policy",
    *,
    max_drop: float | None,
    against: str | None,
    baseline: Path | None,
    measure: str | None,
    **options: Any,
) -> list["Check"]:
    """`options` are those of exposure."""
    from sirea_audit.gate.regression import check_regression
    from sirea_audit.gate.threshold import check_threshold

    found = [
        check_threshold(result, name, each, limit, policy=policy, **options)
        for name in gated
        for each, limit in limits.items()
        if limit is not None
    ]
    if max_drop is None:
        return found
    if not (compared := [name for name in gated if baseline is not None or name != against]):
        raise InputError(f"--against {against} leaves no other model to compare. Name another one.")
    options |= {"against": against, "baseline": baseline, "measure": measure, "policy": policy}
    return found + [check_regression(result, name, max_drop=max_drop, **options) for name in compared]
