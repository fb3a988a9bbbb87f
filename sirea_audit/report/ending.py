"""The one way that a run ends, under pytest and in the commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sirea_audit.core.check import Check
from sirea_audit.core.run import Omission, Run
from sirea_audit.errors import InputError
from sirea_audit.gate.baseline import Baseline, save_entries
from sirea_audit.report.document import assemble
from sirea_audit.report.parts import Part
from sirea_audit.report.write import write_report
from sirea_audit.runtime.device import describe_device
from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import short_path


@dataclass
class Ending:
    """`lines` are for the terminal, each with whether it tells of a fault."""

    options: RunOptions
    command: str
    parts: Sequence[Part]
    checks: Sequence[Check]
    skipped: Sequence[Omission] = ()
    not_run: Sequence[Omission] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    extra_files: Mapping[str, str] = field(default_factory=dict)
    lines: list[tuple[str, bool]] = field(default_factory=list)

    def finish(self) -> Run:
        """Read and write the baselines, and write the report. A fault in any becomes an error of the run."""
        options, baseline = self.options, None
        try:
            if options.baseline and (options.baseline != options.save_baseline or options.baseline.exists()):
                baseline = Baseline.load(options.baseline)
        except InputError as error:
            self._fault("the baseline", error)
        try:
            if options.save_baseline is not None:
                self._save_baseline(options.save_baseline)
        except InputError as error:
            self._fault("saving the baseline", error)
        settings = {
            "command": self.command,
            "device": describe_device(options.device),
            **self.settings,
            "scheduler": "Dask" if options.scheduler else "local",
            "user ids": "shown" if options.show_ids else "pseudonyms",
        }
        run = assemble(
            self.parts,
            self.checks,
            settings=settings,
            baseline=baseline,
            skipped=self.skipped,
            not_run=self.not_run,
        )
        try:
            write_report(run, options.report, export=options.export, extra=self.extra_files)
        except InputError as error:
            self._fault("the report", error)
            return replace(run, verdict="error", checks=(*run.checks, self.checks[-1]))
        self.lines.append((f"report: {short_path(options.report / 'index.html')}", False))
        return run

    def _fault(self, name: str, error: InputError) -> None:
        self.checks = [*self.checks, Check(name, "error", str(error), id=f"check-{name.replace(' ', '-')}")]
        self.lines.append((str(error), True))

    def _save_baseline(self, path: Path) -> None:
        # A control's model is unfair on purpose, and a baseline is for models that ship.
        controls = {check.anchor for check in self.checks if check.role == "control"}
        controls -= {check.anchor for check in self.checks if check.role != "control"}
        save_entries(
            path, [entry for part in self.parts if part.identity not in controls for entry in part.entries]
        )
        failed = any(check.verdict != "pass" and check.role == "gate" for check in self.checks)
        caution = (
            " (this run did not pass, and later runs will be compared with it: review it before committing)"
        )
        self.lines.append((f"baseline written: {short_path(path)}{caution * failed}", failed))
