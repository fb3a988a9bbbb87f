"""The one way that a run ends, under pytest and in the commands: baseline, history and report."""

import hashlib
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sirea_audit import privacy
from sirea_audit.errors import InputError
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.report import history
from sirea_audit.report.document import assemble
from sirea_audit.report.parts import ReportPart
from sirea_audit.report.people import without_needless_people
from sirea_audit.report.run import History, Omission, Run
from sirea_audit.report.terminal import render_terminal
from sirea_audit.report.write import render_files, write_files, write_report
from sirea_audit.rules.baseline import Baseline, Entry, by_key, with_entries
from sirea_audit.rules.check import Check
from sirea_audit.runtime.device import describe_device
from sirea_audit.runtime.files import Content, locked
from sirea_audit.runtime.options import RunOptions
from sirea_audit.runtime.text import short_path

_MOST_REPLACED = 3


@dataclass(frozen=True)
class RunInputs:
    """All that a run gathered."""

    options: RunOptions
    command: str
    parts: Sequence[ReportPart]
    checks: Sequence[Check]
    skipped: Sequence[Omission] = ()
    not_run: Sequence[Omission] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    extra_files: Mapping[str, Content] = field(default_factory=dict)
    #: Whether an audit with no check stops the run.
    strict: bool = False
    #: The files that hold its rules.
    policies: Sequence[Path] = ()


class Notice(NamedTuple):
    """A line for the terminal, after the summary."""

    text: str
    is_fault: bool = False


@dataclass
class FinishedRun:
    run: Run
    notices: list[Notice] = field(default_factory=list)

    def summary(self, *, messages: bool, verbose: bool) -> str:
        return render_terminal(self.run, messages=messages, verbose=verbose, after=len(self.notices))

    def add_error(self, name: str, error: InputError) -> None:
        check = Check(name, "error", str(error), id=f"check-{name.replace(' ', '-')}")
        self.run = replace(self.run, verdict="error", checks=(*self.run.checks, check))
        self.notices.append(Notice(str(error), is_fault=True))

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A fault in the step becomes an error of the run."""
        try:
            yield
        except InputError as error:
            self.add_error(name, error)


def finish_run(inputs: RunInputs) -> FinishedRun:
    """Compare with the baseline, and write the new baseline, the history and the report."""
    options = inputs.options
    if inputs.strict:
        inputs = replace(inputs, checks=[*inputs.checks, *_unchecked_audits(inputs)])
    try:
        baseline = _load_baseline(options)
    except InputError as error:
        finished = FinishedRun(_assemble(inputs, None))
        finished.add_error("the baseline", error)
    else:
        finished = FinishedRun(_assemble(inputs, baseline))
    if not options.show_ids:
        finished.run = without_needless_people(finished.run)
    _store(finished, inputs)
    return finished


def _store(finished: FinishedRun, inputs: RunInputs) -> None:
    """The report, the baseline and the history change together, or the run is an error.

    That error then goes wherever it still can, so that neither the history nor the report says "pass".
    """
    options = inputs.options
    beside: dict[Path, bytes] = {}
    notices: list[Notice] = []
    line = None
    try:
        with ExitStack() as locks:
            for path in sorted({path.resolve() for path in (options.save_baseline, options.history) if path}):
                locks.enter_context(locked(path))
            if options.save_baseline is not None:
                with finished.step("saving the baseline"):
                    text, notices = _new_baseline(options.save_baseline, inputs, finished.run.checks)
                    if text is not None:
                        beside[options.save_baseline] = text.encode(errors="replace")
            if options.history is not None:
                with finished.step("the history"):
                    line, trends = _history(options.history, inputs, finished.run)
                    finished.run = replace(finished.run, history=trends)
                    if line.entries:
                        beside[options.history.resolve()] = history.with_line(options.history, line)
            files = render_files(finished.run, export=options.export)
            write_files({**files, **inputs.extra_files}, options.report, beside)
    except InputError as error:
        finished.add_error("writing the results", error)
        if options.history is not None and line is not None and line.entries:
            with suppress(InputError):
                history.append_line(options.history, replace(line, verdict=finished.run.verdict))
        with suppress(InputError):
            write_report(finished.run, options.report)
    else:
        finished.notices += [*notices, Notice(f"report: {short_path(options.report / 'index.html')}")]


def _load_baseline(options: RunOptions) -> Baseline | None:
    """A baseline that this run is to write need not exist yet."""
    path = options.baseline
    if path is None or (path == options.save_baseline and not path.exists()):
        return None
    return Baseline.load(path)


def _assemble(inputs: RunInputs, baseline: Baseline | None) -> Run:
    options = inputs.options
    settings = {
        "command": inputs.command,
        "device": describe_device(options.device),
        **inputs.settings,
        "scheduler": "Dask" if options.scheduler else "local",
        "user ids": "shown" if options.show_ids else "pseudonyms",
    }
    run = assemble(
        inputs.parts,
        inputs.checks,
        settings=settings,
        baseline=baseline,
        skipped=inputs.skipped,
        not_run=inputs.not_run,
    )
    hashes = {
        short_path(path): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in inputs.policies
        if path.is_file()
    }
    provenance = replace(run.provenance, commit=_commit(), hashes={**hashes, **run.provenance.hashes})
    return replace(run, label=options.label, provenance=provenance)


def _commit() -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=10).strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _unchecked_audits(inputs: RunInputs) -> list[Check]:
    if any(check.blocks for check in inputs.checks):
        return []
    checked = {check.anchor for check in inputs.checks}
    titles = {part.identity: part.description.title for part in inputs.parts if part.description.dataset}
    return [
        Check(
            title,
            "inconclusive",
            f"{title} was measured, but no check judged it. Add an assertion.",
            id=f"check-{identity[:8]}",
            anchor=identity,
        )
        for identity, title in titles.items()
        if identity not in checked
    ]


def _figures(inputs: RunInputs, stored: Collection[tuple[str, ...]] = ()) -> list[tuple[Entry, MeasureSpec]]:
    """A control's model is unfair on purpose, and baselines and histories are for models that ship."""
    controls = {check.anchor for check in inputs.checks if check.role == "control"}
    controls -= {check.anchor for check in inputs.checks if check.role != "control"}
    return [
        (entry, part.description.spec(entry.measure))
        for part in inputs.parts
        if part.identity not in controls
        for entry in part.entries_like(stored)
    ]


