"""The result of a log audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.errors import InputError, examples
from sirea_audit.logs.analysis import Analysis
from sirea_audit.logs.effects import Effects, effects
from sirea_audit.measures.exposure_ratios import Exposure
from sirea_audit.measures.result import Diagnosable
from sirea_audit.outcomes.comparison import ratio
from sirea_audit.outcomes.grouping import By, choose
from sirea_audit.outcomes.log.evidence import Arm, LogEvidence
from sirea_audit.stats import Estimate, Intervals, bounded_mean
from sirea_audit.stats.value import NO_ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class LogResult(Diagnosable):
    """What `log_audit` found. Each arm is a model, and a log without arms has the one model `model`.

    In every method, `by` is an attribute, or the list of all for their intersection. It may be left out
    where the audit has one attribute.

    Examples:
        >>> from sirea_audit import log_audit
        >>> from sirea_audit.data import example_log
        >>> result = log_audit(*example_log(), by="gender", arm="arm")
        >>> result.models
        ('control', 'treatment')
    """

    _evidence: LogEvidence

    @property
    def models(self) -> tuple[str, ...]:
        """The arms, with the control first."""
        return tuple(self._evidence.arms)

    @property
    def control(self) -> str | None:
        """The arm that the others are compared with, if there are several."""
        return self._evidence.control

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The views that this log cannot support, and why."""
        return dict(self._evidence.unavailable)

    def overall(self, model: str = "model") -> Estimate:
        """The mean of all users' rates, whether or not their group is known.

        Args:
            model: An arm.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> round(log_audit(*example_log(), by="gender").overall().estimate, 1)
            0.2
        """
        return bounded_mean(self._arm(model).rate)

    def ratio(self, model: str = "model", *, by: By = None) -> Estimate:
        """The lowest group's rate over the highest's. It has no interval while a group is too small.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> log_audit(*example_log(), by="gender").ratio().upper < 0.8
            True
        """
        return self._analysis(model, by).rates.ratio or NO_ESTIMATE

    def gap(self, model: str = "model", *, by: By = None) -> Estimate:
        """The highest group's rate less the lowest's. It has no interval while a group is too small.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> log_audit(*example_log(), by="gender").gap().lower > 0.05
            True
        """
        return self._analysis(model, by).rates.gap or NO_ESTIMATE

    def by_group(self, model: str = "model", *, by: By = None) -> pd.DataFrame:
        """A row a group: its `members`, the `users` in the log, their `impressions`, and the rate.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> list(log_audit(*example_log(), by="gender").by_group().columns)
            ['members', 'users', 'impressions', 'estimate', 'lower', 'upper', 'too_small']
        """
        found = self._analysis(model, by)
        groups = found.groups
        rows = [
            {"members": group.members, "users": group.users, "impressions": impressions}
            | group.mean.to_dict()
            | {"too_small": name in found.rates.too_small}
            for (name, group), impressions in zip(groups.items(), found.impressions, strict=True)
        ]
        table = pd.DataFrame(rows, pd.Index(groups, name="group")).astype({"lower": float, "upper": float})
        return table if found.rates.unknown.members else table.iloc[:-1]

    def at_equal_positions(self, model: str = "model", *, by: By = None) -> pd.DataFrame:
        """Each large group's rate, had all been shown one mix of positions. `attrs["ratio"]` compares them.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> result = log_audit(*example_log(), by="gender")
            >>> result.at_equal_positions().attrs["ratio"].estimate > result.ratio().estimate
            True
        """
        found = self._analysis(model, by, needs="positions")
        if found.positions is None:
            raise InputError(f"no position was shown to every large group of {found.grouping}. Use another.")
        table = _frame(found.rates.large, found.positions.means.interval())
        table.attrs["ratio"] = ratio(found.positions.means).at()
        return table

    def calibration(self, model: str = "model", *, by: By = None) -> pd.DataFrame:
        """Each large group's observed rate over the `predicted` one: above 1, the model underrates it.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> list(log_audit(*example_log(), by="gender").calibration().columns)
            ['predicted', 'observed', 'estimate', 'lower', 'upper']
        """
        found = self._analysis(model, by, needs="calibration")
        if found.calibration is None:
            raise InputError(f"not every large group of {found.grouping} has scores above 0 in {model!r}.")
        table = _frame(found.rates.large, found.calibration.interval())
        table.insert(0, "observed", found.predicted * found.calibration.estimate)
        table.insert(0, "predicted", found.predicted)
        table.attrs["ratio"] = ratio(found.calibration).at()
        return table

    def exposure_by_group(self, model: str = "model", *, by: By = None) -> pd.DataFrame:
        """Each category's share of each group's impressions, and its lowest ratio to another group's.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> log, users = example_log()
            >>> items = log[["item_id", "category"]].drop_duplicates()
            >>> result = log_audit(log, users, by="gender", items=items, item_groups="category")
            >>> result.exposure_by_group().index.names
            FrozenList(['category', 'group'])
        """
        shares = self._analysis(model, by, needs="exposure").shares
        assert shares is not None
        return Exposure.of(shares, "parity").table().drop(columns="history")

    def effects(self, model: str, *, against: str | None = None, by: By = None) -> pd.DataFrame:
        """How much one arm changes each large group's rate.

        In `attrs`: the group `helped_most` and the one `helped_least`, the `unevenness` between them, and
        whether a gap was `levelled_down`, by the better-off group's loss alone.

        Args:
            model: The treated arm.
            against: The arm to compare it with. The default is the control.
            by: The grouping.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> log_audit(*example_log(), by="gender", arm="arm").effects("treatment").attrs["helped_most"]
            'M'
        """
        reference = against or self.control
        if reference in (None, model):
            raise InputError(
                f"there is no arm to compare {model!r} with. Give arm=, and name another with against=."
            )
        if (found := self._effects(model, str(reference), by)) is None:
            raise InputError(f"fewer than two groups are large enough in both {model!r} and {reference!r}.")
        table = _frame(found.groups, found.change).assign(lift=found.lift.estimate)
        table.insert(0, "treated", found.after.estimate)
        table.insert(0, "control", found.before.estimate)
        table.attrs = {"helped_most": found.most, "helped_least": found.least, "unevenness": found.unevenness}
        table.attrs["levelled_down"] = found.levelled_down is not None
        return table

    def to_frame(self) -> pd.DataFrame:
        """One row an arm and grouping: who has the lowest and the highest rate, their ratio and their gap.

        Examples:
            >>> from sirea_audit import log_audit
            >>> from sirea_audit.data import example_log
            >>> log_audit(*example_log(), by="gender").to_frame()[["by", "worst", "best"]]
                   by worst best
            0  gender     F    M
        """
        rows = [
            {"model": model, "by": str(found.grouping), "worst": found.rates.worst, "best": found.rates.best}
            | {
                f"{name}{end}": np.nan if figure is None else figure
                for name, value in (("ratio", found.rates.ratio), ("gap", found.rates.gap))
                for end, figure in zip(
                    ("", "_lower", "_upper"), (value or NO_ESTIMATE).to_dict().values(), strict=True
                )
            }
            for (model, _), found in self._analyses.items()
        ]
        return pd.DataFrame(rows)

    @cached_property
    def _analyses(self) -> Mapping[tuple[str, tuple[str, ...]], Analysis]:
        evidence = self._evidence
        return {
            (model, grouping.by): Analysis(evidence, arm, grouping)
            for grouping in evidence.groupings
            for model, arm in evidence.arms.items()
        }

    def _arm(self, model: str) -> Arm:
        if model not in self.models:
            raise InputError(
                f"model {model!r} is not in this audit. Its models: {examples(self.models, 10)}."
            )
        return self._evidence.arms[model]

    def _analysis(self, model: str, by: By, *, needs: str = "") -> Analysis:
        self._arm(model)
        if needs in self.unavailable:
            raise InputError(f"this audit has no {needs}: {self.unavailable[needs]}. See result.unavailable.")
        return self._analyses[model, choose(self._evidence.groupings, by).by]

    def _effects(self, model: str, reference: str, by: By) -> Effects | None:
        return effects(self._analysis(model, by).rates, self._analysis(reference, by).rates)

    def _heading(self) -> str:
        evidence = self._evidence
        impressions = sum(int(arm.impressions.sum()) for arm in evidence.arms.values())
        return (
            f"Log audit of {evidence.outcome}: {impressions:,} impressions of {evidence.active.sum():,} users"
        )


def _frame(groups: Sequence[str], values: Intervals) -> pd.DataFrame:
    columns = {"estimate": values.estimate, "lower": values.lower, "upper": values.upper}
    return pd.DataFrame(columns, pd.Index(groups, name="group"))
