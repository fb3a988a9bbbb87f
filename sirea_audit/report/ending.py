"""The one way that a run ends, under pytest and in the commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sirea_audit.errors import InputError
from sirea_audit.measures.spec import Measure
from sirea_audit.report import history
from sirea_audit.report.document import assemble
from sirea_audit.report.parts import Part
from sirea_audit.report.run import History, Omission, Run
from sirea_audit.report.write import write_report
from sirea_audit.rules.baseline import Baseline, Entry, save_entries, twins
from sirea_audit.rules.check import Check
from sirea_audit.runtime.device import describe_device
from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import short_path

_MOST_REPLACED = 3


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
    #: Whether an audit that no check judged stops the run.
    strict: bool = False
    lines: list[tuple[str, bool]] = field(default_factory=list)

    def finish(self) -> Run:
        """Read and write the baselines, and write the report. A fault in any becomes an error of the run."""
        options, baseline = self.options, None
        if self.strict:
            self.checks = [*self.checks, *self._unjudged()]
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
        run = replace(run, label=options.label)
        try:
            if options.history is not None:
                run = replace(run, history=self._extend_history(options.history, run))
        except InputError as error:
            run = self._with_fault(run, "the history", error)
        try:
            write_report(run, options.report, export=options.export, extra=self.extra_files)
        except InputError as error:
            return self._with_fault(run, "the report", error)
        self.lines.append((f"report: {short_path(options.report / 'index.html')}", False))
        return run

    def _fault(self, name: str, error: InputError) -> None:
        self.checks = [*self.checks, Check(name, "error", str(error), id=f"check-{name.replace(' ', '-')}")]
        self.lines.append((str(error), True))

    def _with_fault(self, run: Run, name: str, error: InputError) -> Run:
        self._fault(name, error)
        return replace(run, verdict="error", checks=(*run.checks, self.checks[-1]))

    def _unjudged(self) -> list[Check]:
        judged = {check.anchor for check in self.checks}
        if any(check.verdict != "pass" and check.role == "gate" for check in self.checks):
            return []
        return [
            Check(
                title,
                "inconclusive",
                f"{title} was measured, but no check judged it. Add an assertion.",
                id=f"check-{identity[:8]}",
                anchor=identity,
            )
            for identity, title in {
                p.identity: p.description.title for p in self.parts if p.description.dataset
            }.items()
            if identity not in judged
        ]

    def _figures(self) -> list[tuple[Entry, Measure]]:
        """A control's model is unfair on purpose, and baselines and histories are for models that ship."""
        controls = {check.anchor for check in self.checks if check.role == "control"}
        controls -= {check.anchor for check in self.checks if check.role != "control"}
        return [
            (entry, part.description.measure(entry.measure))
            for part in self.parts
            if part.identity not in controls
            for entry in part.entries
        ]

    def _save_baseline(self, path: Path) -> None:
        missed = [check for check in self.checks if check.verdict != "pass" and check.role != "control"]
        failed, given = any(check.role == "gate" for check in missed), self.options.baseline
        compared = [check for check in self.checks if check.baseline == path.resolve().name]
        was_reference = bool(compared) or (given is not None and given.resolve() == path.resolve())
        keep = (failed and was_reference) or any(check in missed for check in compared)
        differing = save_entries(path, [entry for entry, _ in self._figures()], overwrite=not keep)
        if keep and differing:
            remedy = "To adopt its figures, save them under another name and move that file here."
            self.lines.append(
                (f"baseline kept: {short_path(path)}, since this run did not pass against it. {remedy}", True)
            )
            return
        caution = (
            " (this run did not pass, and later runs will be compared with it: review it before committing)"
        )
        self.lines.append((f"baseline written: {short_path(path)}{caution * failed}", failed))
        for old, new in differing[:_MOST_REPLACED]:
            change = f"{old.value.estimate:.3f} with {new.value.estimate:.3f}"
            other = (
                f" It came from {old.sources[0]}: if that is another attribute, name each with --attribute."
                if old.sources and old.sources[:1] != new.sources[:1]
                else ""
            )
            self.lines.append(
                (f"  replaced {change} for {old.model} ({old.audit}, on {old.dataset}).{other}", bool(other))
            )
        if more := len(differing[_MOST_REPLACED:]):
            self.lines.append((f"  and {more:,} more, which the file's diff shows", False))

    def _extend_history(self, path: Path, run: Run) -> History:
        entries, measures = dict[tuple[str, ...], Entry](), dict[tuple[str, ...], Measure]()
        for entry, measure in self._figures():
            if not entries.setdefault(entry.key, entry).repeats(entry):
                raise twins(path, entry)
            measures[entry.key] = measure
        releases, faults = history.read_history(path)
        release = history.Release(
            history.FORMAT, "history", run.label, run.provenance.created, run.verdict, tuple(entries.values())
        )
        if entries:
            history.append_release(path, release)
        return history.history_of(path, [*releases, release], faults, list(measures.values()))
