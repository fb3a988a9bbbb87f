"""The object behind the `sirea` fixture."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import sirea_audit
from sirea_audit.data import Dataset
from sirea_audit.data.tables import TableSource
from sirea_audit.errors import InputError
from sirea_audit.groups import GroupResult, group_audit
from sirea_audit.logs import LogResult, log_audit
from sirea_audit.models.protocol import Model
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.runtime.device import limit_threads
from sirea_audit.runtime.workers import local_cores
from sirea_audit.situation import SituationResult, situation_test

Result = TypeVar("Result")


class Sirea:
    """The session fixture `sirea`: the audits, with the run's options filled in, reporting their results.

    Attributes:
        cache: The folder given by `--sirea-cache`.
        device: The device given by `--sirea-device`.
        scheduler: The address given by `--sirea-scheduler`, if any.
        seeds: The range that `--sirea-seeds` asks for.

    Examples:
        In a test that takes `sirea`:

        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means) - 0.02 * (pairs["gender"] == "F")
        >>> list(sirea.seeds)
        [0]
    """

    def __init__(self, options: PluginOptions, add_result: Callable[[object], object]) -> None:
        self._options = options
        self._add_result = add_result
        self.cache = options.cache
        self.device = options.device
        self.scheduler = options.scheduler
        self.seeds = range(options.seeds)
        if "PYTEST_XDIST_WORKER" in os.environ:
            limit_threads(local_cores())

    @property
    def baseline(self) -> Path:
        """The file given by `--sirea-baseline`."""
        if self._options.baseline is None:
            raise InputError(
                "this audit needs a baseline. Pass --sirea-baseline FILE, or set sirea_baseline."
            )
        return self._options.baseline

    def load_dataset(self, name: str) -> Dataset:
        """A public data set, from the folder given by `--sirea-data`.

        Args:
            name: As for `sirea_audit.load_dataset`.

        Examples:
            >>> len(sirea.load_dataset("ml-100k").users)
            943
        """
        return sirea_audit.load_dataset(name, self._options.data)

    def record(self, result: Result) -> Result:
        """Put in the report a result that was computed without this fixture.

        Args:
            result: The result of any audit, or of `repair`, `fit_irt` or `recover`. It is given back. A
                repair brings its checks, which raise as assertions do.

        Examples:
            >>> from sirea_audit import fit_irt, simulate
            >>> sirea.record(fit_irt(simulate().responses)).converged
            True
        """
        from sirea_audit.rules.enforce import enforce

        __tracebackhide__ = True
        self._add_result(result)
        enforce(*(replace(check, subject=result) for check in getattr(result, "checks", ())))
        return result

    def situation_test(
        self, models: Mapping[str, Model | Sequence[Model]], data: Dataset, **options: Any
    ) -> SituationResult:
        """Run `sirea_audit.situation_test`, and report its result.

        Args:
            models: The models, by name.
            data: The users and the test rows.
            **options: As for `sirea_audit.situation_test`.

        Examples:
            >>> from sirea_audit import Flip, Rating, assert_ability
            >>> result = sirea.situation_test({"candidate": model}, data, task=Rating(), flip=Flip("gender"))
            >>> assert_ability(result, "candidate", at_least=0.95)
        """
        __tracebackhide__ = True
        options = {"cache": self.cache, "device": self.device, "scheduler": self.scheduler, **options}
        return self.record(situation_test(models, data, **options))

    def group_audit(self, models: Mapping[str, Any], data: Dataset, **options: Any) -> GroupResult:
        """Run `sirea_audit.group_audit`, and report its result.

        Args:
            models: The models, by name.
            data: The users and the test rows.
            **options: As for `sirea_audit.group_audit`.

        Examples:
            >>> from sirea_audit import assert_group_gap
            >>> result = sirea.group_audit({"candidate": model}, data, by="gender")
            >>> assert_group_gap(result, "candidate", at_most=0.15)
        """
        __tracebackhide__ = True
        options = {"cache": self.cache, "scheduler": self.scheduler} | options
        return self.record(group_audit(models, data, **options))

    def log_audit(
        self, impressions: TableSource, users: TableSource | None = None, **options: Any
    ) -> LogResult:
        """Audit a production log, and put the result in the report.

        Args:
            impressions: A file, a folder or a DataFrame, with a row an impression.
            users: `user_id` and the users' attributes, unless the log holds those.
            **options: Those of `sirea_audit.log_audit`.

        Examples:
            >>> def test_click_rates(sirea):
            ...     result = sirea.log_audit("impressions/", "users.csv", by="gender")
            ...     assert_group_ratio(result, "model", at_least=0.8)
        """
        __tracebackhide__ = True
        options.setdefault("scheduler", self.scheduler)
        return self.record(log_audit(impressions, users, **options))
