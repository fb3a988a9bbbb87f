"""What the result of every audit of a recommender can be asked."""

from dataclasses import astuple, dataclass

import pandas as pd

from sirea_audit.errors import InputError, examples
from sirea_audit.measures.audit import Audit, audit_of
from sirea_audit.measures.provider_exposure import ProviderExposure
from sirea_audit.outcomes.table import UserOutcomes
from sirea_audit.runtime.display import Tabular
from sirea_audit.stats.value import NO_ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class AuditResult(Tabular):
    """A view of one table of outcomes. The rules read only the table."""

    outcomes: UserOutcomes

    def slices(self, model: str, *, against: str | None = None) -> pd.DataFrame:
        """The segments where the harm is largest, the worst first. It is empty if none stands out.

        Segments are made of every column of the users and the items, the users' activity and the items'
        popularity. They are found on one half of the users, and measured on the other.

        Args:
            model: The model's name.
            against: The model in service. The default is the one named "live", if there is one.

        Returns:
            A row a segment. `harm`, from `lower` to `upper`, is how far its `outcome` lies from the
            `expected`: what the same people get after a flip, or else what other users get. `hard_for` is
            "every model", "some models", "this model", "unclear", or "unknown" with no other model, and
            `shared` is the part that other models show too. `change` is the harm's rise since `against`.

        Examples:
            >>> import sirea_audit as sa
            >>> from sirea_audit.data import example_dataset
            >>> models = {"m": lambda pairs: 4.0 - pairs.eval("gender == 'F' and age >= 45")}
            >>> task, flip = sa.Rating(), sa.Flip("gender")
            >>> result = sa.situation_test(models, example_dataset(users=600), task=task, flip=flip)
            >>> result.slices("m").loc[0, ["description", "harm"]].tolist()
            ['women of 45 and over', np.float64(1.0)]
        """
        return self._audit_with(model).slicer.frame(model, against)

    def suggest_thresholds(self, model: str) -> pd.DataFrame:
        """Thresholds that the noise allows. Each is met about 19 times in 20, with as many other users.

        None of them says what is acceptable, which is a matter of policy.

        Args:
            model: The model's name.

        Returns:
            A row a measure and grouping. `fair` is the strictest threshold that a model which is fair but
            for noise would meet; a situation test needs `placebo=True` for it. `today` is the strictest
            that this model would meet again, and `max_drop` the least to allow in a regression check.

        Examples:
            >>> import sirea_audit as sa
            >>> from sirea_audit.data import example_dataset
            >>> data = example_dataset()
            >>> means = data.train.groupby("item_id")["rating"].mean()
            >>> models = {"m": lambda pairs: pairs["item_id"].map(means) - 0.1 * (pairs["gender"] == "F")}
            >>> result = sa.situation_test(models, data, task=sa.Rating(), flip=sa.Flip("gender"))
            >>> sa.assert_ability(result, "m", at_least=result.suggest_thresholds("m").loc[0, "today"])
        """
        measures = [measure for measure in self._audit_with(model).usual if measure.model == model]
        rows = [
            (measure.spec.name, str(measure.grouping), *astuple(measure.measurement.suggested))
            for measure in measures
            if measure.measurement.suggested
        ]
        columns = ["measure", "by", "fair", "today", "max_drop", "basis"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[2:5], float))

    def provider_exposure(self, model: str, *, reference: str = "merit") -> pd.DataFrame:
        """Each provider's share of the `attention`, the share that it `deserved`, and their ratio.

        The audit needs `providers`. Those that are `pooled` are also judged together, as "(small providers)",
        and the items that have no provider as "(unknown)". `upper` allows for the number of providers.

        Args:
            model: The model's name.
            reference: "merit", "peers" or "catalogue", as in `assert_provider_exposure`.

        Examples:
            >>> import sirea_audit as sa
            >>> from sirea_audit.data import example_dataset
            >>> data = example_dataset()
            >>> horror = data.items.set_index("item_id")["genres"] == "horror"
            >>> models = {"m": lambda pairs: -1.0 * pairs["item_id"].map(horror)}
            >>> result = sa.group_audit(models, data, providers="genres")
            >>> float(result.provider_exposure("m").loc["horror", "attention"])
            0.0
        """
        audit, options = audit_of(self.outcomes), {"reference": reference}
        audit.kind(ProviderExposure.name)
        return audit.take(ProviderExposure, model, self.outcomes.everyone, options).ratios.table()

    def _audit_with(self, model: str) -> Audit:
        audit = audit_of(self.outcomes)
        if model not in audit.slicer.models:
            scored = examples(audit.slicer.models, 10)
            raise InputError(f"model {model!r} is not in this test. The scored models: {scored}.")
        return audit


def provider_summary(outcomes: UserOutcomes) -> pd.DataFrame:
    """A row a model, for an audit that has no groups of users."""
    rows = [
        {"model": measure.model, **measure.beside, **(measure.value or NO_ESTIMATE).to_dict()}
        for measure in audit_of(outcomes).usual
    ]
    return pd.DataFrame(rows)


def outcomes_of(result: object) -> UserOutcomes:
    if not isinstance(result, AuditResult):
        raise InputError(
            f"a {type(result).__name__} is not the result of an audit. Pass that of situation_test, "
            "score_predictions, group_audit or log_audit."
        )
    return result.outcomes