def _new_baseline(path: Path, inputs: RunInputs, checks: Sequence[Check]) -> tuple[str | None, list[Notice]]:
    """A run that does not pass never replaces a stored figure, or the next run would pass against it.

    Nor does a known failure of a check against this very baseline.
    """
    missed = [check for check in checks if check.verdict != "pass" and check.role != "control"]
    failed = any(check.role == "gate" for check in missed)
    keep = failed or any(check.baseline == path.resolve().name for check in missed)
    content, differing = with_entries(path, [entry for entry, _ in _figures(inputs)])
    if keep and differing:
        text = (
            f"baseline kept: {short_path(path)}, since this run did not pass. "
            "To adopt its figures, save them under another name and move that file here."
        )
        return None, [Notice(text, is_fault=True)]
    text = f"baseline written: {short_path(path)}"
    if failed:
        text += (
            " (this run did not pass, and later runs will be compared with it: review it before committing)"
        )
    notices = [Notice(text, failed), *(_replaced(old, new) for old, new in differing[:_MOST_REPLACED])]
    if len(differing) > _MOST_REPLACED:
        notices.append(Notice(f"  and {len(differing) - _MOST_REPLACED:,} more, which the file's diff shows"))
    return content, notices


def _replaced(old: Entry, new: Entry) -> Notice:
    change = f"{old.value.estimate:.3f} with {new.value.estimate:.3f}"
    text = f"  replaced {change} for {old.model} ({old.audit}, on {old.dataset})."
    if not old.sources or old.sources[:1] == new.sources[:1]:
        return Notice(text)
    text += f" It came from {old.sources[0]}: if that is another attribute, name each with --attribute."
    return Notice(privacy.masked(text), is_fault=True)


def _history(path: Path, inputs: RunInputs, run: Run) -> tuple[history.HistoryLine, History]:
    """This run's line, and the trends up to it."""
    lines, faults = history.read_history(path)
    figures = _figures(inputs, {entry.key for line in lines for entry in line.entries})
    entries = by_key(path, (entry for entry, _ in figures))
    measures = {entry.key: measure for entry, measure in figures}
    line = history.HistoryLine(
        history.FORMAT, "history", run.label, run.provenance.created, run.verdict, tuple(entries.values())
    )
    return line, history.history_of(path, [*lines, line], faults, list(measures.values()))
