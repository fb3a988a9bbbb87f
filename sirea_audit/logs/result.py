"""The result of a log audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sirea_audit.errors import InputError
from sirea_audit.measures.calibration import CalibrationRatio
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.result import AuditResult, provider_summary
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.effects import effects
from sirea_audit.outcomes.grouping import By
from sirea_audit.outcomes.log.source import LogOutcomes
from sirea_audit.stats import Estimate, Intervals, contrasts
from sirea_audit.stats.value import NO_ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class LogResult(AuditResult):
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

    outcomes: LogOutcomes

    @property
    def models(self) -> tuple[str, ...]:
        """The arms, with the control first."""
        return tuple(self.outcomes.models)

    @property
    def control(self) -> str | None:
        """The arm that the others are compared with, if there are several."""
        return self.outcomes.live

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The views that this log cannot support, and why."""
        return dict(self.outcomes.unavailable)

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
        return self.outcomes.of(model).overall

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
        return self._compare(model, by).ratio or NO_ESTIMATE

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
        return self._compare(model, by).gap or NO_ESTIMATE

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
        table = self.outcomes.by_group(model, self.outcomes.grouping(by))
        return table.rename(columns={"rows": "impressions"}).drop(columns="coverage")

    def by_period(self, model: str = "model", *, by: By = None) -> pd.DataFrame:
        """A row a day or week, and a column for each large group's rate. NaN where it had too few users.

        Args:
            model: An arm.
            by: The grouping.

        Examples:
            >>> import pandas as pd
            >>> from sirea_audit import log_audit
            >>> log = pd.DataFrame({"user_id": list(range(100)) * 2, "gender": ["F", "M"] * 100})
            >>> log["date"] = ["2030-01-01"] * 100 + ["2030-01-02"] * 100
            >>> log["clicked"] = (log.index < 50) | (log.index % 4 == 1)
            >>> log_audit(log, by="gender", period="day").by_period()["F"].to_dict()
            {'2030-01-01': 0.5, '2030-01-02': 0.0}
        """
        counts, comparison = self.outcomes.of(model).by_period, self._compare(model, by)
        if counts is None:
            raise InputError("this audit has no periods. Give log_audit period='day' or period='week'.")
        rates = self.outcomes.by_period(model, comparison.grouping).means(self.outcomes.min_group_size)
        return pd.DataFrame(rates, pd.Index(counts.names, name=counts.unit), comparison.large)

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
        self._require("positions")
        comparison = self._compare(model, by)
        standardised = self.outcomes.at_equal_positions(model, comparison.grouping)
        if standardised is None:
            raise InputError(
                f"no position was shown to every large group of {comparison.grouping}. Use another."
            )
        table = _frame(comparison.large, standardised.means.interval())
        table.attrs["ratio"] = contrasts.ratio(standardised.means).at()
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
        self._require("calibration")
        calibration = CalibrationRatio(self.outcomes, model, self.outcomes.grouping(by))
        means = calibration.observed_over_predicted
        if means is None:
            raise InputError(
                f"not every large group of {calibration.grouping} has scores above 0 in {model!r}."
            )
        table = _frame(calibration.comparison.large, means.interval())
        table.insert(0, "observed", calibration.predicted * means.estimate)
        table.insert(0, "predicted", calibration.predicted)
        table.attrs["ratio"] = calibration.estimate()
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
        self._require("exposure")
        return (
            Exposure(self.outcomes, model, self.outcomes.grouping(by)).ratios.table().drop(columns="history")
        )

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
        treated, control = self._compare(model, by), self._compare(str(reference), by)
        changes = effects(treated, control, is_unwanted=self.outcomes.outcome.is_unwanted)
        if changes is None:
            raise InputError(f"fewer than two groups are large enough in both {model!r} and {reference!r}.")
        table = _frame(changes.groups, changes.change).assign(lift=changes.lift.estimate)
        table.insert(0, "treated", changes.after.estimate)
        table.insert(0, "control", changes.before.estimate)
        table.attrs = {
            "helped_most": changes.most,
            "helped_least": changes.least,
            "unevenness": changes.unevenness,
        }
        table.attrs["levelled_down"] = changes.levelled_down is not None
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
        rows = []
        for grouping in self.outcomes.groupings:
            for model in self.models:
                comparison = self.outcomes.compare_all(model, grouping)
                row: dict[str, object] = {"model": model, "by": str(grouping)}
                row |= {
                    "worst": grouping.label_of.get(comparison.worst),
                    "best": grouping.label_of.get(comparison.best),
                }
                rows.append(row | _columns("ratio", comparison.ratio) | _columns("gap", comparison.gap))
        return pd.DataFrame(rows) if rows else provider_summary(self.outcomes)

    def _compare(self, model: str, by: By) -> Comparison:
        return self.outcomes.compare_all(model, self.outcomes.grouping(by))

    def _require(self, view: str) -> None:
        if view in self.unavailable:
            raise InputError(f"this audit has no {view}: {self.unavailable[view]}. See result.unavailable.")

    def heading(self) -> str:
        origin = self.outcomes.origin
        impressions = f"{origin.remarks['impressions']:,} impressions"
        return f"Log audit of {origin.settings['outcome']}: {impressions} of {origin.users:,} users"


def _columns(name: str, value: Estimate | None) -> dict[str, float]:
    ends = np.array(list((value or NO_ESTIMATE).to_dict().values()), dtype=float)
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), ends, strict=True))


def _frame(groups: Sequence[str], values: Intervals) -> pd.DataFrame:
    columns = {"estimate": values.estimate, "lower": values.lower, "upper": values.upper}
    return pd.DataFrame(columns, pd.Index(groups, name="group"))
