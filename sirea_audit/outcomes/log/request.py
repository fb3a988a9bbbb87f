"""What the caller of `log_audit` asked for, checked before any file is opened."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sirea_audit.data.estimated import Attributes, known_only, listed
from sirea_audit.data.reading.names import plain_name
from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.errors import InputError, require_count
from sirea_audit.outcomes.grouping import require_by
from sirea_audit.outcomes.log.layout import NONE
from sirea_audit.outcomes.periods import DAYS, Period
from sirea_audit.outcomes.shown import Attention, require_attention


@dataclass(frozen=True, eq=False, kw_only=True)
class LogRequest:
    """The arguments of `log_audit`, which describes them."""

    impressions: TableSource
    users: TableSource | None
    by: Attributes | None
    outcome: str
    weight: str | None
    arm: str | None
    control: str | None
    split: Mapping[str, float] | None
    items: TableSource | None
    item_groups: str | None
    providers: str | None
    attention: Attention
    period: Period | None
    min_group_size: int
    name: str
    scheduler: str | None
    options: FileOptions

    def __post_init__(self) -> None:
        columns = {"outcome": self.outcome, "arm": self.arm, "weight": self.weight}
        named = {role: column for role, column in columns.items() if column is not None or role == "outcome"}
        for role, column in named.items():
            if not isinstance(column, str) or plain_name(column) in ("", "userid", "itemid"):
                raise InputError(f"{role} is {column!r}. Name the log's column that holds the {role}.")
        plain = [plain_name(str(column)) for column in named.values() if column != NONE]
        if len(set(plain)) < len(plain):
            raise InputError(f"one column is named twice in {named}. Name a different one for each.")
        if self.arm_column is None and (self.control is not None or self.split is not None):
            what = "split is given" if self.control is None else f"{self.control!r} is named as the control"
            raise InputError(f"{what}, but the log has no arms. Name their column (--arm).")
        if (self.items is None) != (self.item_groups is None and self.providers is None):
            raise InputError(
                "items (--items) goes together with item_groups (--item-groups) or providers (--providers)."
            )
        require_attention(self.attention)
        if self.period not in (None, *DAYS):
            raise InputError(f"period is {self.period!r}. Use 'day' or 'week'.")
        require_count("min_group_size", self.min_group_size)
        require_by(self.by, self.providers)
        listed(self.by)
        if self.period is not None:
            known_only(self.by, "period (--period)")

    @property
    def arm_column(self) -> str | None:
        return None if self.arm == NONE else self.arm

    @property
    def has_users_table(self) -> bool:
        """It has none if the log is given as the users too."""
        if isinstance(self.users, str | os.PathLike) and isinstance(self.impressions, str | os.PathLike):
            return Path(self.users).resolve() != Path(self.impressions).resolve()
        return self.users is not None and self.users is not self.impressions

    @property
    def log_options(self) -> FileOptions:
        """The tokens for a missing value concern only the users' attributes, and times only periods."""
        options: FileOptions = {**self.options, "missing_values": None}
        columns = options.get("columns")
        if self.period is None and isinstance(columns, Mapping):
            options["columns"] = {name: header for name, header in columns.items() if name != "timestamp"}
        return options
