"""The `--sirea-*` options and their `sirea_*` ini keys."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from sirea_audit.runtime.options import RunOptions

_VALUES = {
    "report": ("DIR", "where to write the report (default: reports)"),
    "cache": ("DIR", "where to keep trained models (default: .sirea_cache)"),
    "device": ("DEVICE", "auto (default), cpu or cuda"),
    "data": ("DIR", "the folder that holds the public data sets"),
    "dataset": ("NAME", "the data set of the papers' audits, or several with commas (default: ml-100k)"),
    "seeds": ("N", "train the built-in models with N seeds, to show the spread (default: 1)"),
    "scheduler": ("ADDRESS", "spread the work over this Dask scheduler's workers"),
    "baseline": ("FILE", "the baseline that the report, and sirea.baseline, refer to"),
    "history": ("FILE", "add this run's figures to FILE, and draw their trend"),
    "label": ("TEXT", "what the history and the report call this run, such as a version"),
}
_SWITCHES = {
    "show_ids": "show real user ids in the report, not pseudonyms",
    "strict": "make every doubt block its check",
    "export": "also write the report's tables as CSV and its charts as SVG",
}


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("sirea", "fairness audits of recommenders")
    for name, (metavar, text) in _VALUES.items():
        group.addoption(f"--sirea-{name}", metavar=metavar, default=None, help=text)
        parser.addini(f"sirea_{name}", text, default="")
    for name, text in _SWITCHES.items():
        group.addoption(f"--sirea-{name.replace('_', '-')}", action="store_true", default=None, help=text)
        parser.addini(f"sirea_{name}", text, type="bool", default=False)
    # No ini key: a baseline that every run rewrote would never catch a regression.
    group.addoption(
        "--sirea-save-baseline", metavar="FILE", default=None, help="add this run's figures to FILE"
    )
    group.addoption(
        "--sirea-challenge",
        action="store_true",
        help="plant known harms in each gated model, and report which checks catch them",
    )


@dataclass(frozen=True, kw_only=True)
class PluginOptions(RunOptions):
    cache: Path
    data: Path | None
    seeds: int
    challenge: bool = False

    @classmethod
    def of(cls, config: pytest.Config) -> "PluginOptions":
        """A path on the command line starts from the current folder, and one in an ini file from the root."""

        _refuse_repeats(config)

        def text(name: str) -> str:
            given = config.getoption(f"sirea_{name}")
            return str(config.getini(f"sirea_{name}") if given is None else given)

        def path(name: str) -> Path | None:
            given = config.getoption(f"sirea_{name}")
            if given is not None:
                return config.invocation_params.dir / Path(given).expanduser()
            return config.rootpath / Path(text(name)).expanduser() if name in _VALUES and text(name) else None

        seeds = text("seeds") or "1"
        if not (seeds.isdecimal() and int(seeds) >= 1):
            raise pytest.UsageError(f"--sirea-seeds is {seeds!r}. Give a whole number of at least 1.")
        challenge = config.getoption("sirea_challenge")
        return cls(
            report=report_folder(config),
            cache=path("cache") or config.rootpath / ".sirea_cache",
            device=text("device") or "auto",
            data=path("data"),
            seeds=int(seeds),
            challenge=challenge,
            scheduler=text("scheduler") or None,
            baseline=path("baseline"),
            save_baseline=None if challenge else path("save_baseline"),
            show_ids=text("show_ids") == "True",
            strict=text("strict") == "True",
            history=None if challenge else path("history"),
            label=text("label"),
            export=text("export") == "True",
        )


def _refuse_repeats(config: pytest.Config) -> None:
    """pytest would keep the last value alone. One place may still override another, as is usual."""
    places = {
        "on the command line": config.invocation_params.args,
        "in PYTEST_ADDOPTS": shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        "in addopts": config.getini("addopts"),
    }
    for place, arguments in places.items():
        flags = Counter(argument.partition("=")[0] for argument in _expanded(arguments))
        for name in (*_VALUES, "save-baseline"):
            if flags[f"--sirea-{name}"] > 1:
                raise pytest.UsageError(
                    f"--sirea-{name} is given twice {place}, and takes one value. Give it once."
                )


def _expanded(arguments: Iterable[object]) -> Iterator[str]:
    """pytest reads `@FILE` as that file's lines."""
    for argument in map(str, arguments):
        if argument.startswith("@") and Path(argument[1:]).is_file():
            yield from _expanded(Path(argument[1:]).read_text(errors="replace").splitlines())
        else:
            yield argument


def report_folder(config: pytest.Config) -> Path:
    """This is known before the options are all parsed."""
    known = config.known_args_namespace
    inside = "challenge" if getattr(known, "sirea_challenge", False) else ""
    given = getattr(known, "sirea_report", None)
    if given is not None:
        return config.invocation_params.dir / Path(given).expanduser() / inside
    return config.rootpath / Path(config.getini("sirea_report") or "reports").expanduser() / inside
