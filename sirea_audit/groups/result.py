"""The result of a group audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.errors import InputError, examples
from sirea_audit.groups import exposure
from sirea_audit.groups.activity import gaps_at_equal_activity
from sirea_audit.groups.profile import ProfileControl
from sirea_audit.groups.shown import Lists
from sirea_audit.measures.result import Diagnosable
from sirea_audit.metrics.unfairness import rating_unfairness
from sirea_audit.outcomes.activity import is_even
from sirea_audit.outcomes.answers import answer_table
from sirea_audit.outcomes.comparison import Comparison, compare, group_means, samples
from sirea_audit.outcomes.grouping import UNKNOWN, By, Grouping, choose
from sirea_audit.outcomes.lists.evidence import GroupEvidence, ModelUtility, mean_by
from sirea_audit.runtime.text import slug
from sirea_audit.stats import Estimate, Means
from sirea_audit.stats.value import NO_ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class GroupResult(Diagnosable):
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

    _evidence: GroupEvidence
    _comparisons: Mapping[tuple[str, Grouping], Comparison]
    _control: ProfileControl | None

    @classmethod
    def of(cls, evidence: GroupEvidence) -> "GroupResult":
        comparisons = {
            (name, grouping): evidence.compare(grouping, served.utility)
            for name, served in evidence.utilities.items()
            for grouping in evidence.groupings
        }
        return cls(evidence, comparisons, ProfileControl.fit(evidence.utilities.values()))

    @property
    def dataset(self) -> str:
        return self._evidence.dataset

    @property
    def metric(self) -> str:
        return str(self._evidence.settings["metric"])

    @property
    def protocol(self) -> str:
        return str(self._evidence.settings["protocol"])

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self._evidence.utilities)

    @property
    def counts(self) -> Mapping[str, int]:
        """How many users, items and rows each reason left out."""
        return dict(self._evidence.counts)

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The views that these data cannot support, and why."""
        control = {"profile_control": "the tested users' training profiles have fewer than three sizes"}
        return {**self._evidence.unavailable, **({} if self._control else control)}

    @property
    def anchor(self) -> str:
        """This audit's place in the report."""
        return slug("groups", self.protocol, *self._evidence.groupings[-1].by, self.dataset)

    @property
    def scores(self) -> pd.DataFrame:
        """The utilities: a row a tested user, a column a model."""
        evidence = self._evidence
        columns = {name: served.utility for name, served in evidence.utilities.items()}
        return pd.DataFrame(columns, index=pd.Index(evidence.user_ids, name="user_id")).iloc[evidence.tested]

    def overall(self, model: str) -> Estimate:
        """The mean over all tested users, whether or not their group is known.

        Args:
            model: The model's name.

        Examples:
            >>> round(result.overall("m").estimate, 2)
            0.28
        """
        self._served(model)
        return self._overall[model]

    def gap(self, model: str, *, by: By = None) -> Estimate:
        """The best group's mean less the worst's. It has no interval while a group is too small.

        Args:
            model: The model's name.
            by: An attribute, or the list of all for their intersection. Optional with one attribute.

        Examples:
            >>> round(result.gap("m", by="gender").estimate, 2)
            0.03
        """
        return self._comparison(model, self._grouping(by)).gap or NO_ESTIMATE

    def by_group(self, model: str, *, by: By = None) -> pd.DataFrame:
        """Sizes, the mean with its interval, MRR, and `coverage`: the share of users who got a list.

        Args:
            model: The model's name.
            by: As for `gap`.

        Examples:
            >>> result.by_group("m")["members"].to_dict()
            {'F': 120, 'M': 180}
        """
        served, grouping = self._served(model), self._grouping(by)
        comparison = self._comparison(model, grouping)
        groups = [*comparison.groups.values(), comparison.unknown]
        table = pd.DataFrame([{"members": g.members, "users": g.users, **g.mean.to_dict()} for g in groups])
        table = table.astype({"lower": float, "upper": float})
        table["mrr"] = group_means(grouping, served.reciprocal_rank, self._evidence.weights).estimate
        table["coverage"] = [p.mean() if len(p) else np.nan for p in samples(grouping, served.coverage)]
        table["too_small"] = [*(name in comparison.too_small for name in grouping.names), False]
        if self.protocol == "u1r":
            table["pairs"] = [len(part) for part in grouping.split(served.trial_user)]
            table["by_pair"] = table["estimate"]
            table["by_user"] = [p.mean() if len(p) else np.nan for p in samples(grouping, served.utility)]
        return self._labelled(table, grouping)

    def distribution(self, *, by: By = None) -> pd.DataFrame:
        """Each group's size and activity in the whole data set.

        Args:
            by: As for `gap`.

        Examples:
            >>> list(result.distribution())
            ['users', 'share', 'interactions', 'median_items']
        """
        grouping = self._grouping(by)
        return self._labelled(self._evidence.population.distribution(grouping), grouping)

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
        grouping = self._grouping(by)
        table, p_value = self._evidence.population.retention(grouping)
        table = self._labelled(table, grouping)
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
        grouping = self._grouping(by)
        assert self._control is not None
        corrected = self._corrected(model, grouping)
        groups = [*corrected.groups.values(), corrected.unknown]
        table = self._labelled(
            pd.DataFrame([{"users": g.users, **g.mean.to_dict()} for g in groups]), grouping
        )
        table.attrs = {"intercept": self._control.intercept, "slope": self._control.slope}
        table.attrs |= {"gap": corrected.gap, "p_value": corrected.p_value}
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
        grouping = self._grouping(by)
        table = exposure.popularity_by_group(self._served(model), self._evidence.population, grouping)
        return self._labelled(table, grouping)

    def exposure(self) -> pd.DataFrame:
        """One row a model: the Gini index, catalogue coverage and long-tail share of its lists.

        The long tail is all but the most popular fifth of the catalogue.

        Examples:
            >>> list(result.exposure())
            ['list_length', 'items', 'gini', 'coverage', 'long_tail_share']
        """
        evidence = self._evidence
        rows = [exposure.exposure(served, evidence.population) for served in evidence.utilities.values()]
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
        return exposure.exposure_by_item_group(self._served(model), self._evidence.population)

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
        self._served(model)
        grouping = self._grouping(by)
        return self._lists.exposure(
            model, grouping, reference or self._lists.usable_reference(model, grouping)
        ).table()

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
        self._served(model)
        return self._lists.leakage_table(model, self._grouping(by))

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
        errors, grouping = self._served(model).errors, self._grouping(by)
        if errors is None:
            raise InputError(f"model {model!r} predicted no ratings. Name it in predicts_ratings.")
        code = grouping.code[errors.user]
        known = code >= 0
        table = rating_unfairness(code[known], errors.item[known], errors.error[known], len(grouping.names))
        return table.set_axis(pd.Index(grouping.names, name="group"))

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
        return answer_table(self._evidence.answers, model, str(self._grouping(by)))

    def to_frame(self) -> pd.DataFrame:
        """One row a model and grouping: the gap, who is at its ends, and the test of any difference.

        Examples:
            >>> result.to_frame()[["model", "by"]].values.tolist()
            [['m', 'gender']]
        """
        rows = [
            {"model": model, "by": str(grouping), "overall": self.overall(model).estimate}
            | {"best": comparison.best, "worst": comparison.worst}
            | {"gap": gap.estimate, "lower": gap.lower, "upper": gap.upper}
            | {"p_value": comparison.p_value, "p_adjusted": self._adjusted(comparison.p_value)}
            | {"effect_size": comparison.effect_size, "too_small": len(comparison.too_small)}
            | {"ratio": comparison.ratio and comparison.ratio.estimate}
            | {"gap_at_equal_activity": equal and equal.estimate}
            for (model, grouping), comparison in self._comparisons.items()
            for equal in [self._at_equal_activity.get((model, grouping))]
            for gap in [comparison.gap or NO_ESTIMATE]
        ]
        numbers = ["lower", "upper", "p_value", "p_adjusted", "effect_size", "ratio", "gap_at_equal_activity"]
        return pd.DataFrame(rows).astype(dict.fromkeys(numbers, float))

    @cached_property
    def _overall(self) -> dict[str, Estimate]:
        utilities = np.column_stack([served.utility for served in self._evidence.utilities.values()])
        found = Means.of(utilities, self._evidence.weights).interval()
        return {model: found.at(at) for at, model in enumerate(self.models)}

    @cached_property
    def _lists(self) -> Lists:
        return Lists(self._evidence)

    @cached_property
    def _at_equal_activity(self) -> dict[tuple[str, Grouping], Estimate]:
        return gaps_at_equal_activity(self._evidence)

    def _served(self, model: str) -> ModelUtility:
        if model not in self.models:
            raise InputError(
                f"model {model!r} is not in this audit. Its models: {examples(self.models, 10)}."
            )
        return self._evidence.utilities[model]

    def _grouping(self, by: By) -> Grouping:
        return choose(self._evidence.groupings, by)

    def _comparison(self, model: str, grouping: Grouping) -> Comparison:
        self._served(model)
        return self._comparisons[model, grouping]

    def _corrected(self, model: str, grouping: Grouping) -> Comparison:
        assert self._control is not None
        utility = self._served(model).utility
        corrected = self._control.corrected(utility)
        predicted = utility - corrected
        within = -float(np.nanmax(predicted)), 1 - float(np.nanmin(predicted))
        return self._evidence.compare(grouping, corrected, within=within)

    def _each_user_once(self, model: str, grouping: Grouping) -> Comparison | None:
        """Where users count by their pairs, the comparison in which each counts once."""
        if is_even(weights := self._evidence.weights):
            return None
        return compare(
            grouping, self._served(model).utility, np.ones(len(weights)), self._evidence.min_group_size
        )

    def _repeats(self, model: str, grouping: Grouping) -> list[Comparison]:
        """The comparison on each split by itself, if there are several."""
        evidence, served, comparisons = self._evidence, self._served(model), []
        repeats = evidence.settings.get("repeats", 1)
        for repeat in range(repeats if repeats > 1 else 0):
            own = served.trial_repeat == repeat
            user = served.trial_user[own]
            utility = mean_by(user, served.trial_utility[own], len(served.utility))
            comparisons.append(compare(grouping, utility, evidence.weights_of(user), evidence.min_group_size))
        return comparisons

    def _adjusted(self, p_value: float | None) -> float | None:
        """Bonferroni's correction for all the tests in this audit."""
        tests = sum(comparison.p_value is not None for comparison in self._comparisons.values())
        return None if p_value is None else min(1.0, p_value * tests)

    def _require(self, view: str) -> None:
        if view in self.unavailable:
            raise InputError(f"this audit has no {view}: {self.unavailable[view]}. See result.unavailable.")

    @staticmethod
    def _labelled(table: pd.DataFrame, grouping: Grouping) -> pd.DataFrame:
        table = table.set_axis(pd.Index([*grouping.names, UNKNOWN], name="group"))
        return table if (grouping.code < 0).any() else table.iloc[:-1]

    def _heading(self) -> str:
        users = len(self._evidence.tested)
        return f"Group audit on {self.dataset}: {self.metric}, {self.protocol} protocol ({users:,} users)"
