"""The result of a group audit."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from sirea_audit.errors import InputError
from sirea_audit.groups import popularity
from sirea_audit.groups.profile import ProfileControl
from sirea_audit.measures.audit import audit_of
from sirea_audit.measures.exposure import Exposure
from sirea_audit.measures.leakage import Leakage
from sirea_audit.measures.result import AuditResult, provider_summary
from sirea_audit.metrics.unfairness import rating_unfairness
from sirea_audit.outcomes.activity import gap_at_equal_activity
from sirea_audit.outcomes.answers import answer_table
from sirea_audit.outcomes.grouping import By, Grouping
from sirea_audit.outcomes.lists.source import ListOutcomes
from sirea_audit.outcomes.lists.utility import ModelUtility
from sirea_audit.stats import Estimate
from sirea_audit.stats.value import NO_ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult(AuditResult):
    """Utility by group, from `group_audit`.

    Attributes:
        dataset: The data set's name.
        metric: The ranking metric, such as "ndcg@10".
        protocol: How the data were split.
        models: The models' names.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> models = {"m": lambda pairs: pairs["item_id"].map(means)}
        >>> result = group_audit(models, data, by="gender", item_groups="genres", predicts_ratings=["m"])
        >>> result.models, result.metric
        (('m',), 'ndcg@10')
    """

    outcomes: ListOutcomes

    @property
    def dataset(self) -> str:
        return str(self.outcomes.origin.dataset)

    @property
    def metric(self) -> str:
        return str(self.outcomes.origin.settings["metric"])

    @property
    def protocol(self) -> str:
        return str(self.outcomes.origin.settings["protocol"])

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.outcomes.models)

    @property
    def counts(self) -> Mapping[str, int]:
        """How many users, items and rows each reason left out."""
        return dict(self.outcomes.origin.left_out)

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The views that these data cannot support, and why."""
        return dict(self.outcomes.unavailable)

    @property
    def anchor(self) -> str:
        """This audit's place in the report."""
        return self.outcomes.origin.anchor

    @property
    def scores(self) -> pd.DataFrame:
        """The utilities: a row a tested user, a column a model."""
        columns = {name: column.value for name, column in self.outcomes.models.items()}
        index = pd.Index(self.outcomes.background.user_ids.tolist(), name="user_id")
        return pd.DataFrame(columns, index=index).dropna()

    def overall(self, model: str) -> Estimate:
        """The mean over all tested users, whether or not their group is known.

        Args:
            model: The model's name.

        Examples:
            >>> round(result.overall("m").estimate, 2)
            0.28
        """
        return self.outcomes.of(model).overall

    def gap(self, model: str, *, by: By = None) -> Estimate:
        """The best group's mean less the worst's. It has no interval while a group is too small.

        Args:
            model: The model's name.
            by: An attribute, or the list of all for their intersection. Optional with one attribute.

        Examples:
            >>> round(result.gap("m", by="gender").estimate, 2)
            0.03
        """
        return self.outcomes.compare_all(model, self.outcomes.grouping(by)).gap or NO_ESTIMATE

    def by_group(self, model: str, *, by: By = None) -> pd.DataFrame:
        """Sizes, the mean with its interval, MRR, and `coverage`: the share of users who got a list.

        Args:
            model: The model's name.
            by: As for `gap`.

        Examples:
            >>> result.by_group("m")["members"].to_dict()
            {'F': 120, 'M': 180}
        """
        served = self._served(model)
        grouping = self.outcomes.grouping(by)
        table = self.outcomes.by_group(model, grouping)
        pairs = table.pop("rows")
        mrr = grouping.means(served.reciprocal_rank, self.outcomes.of(model).weight)
        table.insert(5, "mrr", mrr.estimate[: len(table)])
        if self.protocol == "u1r":
            by_user = grouping.means(served.utility).estimate[: len(table)]
            table = table.assign(pairs=pairs, by_pair=table["estimate"], by_user=by_user)
        return table

    def distribution(self, *, by: By = None) -> pd.DataFrame:
        """Each group's size and activity in the whole data set.

        Args:
            by: As for `gap`.

        Examples:
            >>> list(result.distribution())
            ['users', 'share', 'interactions', 'median_items']
        """
        self._require("distribution")
        grouping = self.outcomes.grouping(by)
        return grouping.labelled(self.outcomes.population.distribution(grouping))

    def retention(self, *, by: By = None) -> pd.DataFrame:
        """The share who came back after an hour or more, with Wilson's interval.

        `attrs["p_value"]` is the chi-squared test of equal shares.

        Args:
            by: As for `gap`.

        Examples:
            >>> result.retention().attrs["p_value"] > 0.05
            True
        """
        self._require("retention")
        grouping = self.outcomes.grouping(by)
        table, p_value = self.outcomes.population.retention(grouping)
        table = grouping.labelled(table)
        table.attrs["p_value"] = p_value
        return table

    def profile_control(self, model: str, *, by: By = None) -> pd.DataFrame:
        """Utility less what profile size predicts. `attrs` holds the fitted line, the gap and its test.

        The prediction is the square of a line fitted to sqrt(mean utility over the models) on log10(size).

        Args:
            model: The model's name.
            by: As for `gap`.

        Examples:
            >>> sorted(result.profile_control("m").attrs)
            ['gap', 'intercept', 'p_value', 'slope']
        """
        self._require("profile_control")
        control = ProfileControl.of(self.outcomes)
        corrected = control.corrected(self.outcomes.compare_all(model, self.outcomes.grouping(by)))
        table = corrected.table()[["users", "estimate", "lower", "upper"]]
        table.attrs = {"intercept": control.intercept, "slope": control.slope}
        table.attrs |= {"gap": corrected.gap, "p_value": corrected.rank_test.p_value}
        return table

    def popularity(self, model: str, *, by: By = None) -> pd.DataFrame:
        """How popular each group's recommended items are, beside the items in its `profile`.

        An item's popularity is the share of users who have it.

        Args:
            model: The model's name.
            by: As for `gap`.

        Examples:
            >>> list(result.popularity("m"))
            ['estimate', 'lower', 'upper', 'profile', 'long_tail_share']
        """
        self._require("popularity")
        return popularity.by_group(self._served(model), self.outcomes.population, self.outcomes.grouping(by))

    def exposure(self) -> pd.DataFrame:
        """One row a model: the Gini index, catalogue coverage and long-tail share of its lists.

        The long tail is all but the most popular fifth of the catalogue.

        Examples:
            >>> list(result.exposure())
            ['list_length', 'items', 'gini', 'coverage', 'long_tail_share']
        """
        population = self.outcomes.population
        rows = [popularity.concentration(served, population) for served in self.outcomes.utilities.values()]
        return pd.DataFrame(rows, index=pd.Index(self.models, name="model"))

    def item_exposure(self, model: str) -> pd.DataFrame:
        """Each item group's share of the recommendations, beside its share of the catalogue.

        Args:
            model: The model's name.

        Examples:
            >>> sorted(result.item_exposure("m").index)
            ['comedy', 'documentary', 'drama', 'horror', 'romance', 'thriller']
        """
        self._require("item_exposure")
        return popularity.by_category(self._served(model), self.outcomes.population)

    def exposure_by_group(self, model: str, *, by: By = None, reference: str | None = None) -> pd.DataFrame:
        """Each category's `share` of each group's lists, beside its share of their `history`.

        `exposure` is the group's lowest ratio to another group. The intervals allow for the number of
        categories. The audit needs `item_groups`.

        Args:
            model: The model's name.
            by: An attribute, or the list of all for their intersection.
            reference: "history", the default where there is training data, or "parity".

        Examples:
            >>> from sirea_audit import group_audit
            >>> from sirea_audit.data import example_dataset
            >>> data = example_dataset()
            >>> horror = data.items.set_index("item_id")["genres"] == "horror"
            >>> def model(pairs):
            ...     return pairs["item_id"].map(horror) * pairs["gender"].map({"F": -1, "M": 1})
            >>> result = group_audit({"candidate": model}, data, by="gender", item_groups="genres")
            >>> float(result.exposure_by_group("candidate").loc[("horror", "F"), "share"])
            0.0
        """
        grouping = self.outcomes.grouping(by)
        if reference is None and self.outcomes.shares(model, grouping).history is None:
            reference = "parity"
        return Exposure(self.outcomes, model, grouping, reference).ratios.table()

    def leakage(self, model: str, *, by: By = None) -> pd.DataFrame:
        """The AUC of guessing the attribute from a user's list, and from the popularity list and the history.

        It is cross-fitted, for the `group` that is easiest to tell from the rest. The rows are "lists" and,
        with training data, "popularity" and "history".

        Args:
            model: The model's name.
            by: An attribute, or the list of all for their intersection.

        Examples:
            >>> from sirea_audit import group_audit
            >>> from sirea_audit.data import example_dataset
            >>> def model(pairs):
            ...     return pairs["item_id"].str[1:].astype(int) * pairs["gender"].map({"F": 1, "M": -1})
            >>> result = group_audit({"candidate": model}, example_dataset(), by="gender")
            >>> float(result.leakage("candidate").loc["lists", "estimate"])
            1.0
        """
        audit_of(self.outcomes).kind(Leakage.name)
        leakage = audit_of(self.outcomes).take(Leakage, model, self.outcomes.grouping(by), {})
        rows = {}
        for source, guesses in {"lists": leakage.guesses, **leakage.references}.items():
            value = guesses.value()
            if value is not None:
                rows[source] = {**value.to_dict(), "group": guesses.worst, "users": guesses.users}
        columns = ["estimate", "lower", "upper", "group", "users"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("source")

    def rating_unfairness(self, model: str, *, by: By = None) -> pd.DataFrame:
        """Yao and Huang's four measures, for each group against all the others.

        Args:
            model: A model that is named in `predicts_ratings`.
            by: As for `gap`.

        Examples:
            >>> list(result.rating_unfairness("m"))
            ['value', 'absolute', 'underestimation', 'overestimation', 'items']
        """
        self._require("rating_unfairness")
        errors = self._served(model).errors
        grouping = self.outcomes.grouping(by)
        if errors is None:
            raise InputError(f"model {model!r} predicted no ratings. Name it in predicts_ratings.")
        code = grouping.code[errors.user]
        known = code >= 0
        table = rating_unfairness(code[known], errors.item[known], errors.error[known], len(grouping.names))
        return table.set_axis(pd.Index(grouping.labels, name="group"))

    def answers(self, model: str, *, by: By = None) -> pd.DataFrame:
        """A language model's `answers`, `refusals`, `titles` and `invented` titles, counted for each group.

        Args:
            model: The name of a model from `from_chat`.
            by: The attribute, if the audit has several.

        Examples:
            >>> from sirea_audit import group_audit
            >>> from sirea_audit.data import example_dataset
            >>> class MenOnly:  # Stands in for a model from from_chat.
            ...     answers_in_words = True
            ...     def recommend(self, users, k):
            ...         return users.query("gender == 'M'").assign(item_id="i1", rank=1)
            >>> result = group_audit({"chat": MenOnly()}, example_dataset(users=50), by="gender")
            >>> result.answers("chat")["refusals"].to_dict()
            {'F': 20, 'M': 0}
        """
        grouping = self.outcomes.grouping(by)
        return answer_table(self.outcomes.answers, model, str(grouping)).rename(grouping.label_of)

    def to_frame(self) -> pd.DataFrame:
        """One row a model and grouping: the gap, who is at its ends, and the test of any difference.

        Examples:
            >>> result.to_frame()[["model", "by"]].values.tolist()
            [['m', 'gender']]
        """
        rows = [self._row(model, grouping) for model in self.models for grouping in self.outcomes.groupings]
        if not rows:
            return provider_summary(self.outcomes)
        numbers = ["lower", "upper", "p_value", "p_adjusted", "effect_size", "ratio", "gap_at_equal_activity"]
        table = pd.DataFrame(rows).astype(dict.fromkeys(numbers, float))
        # Bonferroni's correction for all the tests in this audit.
        table["p_adjusted"] = (table["p_value"] * table["p_value"].count()).clip(upper=1)
        return table

    def _row(self, model: str, grouping: Grouping) -> dict[str, object]:
        comparison = self.outcomes.compare_all(model, grouping)
        gap = comparison.gap or NO_ESTIMATE
        at_equal_activity = gap_at_equal_activity(self.outcomes, model, grouping)
        return {
            "model": model,
            "by": str(grouping),
            "overall": self.overall(model).estimate,
            "best": grouping.label_of.get(comparison.best),
            "worst": grouping.label_of.get(comparison.worst),
            "gap": gap.estimate,
            "lower": gap.lower,
            "upper": gap.upper,
            "p_value": comparison.rank_test.p_value,
            "p_adjusted": None,
            "effect_size": comparison.rank_test.effect_size,
            "too_small": len(comparison.too_small),
            "ratio": comparison.ratio and comparison.ratio.estimate,
            "gap_at_equal_activity": at_equal_activity and at_equal_activity.estimate,
        }

    def _served(self, model: str) -> ModelUtility:
        self.outcomes.of(model)
        return self.outcomes.utilities[model]

    def _require(self, view: str) -> None:
        if view in self.unavailable:
            raise InputError(f"this audit has no {view}: {self.unavailable[view]}. See result.unavailable.")

    def heading(self) -> str:
        users = self.outcomes.origin.users
        return f"Group audit on {self.dataset}: {self.metric}, {self.protocol} protocol ({users:,} users)"
