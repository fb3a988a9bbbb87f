"""The options that the pytest plugin and the commands share."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    report: Path
    device: str = "cpu"
    scheduler: str | None = None
    baseline: Path | None = None
    save_baseline: Path | None = None
    show_ids: bool = False
    export: bool = False
    verbose: bool = False
    strict: bool = False
    history: Path | None = None
    label: str = ""

    @property
    def is_compared(self) -> bool:
        return self.baseline is not None or self.history is not None
