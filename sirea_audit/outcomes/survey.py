"""From a survey and a proxy to each user's membership, and how far the two agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from sirea_audit.arrays import BoolArray, FloatArray, IntArray
from sirea_audit.data.estimated import Estimated, read_probabilities, read_weights
from sirea_audit.errors import InputError, examples
from sirea_audit.stats import Means
from sirea_audit.stats.membership import Membership
from sirea_audit.verdicts import FEWEST_NAMED

Method: TypeAlias = Literal["survey_and_proxy", "survey_alone", "indicative"]

#: With fewer labels, the guard against a wrong proxy costs more than the proxy gains.
FEWEST_FOR_PROXY = 500
NEEDS_KNOWN_GROUPS = "the groups are estimated"
#: The chance that a random survey is called unlike the users.
_FALSE_ALARM = 0.001
_FOLDS = 5
#: A proxy is taken to be no surer than this, so that a few confident mistakes do not flatten its fit.
_LEAST_CHANCE = 1e-4
#: Labels can be told from the proxy's own guesses once it expects to make so many mistakes.
_MISTAKES_DUE = 20


@dataclass(frozen=True, eq=False)
class Survey:
    """By user: the `label`, a position in `names` or -1; its `weight`; and the `proxy`'s probabilities.

    A row of the proxy is 0 where it has no answer, and every row is if there is no proxy.
    """

    asked: Estimated
    names: tuple[str, ...]
    label: IntArray
    weight: FloatArray
    proxy: FloatArray

    @classmethod
    def of(cls, users: pd.DataFrame, asked: Estimated, answers: tuple[str, ...], code: IntArray) -> Self:
        """`code` holds each user's position among the distinct `answers`, or -1."""
        names = answers
        proxy: FloatArray = np.zeros((len(code), len(answers)))
        if asked.column_of_value:
            names = tuple(sorted(asked.column_of_value))
            proxy = read_probabilities(users, [asked.column_of_value[name] for name in names])
        elif not answers:
            raise InputError(f"no user has a {asked.attribute}. Fill it in for those who were surveyed.")
        position = {name.casefold(): at for at, name in enumerate(names)}
        strangers = [answer for answer in answers if answer.casefold() not in position]
        if strangers:
            holders = dict(zip(answers, np.bincount(code[code >= 0], minlength=len(answers)), strict=True))
            common = [answer for answer in strangers if holders[answer] >= FEWEST_NAMED]
            which = examples(common) or f"a value of under {FEWEST_NAMED} users"
            raise InputError(
                f"the surveyed {asked.attribute} has {which}, with no column of probabilities; "
                f"there are columns for {examples(names, 12)}. Spell the values alike, or name a column for "
                "each (it may be all 0). Leave a refusal to answer blank."
            )
        label = np.array([*(position[answer.casefold()] for answer in answers), -1])[code]
        surveyed = label >= 0
        weight: FloatArray = surveyed.astype(np.float64)
        if asked.weight is not None and surveyed.any():
            weight = read_weights(users, asked.weight, surveyed)
        return cls(asked, names, label, weight, proxy)

    @property
    def surveyed(self) -> int:
        return int(np.count_nonzero(self.label >= 0))

    @property
    def has_proxy(self) -> BoolArray:
        return np.asarray(self.proxy.any(axis=1))

    @property
    def method(self) -> Method:
        if not (self.asked.random_sample and self.surveyed):
            return "indicative"
        is_enough = np.count_nonzero(self.has_proxy & (self.label >= 0)) >= FEWEST_FOR_PROXY
        return "survey_and_proxy" if is_enough and not self.lists_only_surveyed else "survey_alone"

    @property
    def lists_only_surveyed(self) -> bool:
        """The table is then no sample of all the users, if their chances differed."""
        return bool(np.all(self.label[self.reached] >= 0))

    @property
    def reached(self) -> BoolArray:
        """Whom the survey speaks for. Users with no probabilities may well have been out of its reach."""
        has_proxy, surveyed = self.has_proxy, self.label >= 0
        return (
            has_proxy if not surveyed[~has_proxy].any() and surveyed.any() else np.ones(len(surveyed), bool)
        )

    def membership(self, user_ids: pd.Series) -> Membership:
        surveyed = self.label >= 0
        if self.method == "indicative":
            is_grouped = surveyed | self.has_proxy
            return Membership(self.proxy, self.label, surveyed * 1.0, is_grouped, self.proxy, is_random=False)
        predicted: FloatArray = np.zeros(self.proxy.shape)
        counted = self.reached
        if self.method == "survey_and_proxy":
            predicted, counted = self._recalibrated(user_ids), self.has_proxy
        weight = self.weight * counted.sum() / self.weight[counted].sum()
        return Membership(predicted, self.label, weight, self.reached, self.proxy, is_random=True)

    def _recalibrated(self, user_ids: pd.Series) -> FloatArray:
        """A logistic model of the label on the proxy, cross-fitted so that no user's own label enters it.

        It does not read the outcome. So one membership serves every model and measure, which keeps two models
        paired, and a model's figure does not depend on which others are in the run.
        """
        from sklearn.linear_model import LogisticRegression

        features = np.log(np.maximum(self.proxy, _LEAST_CHANCE))
        fold = pd.util.hash_array(user_ids.to_numpy(dtype=object), categorize=False) % _FOLDS
        predicted, has_proxy = np.zeros(self.proxy.shape), self.has_proxy
        for held_out in range(_FOLDS):
            known, rest = has_proxy & (self.label >= 0) & (fold != held_out), has_proxy & (fold == held_out)
            if len(np.unique(self.label[known])) > 1:
                fit = LogisticRegression(solver="newton-cg", tol=1e-7)
                fit.fit(features[known], self.label[known], self.weight[known] / self.weight[known].mean())
                predicted[np.ix_(rest, fit.classes_)] = fit.predict_proba(features[rest])
        return predicted

    def agreement(self) -> pd.DataFrame:
        """By value, among the surveyed users who have probabilities.

        `recall` is the share of those with that value for whom it is the proxy's likeliest.
        """
        weight = self.weight * self.has_proxy
        truth = self.label[:, None] == np.arange(len(self.names))
        guess = self.proxy.argmax(axis=1)[:, None] == np.arange(len(self.names))
        with np.errstate(invalid="ignore"):
            columns = {
                "surveyed": truth.sum(axis=0),
                "survey_share": weight @ truth / weight.sum(),
                "proxy_share": weight @ self.proxy / weight.sum(),
                "recall": weight @ (truth & guess) / (weight @ truth),
            }
        return pd.DataFrame(columns, index=self.names)

    def signs_of_selection(self, known: Mapping[str, FloatArray]) -> Iterator[str]:
        """Where the surveyed are proven to be unlike all the users, in a figure that is `known` for all."""
        has_proxy, surveyed, reached = self.has_proxy, self.label >= 0, self.reached
        checked = has_proxy & surveyed
        mistakes = np.count_nonzero(self.proxy[checked].argmax(axis=1) != self.label[checked])
        due = np.sum(1 - self.proxy[checked].max(axis=1))
        # Where everyone has a label, the blanks of a survey may have been filled with guesses.
        is_filled = np.array_equal(checked, has_proxy) and mistakes < 0.75 * due
        if due >= _MISTAKES_DUE and (is_filled or not mistakes):
            yield "their labels agree with the proxy more often than it expects, so they seem to be guesses"
        if self.lists_only_surveyed:
            return
        figures = {f"mean chance of {name}": self.proxy[:, at] for at, name in enumerate(self.names)}
        figures |= {"share with probabilities": has_proxy * 1.0}
        figures |= {name: values[: len(reached)] for name, values in known.items()}
        for name, values in figures.items():
            everyone = float(Means.of(values, reached).estimate)
            sample = Means.of(values, self.weight).interval(_FALSE_ALARM / 2 / len(figures))
            if sample.lower - everyone > 1e-9 or everyone - sample.upper > 1e-9:
                yield f"their {name} is {sample.estimate:.3g}, against {everyone:.3g} for all users"
