"""From models and data to the table of outcomes: each user's utility, and what their list shows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.categories import Matrix
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.estimated import Attributes, known_only
from sirea_audit.data.notes import concerning, doubts_in, warnings_in
from sirea_audit.data.tables import TableSource
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.metrics.names import metric_name
from sirea_audit.metrics.ranking import Metric
from sirea_audit.metrics.relevance import is_relevant
from sirea_audit.models.checked import require_named
from sirea_audit.models.lists import StoredLists, with_lists_loaded
from sirea_audit.outcomes.answers import Answers
from sirea_audit.outcomes.grouping import Grouping, attributes_of, groupings
from sirea_audit.outcomes.lists.doubts import about_lists, about_model, nothing_left_off
from sirea_audit.outcomes.lists.folds import Splitter
from sirea_audit.outcomes.lists.interactions import CodedInteractions
from sirea_audit.outcomes.lists.population import Population
from sirea_audit.outcomes.lists.rankings import cache_notes, is_trainer, rank_all
from sirea_audit.outcomes.lists.ranks import Request, rank_fold
from sirea_audit.outcomes.lists.untested import UntestedUsers, unanswered
from sirea_audit.outcomes.lists.utility import Evaluator, ModelUtility
from sirea_audit.outcomes.origin import NamedCount, Origin, Quantity
from sirea_audit.outcomes.providers import ProviderAttention, Providers
from sirea_audit.outcomes.shown import Attention, Shown
from sirea_audit.outcomes.survey import NEEDS_KNOWN_GROUPS
from sirea_audit.outcomes.table import Background, ModelOutcomes, RankedLists, UserOutcomes
from sirea_audit.runtime.cache import Arrays, Cache
from sirea_audit.runtime.text import slug

#: Popularity and exposure look at the first k ranks: this many for a metric with no cut, and at most.
USUAL_HEAD, LONGEST_HEAD = 10, 100
_CARRIED_COUNTS = ("repeated_test_pairs", "test_pairs_in_train", "users_with_a_list_and_no_test_items")


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    """The options of `group_audit`."""

    by: Attributes | None
    metric: Metric
    splitter: Splitter
    min_group_size: int
    predicts_ratings: Collection[str]
    item_groups: str | None
    providers: str | None
    attention: Attention
    unknown_users: str
    seed: int
    cache: Cache
    scheduler: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class ListOutcomes(UserOutcomes):
    """With what the further figures of a `GroupResult` are made from. No measure reads those."""

    utilities: Mapping[str, ModelUtility]
    population: Population
    answers: tuple[Answers, ...]
    #: The further figures that these data cannot support, and why.
    unavailable: Mapping[str, str]


def list_outcomes(
    models: Mapping[str, Any] | TableSource, data: Dataset, settings: ListSettings
) -> ListOutcomes:
    divisions = groupings(data.users, settings.by)
    if settings.splitter.protocol == "balanced":
        known_only(settings.by, "the balanced protocol")
    loaded, data = with_lists_loaded(models, data)
    return _Evaluation(require_named(loaded), data, divisions, settings).outcomes()


class _Evaluation:
    """Ranks each model's items for the held-out users, and scores the lists."""

    def __init__(
        self,
        models: Mapping[str, Any],
        data: Dataset,
        divisions: tuple[Grouping, ...],
        settings: ListSettings,
    ) -> None:
        self.models, self.data, self.divisions, self.settings = models, data, divisions, settings
        self.protocol = settings.splitter.protocol
        self.is_given = self.protocol == "given"
        self.trains = {name: is_trainer(name, model, self.protocol) for name, model in models.items()}
        self.raters = _raters(settings.predicts_ratings, models, data)
        self.saved = {name: model for name, model in models.items() if isinstance(model, StoredLists)}
        listed_items = {item for lists in self.saved.values() for item in lists.item.categories}
        self.coded = CodedInteractions.of(data, listed_items)
        self.population = Population.of(
            self.coded, training_only=self.is_given, item_groups=settings.item_groups
        )
        #: The interactions that may be tested.
        self.testable = data.test if self.is_given else self.coded.frame(np.arange(len(self.coded.user)))
        self.gains = self._gains()
        if self.protocol == "balanced" and not divisions:
            raise InputError(
                "the 'balanced' protocol evens out groups of users. Name their attribute with by=."
            )
        balance = divisions[0] if divisions else Grouping.of_everyone(len(data.users))
        self.folds, self.untestable = settings.splitter.split(self.coded, balance, settings.seed)
        self.head = min(settings.metric.k or USUAL_HEAD, LONGEST_HEAD, len(self.coded.items))

    def outcomes(self) -> ListOutcomes:
        settings, divisions = self.settings, self.divisions
        if not self.tested.any():
            raise InputError(
                f"{self.data.name}: nobody is left to test: of {self.held_out.sum():,} test users, "
                f"{self.excluded.sum():,} are unknown to a model, and the rest have no test item with a gain "
                "above 0. Check the test data; if every row is relevant, leave the rating out with --column "
                "rating= (columns=)."
            )
        protocol = "" if self.is_given else f", {self.protocol} protocol"
        return ListOutcomes(
            origin=self._origin(),
            models=self._columns(),
            groupings=divisions,
            background=self._background(),
            outcome=Quantity(metric_name(str(settings.metric)), "utility", f"{settings.metric}{protocol}"),
            shown=Quantity("lists", "lists", f"top {self.head}{protocol}"),
            min_group_size=settings.min_group_size,
            attention=settings.attention,
            doubts=tuple(self._doubts()),
            live="live" if "live" in self.models else None,
            is_sample=not self.is_given,
            seed=settings.seed,
            cache=settings.cache,
            utilities=self.utilities,
            population=self.population,
            answers=self.answers,
            unavailable=self._unavailable(),
        )

    def _requests(self, name: str) -> list[Request]:
        settings, rates = self.settings, name in self.raters
        options = settings.metric.k, self.head, rates, settings.unknown_users, self._untested(name).asked
        return [Request(name, self.models[name], self.trains[name], fold, *options) for fold in self.folds]

    def _untested(self, name: str) -> UntestedUsers:
        """A new split draws its users at random, so only the given one can leave out a kind of user."""
        if not (self.is_given and self.has_categories):
            return UntestedUsers.none()
        return UntestedUsers.of(self.coded, self.gains > 0, self.saved.get(name), self.settings.seed)

    @property
    def has_categories(self) -> bool:
        return self.population.item_groups is not None or self.settings.providers is not None

    @cached_property
    def ranked(self) -> dict[str, list[Arrays]]:
        """By model, and then by fold."""
        requests = [request for name in self.models for request in self._requests(name)]
        ranked = rank_all(self.data, self.coded, requests, self.settings.cache, self.settings.scheduler)
        folds = len(self.folds)
        return {name: ranked[at * folds : (at + 1) * folds] for at, name in enumerate(self.models)}

    @cached_property
    def held_out(self) -> BoolArray:
        rows = np.concatenate([fold.test_rows for fold in self.folds])
        return np.bincount(self.coded.user[rows], minlength=len(self.coded.users)) > 0

    @cached_property
    def excluded(self) -> BoolArray:
        """A user whom one model does not know is left out for all, so that the models stay paired."""
        excluded = np.zeros(len(self.coded.users), dtype=bool)
        for by_fold in self.ranked.values():
            for fold, arrays in zip(self.folds, by_fold, strict=True):
                excluded[np.setdiff1d(self.coded.user[fold.test_rows], arrays["users"])] = True
        return excluded

    def _gains(self) -> FloatArray:
        gains = self._for_all_rows(self.settings.metric.gains(self.testable))
        if self.is_given:
            return gains
        gains = gains * np.append(is_relevant(self.data.train), is_relevant(self.data.test))
        if gains.all():
            return gains
        # A new split tests a pair's last row, which must not lose the gain of an earlier like.
        liked = pd.Series(np.where(gains > 0, gains, np.nan))
        return liked.groupby(self.coded.pair).ffill().fillna(0).to_numpy()

    def _for_all_rows(self, of_testable: FloatArray) -> FloatArray:
        return np.concatenate([np.zeros(len(self.coded.user) - len(of_testable)), of_testable])

    @cached_property
    def evaluator(self) -> Evaluator:
        ratings = None
        if self.raters and "rating" in self.testable:
            ratings = self._for_all_rows(self.testable["rating"].to_numpy(dtype=float))
        return Evaluator(
            self.coded, self.settings.metric, self.gains, ratings, self.protocol == "u1r", self.excluded
        )

    @cached_property
    def utilities(self) -> dict[str, ModelUtility]:
        """One model under two names shares its utilities, and so differs from itself by exactly nothing."""
        utilities = {name: self.evaluator.served(self.folds, ranked) for name, ranked in self.ranked.items()}
        for first, second in combinations(self.models, 2):
            is_same = self.models[first] is self.models[second]
            is_same &= (first in self.raters) == (second in self.raters)
            if is_same and np.array_equal(
                utilities[first].utility, utilities[second].utility, equal_nan=True
            ):
                utilities[second] = utilities[first]
        return utilities

    @cached_property
    def tested(self) -> BoolArray:
        return ~np.isnan(next(iter(self.utilities.values())).utility)

    def _columns(self) -> dict[str, ModelOutcomes]:
        columns: dict[ModelUtility, ModelOutcomes] = {}
        for name, served in self.utilities.items():
            if served not in columns:
                columns[served] = replace(
                    self._column(served),
                    without_training=self._without_training(name),
                    with_untested=self._with_untested(name),
                )
        return {name: columns[served] for name, served in self.utilities.items()}

    def _column(self, served: ModelUtility) -> ModelOutcomes:
        users, categories = len(self.coded.users), self.population.item_groups
        shown_under = None
        if categories is not None:
            shown_under = partial(Shown.of_lists, categories, served.list_user, served.top_items, users)
        attention = None
        if self.providers is not None:
            attention = ProviderAttention.of_lists(
                self.providers.categories, served.list_user, served.top_items, users, self.settings.attention
            )
        return ModelOutcomes(
            value=served.utility,
            weight=trial_weights(self.protocol, served.trial_user, users),
            rows=np.bincount(served.trial_user, minlength=users).astype(np.float64),
            coverage=served.coverage,
            shown=shown_under(self.settings.attention) if shown_under else None,
            shown_under=shown_under,
            providers=attention,
            lists=RankedLists(served.list_user, served.top_items),
        )

    @cached_property
    def providers(self) -> Providers | None:
        if self.settings.providers is None:
            return None
        coded = self.coded
        rows = np.concatenate([fold.test_rows for fold in self.folds])
        relevant = self._of_tested(rows[self.gains[rows] > 0])
        providers = Providers.of(coded.header.items, self.settings.providers, coded.items, relevant)
        if not (self.is_given and coded.training_rows):
            return providers
        in_training = self._of_tested(np.flatnonzero(is_relevant(self.data.train)))
        return replace(providers, relevant_in_training=in_training)

    def _of_tested(self, rows: IntArray) -> Matrix:
        """Users by items: how many of these rows each tested user has."""
        coded = self.coded
        rows = rows[self.tested[coded.user[rows]]]
        shape = len(coded.users), len(coded.items)
        return sparse.csr_array((np.ones(len(rows)), (coded.user[rows], coded.item[rows])), shape=shape)

    def _with_untested(self, name: str) -> ModelOutcomes | None:
        served = self._untested(name).beside(self.utilities[name], self.ranked[name][0])
        return None if served is None else self._column(served)

    def _without_training(self, name: str) -> ModelOutcomes | None:
        if name not in self.saved or self.saved[name].in_training is None:
            return None
        subject, nobody = self.saved[name].without_training(), UntestedUsers.none().asked
        request = replace(self._requests(name)[0], subject=subject, untested=nobody)
        return self._column(self.evaluator.served(self.folds, [rank_fold(self.coded, request)]))

    def _background(self) -> Background:
        coded, categories, history = self.coded, self.population.item_groups, self.population.history
        users = len(coded.users)
        learnt = slice(coded.training_rows if self.is_given else None)
        relevant = is_relevant(coded.values)
        tested_rows = coded.user[coded.training_rows :][relevant[coded.training_rows :]]
        held_out_shown = None
        if categories is not None and self.is_given:
            held_out_shown = Shown.of_history(categories, coded.matrix(self.gains > 0))
        return Background(
            user_ids=coded.users["user_id"].to_numpy(dtype=object),
            attributes=coded.users,
            activity=np.bincount(coded.user[learnt], minlength=users),
            relevant=np.bincount(coded.user[relevant], minlength=users),
            held_out=np.bincount(tested_rows, minlength=users) if self.is_given else None,
            catalogue=coded.items,
            items=coded.header.items,
            popularity=np.bincount(coded.item[learnt], minlength=len(coded.items)),
            history=history,
            history_shown=None if categories is None else Shown.of_history(categories, history),
            held_out_shown=held_out_shown,
            providers=self.providers,
        )

    @cached_property
    def answers(self) -> tuple[Answers, ...]:
        """For a language model, its refusals and invented titles under each grouping."""
        answers = []
        for name, by_fold in self.ranked.items():
            if "tallies" not in by_fold[0]:
                continue
            user, tallies = (np.concatenate([fold[key] for fold in by_fold]) for key in ("users", "tallies"))
            for grouping in self.divisions:
                groups = np.array([*grouping.names, None], dtype=object)[grouping.row[user]]
                answers.append(Answers(name, str(grouping), pd.Series(groups), tallies))
        return tuple(answers)

    def _doubts(self) -> Iterator[Doubt]:
        findings = concerning(self.data.findings, attributes_of(self.divisions), hits=True)
        yield from doubts_in(findings)
        for answers in self.answers:
            yield from answers.doubts()
        for name, served in self.utilities.items():
            yield from about_model(
                name, self.models[name], served, self.coded, findings, trains=self.trains[name]
            )
            yield from about_lists(name, served)
            yield from unanswered(name, self.ranked[name][0])
            yield from nothing_left_off(
                name, served, self.coded, self.settings.metric, has_categories=self.has_categories
            )

    def _origin(self) -> Origin:
        data, metric, by = self.data, self.settings.metric, attributes_of(self.divisions)
        title = f"{metric_name(str(metric))} by {' and '.join(by)}, on {data.name}"
        if not by:
            title = f"Exposure by {self.settings.providers}, on {data.name}"
        if not self.is_given:
            title += f" ({self.protocol} protocol)"
        settings = {
            "metric": str(metric),
            "discount": metric.discount,
            "gain": metric.gain_used(self.testable),
        }
        if self.protocol == "balanced":
            settings["balanced_by"] = str(self.divisions[0])
        return Origin(
            anchor=slug("groups", self.protocol, *by, data.name),
            title=title,
            kind="groups",
            dataset=data.name,
            models=tuple(self.models),
            users=int(self.tested.sum()),
            settings=settings | self.settings.splitter.settings(),
            remarks={"seed": self.settings.seed, "views_not_shown": sorted(self._unavailable()) or None},
            fingerprint=data.fingerprint,
            left_out=self._left_out(),
            counts=tuple(self._counts()),
            notes=(*data.notes, *cache_notes(self.ranked)),
            warnings=warnings_in(concerning(data.findings, by, hits=True)),
        )

    def _left_out(self) -> dict[str, int]:
        idle = ~self.held_out
        for lists in self.saved.values():
            idle &= ~self.coded.users["user_id"].isin(lists.user.categories).to_numpy()
        undrawn = int(idle.sum()) - self.untestable.get("users_with_too_few_items", 0)
        return {
            **{name: count for name, count in self.data.counts.items() if name in _CARRIED_COUNTS},
            "users_without_test_items" if self.is_given else "users_not_drawn": undrawn,
            **self.untestable,
            "users_unknown_to_a_model": int(self.excluded.sum()),
            "users_with_no_gain_to_find": int(np.sum(self.held_out & ~self.excluded & ~self.tested)),
        }

    def _counts(self) -> Iterator[NamedCount]:
        for grouping in self.divisions:
            yield NamedCount(f"tested users in no group of {grouping}", int(grouping.totals(self.tested)[-1]))
        for name, served in self.utilities.items():
            without = round(float(np.nansum(1 - served.coverage)))
            yield NamedCount("tested users with no list, who score 0", without, name)
        for answers in self.answers:
            yield from answers.counts()

    def _unavailable(self) -> dict[str, str]:
        population, reasons = self.population, {}
        no_training = "there is no training data"
        if population.returned is None:
            reasons["retention"] = "the data have no timestamps" if self.coded.training_rows else no_training
        if not population.popularity.any():
            reasons["popularity"] = no_training
        if self.evaluator.ratings is None:
            reasons["rating_unfairness"] = "it needs test ratings, and a model named in predicts_ratings"
        if population.item_groups is None:
            reasons["item_exposure"] = "no column of the items was named in item_groups"
        sizes = next(iter(self.utilities.values())).profile
        if len(np.unique(sizes[sizes > 0])) < 3:
            reasons["profile_control"] = "the tested users' training profiles have fewer than three sizes"
        if any(grouping.survey for grouping in self.divisions):
            reasons |= dict.fromkeys(("distribution", "retention", "rating_unfairness"), NEEDS_KNOWN_GROUPS)
        return reasons


def trial_weights(protocol: str, trial_user: IntArray, users: int) -> FloatArray:
    """Users count equally, except under U1R, where pairs do so that every item has the same say."""
    if protocol != "u1r":
        return np.ones(users)
    return np.bincount(trial_user, minlength=users).astype(np.float64)


def _raters(names: Collection[str], models: Mapping[str, Any], data: Dataset) -> set[str]:
    if not isinstance(names, Collection):
        raise InputError(f"predicts_ratings is {names!r}. Name the models, as in ['candidate'].")
    raters = {names} if isinstance(names, str) else set(names)
    strangers = raters - set(models)
    if strangers:
        raise InputError(f"predicts_ratings names {examples(strangers)}. Use some of {examples(models, 10)}.")
    return raters if "rating" in data.test else set()
