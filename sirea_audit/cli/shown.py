"""The options of the commands that gate on what is shown."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from sirea_audit.errors import InputError

Items = Annotated[Path | None, typer.Option(metavar="FILE", help="item_id and the column for --item-groups.")]
ItemGroups = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of --items with their categories, as a|b.")
]
MinExposure = Annotated[
    float | None,
    typer.Option(
        metavar="X", help="The least ratio of two groups' shares of a category.", rich_help_panel="Gate"
    ),
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CATEGORY",
        help="Check the exposure of this category alone; repeatable.",
        rich_help_panel="Gate",
    ),
]
Compared = Annotated[
    str | None,
    typer.Option(
        "--measure",
        metavar="NAME",
        help="What --max-drop compares, such as exposure.",
        rich_help_panel="Gate",
    ),
]


def require_exposure_options(
    items: Path | None,
    item_groups: str | None,
    min_exposure: float | None,
    max_drop: float | None,
    measure: str | None,
    given: Mapping[str, object],
) -> None:
    """Refuse, before any file is read, a flag that would have no effect or lacks its input."""
    gated = min_exposure is not None or measure == "exposure"
    if measure is not None and max_drop is None:
        raise InputError("--measure says what --max-drop compares. Add --max-drop, or leave it out.")
    if (gated or item_groups is not None) and (items is None or item_groups is None):
        raise InputError("exposure needs the items' categories. Give --items FILE and --item-groups COLUMN.")
    if not gated and (idle := [flag for flag, value in given.items() if value]):
        raise InputError(f"{idle[0]} is for a check of exposure. Add --min-exposure, or leave it out.")
