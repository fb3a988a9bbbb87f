"""How far an honest retraining moves a figure, and so the tightest limit that it would still meet.

A check passes when the worse end of its interval is within the limit. That end moves from one training to the
next, so a limit is its usual place, plus three of its standard deviations, plus a shift:

- The deviation comes from users' lists changing one by one. For lists it is simulated, by running the real
  measure on stand-ins for retrainings, so it allows for small groups and for however the interval is made.
- The shift is a change that all users share, which no such simulation shows. It is the largest difference
  between the versions of the live model, plus the stated allowance divided by their number.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise, permutations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sirea_audit.arrays import IntArray
from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from sirea_audit.measures.result import AuditResult
from sirea_audit.measures.spec import MeasureSpec
from sirea_audit.measures.suggestions import rounded_up
from sirea_audit.models.lists import lists_of
from sirea_audit.outcomes.log.source import LogOutcomes
from sirea_audit.rules.rule import Rule
from sirea_audit.stats import Estimate

#: With one version of the live model: the share of each list that a retraining is taken to replace.
USUAL_CHURN = 0.2
#: The same for a flip: the share by which a retraining is taken to increase what the flip changes.
FLIP_GROWTH = 0.5
#: A few popular items decide a category's share, so what is shown gets this many times the allowance.
SHOWN_ALLOWANCES = 5
_DEVIATIONS = 3.0
_Z = 1.96
_STAND_INS = 10
#: A rare category counts in a comparison once it is proven to have dropped by this much.
_RARE_DROP = 0.1


class _Badness(NamedTuple):
    """A figure and the worse end of its interval, both signed so that higher is worse."""

    estimate: float
    worst: float

    @classmethod
    def of(cls, figure: Estimate | None, sign: int = 1) -> Self:
        if figure is None or figure.lower is None or figure.upper is None:
            raise InputError("the data give it no interval, as where a group has too few users.")
        return cls(sign * figure.estimate, max(sign * figure.lower, sign * figure.upper))

    @property
    def reach(self) -> float:
        return self.worst - self.estimate


@dataclass
class Retraining(ABC):
    """`lives` are versions of the live model in `result`. The first is the one in service."""

    result: AuditResult
    lives: Sequence[str]
    allowance: float

    def tightest(self, rule: Rule) -> float:
        """The limit, in hundredths, for a rule on one grouping. The rule's own limit is not read."""
        if rule.max_drop is not None:
            return rounded_up(self.worst_change(rule) + self._shift(rule), 2)
        worst = max(_figure(self.result, rule, live).worst for live in self.lives)
        return self.spec(rule).sign * rounded_up(worst + self.movement(rule) + self._shift(rule), 2)

    @abstractmethod
    def movement(self, rule: Rule) -> float:
        """How much worse the worse end of the figure's interval may become by chance."""

    @abstractmethod
    def worst_change(self, rule: Rule) -> float:
        """How high the interval of a regression check may reach by chance."""

    def spec(self, rule: Rule) -> MeasureSpec:
        return rule.measures(self.result, self.lives[0])[0].spec

    def _shift(self, rule: Rule) -> float:
        allowance = self.allowance / len(self.lives)
        if rule.measures(self.result, self.lives[0])[0].aspect == "shown":
            allowance *= SHOWN_ALLOWANCES
        moves = (_change(self.result, rule, *pair).estimate for pair in permutations(self.lives, 2))
        return allowance + max(moves, default=0.0)


@dataclass
class RetrainedLists(Retraining):
    data: Dataset
    #: The arguments of `group_audit` that made the result.
    audit: Mapping[str, Any]

    def movement(self, rule: Rule) -> float:
        ends = [_figure(self._stand_ins, rule, name).worst for name in self._stand_ins.outcomes.models]
        return float(_DEVIATIONS * math.sqrt(2) * np.std(ends, ddof=1))

    def worst_change(self, rule: Rule) -> float:
        pairs = pairwise(self._stand_ins.outcomes.models)
        simulated = [_change(self._stand_ins, rule, *pair).worst for pair in pairs]
        seen = [_change(self.result, rule, *pair).worst for pair in permutations(self.lives, 2)]
        return float(max(np.mean(simulated), np.mean(seen or 0)) + _DEVIATIONS * np.std(simulated, ddof=1))

    @cached_property
    def churn(self) -> float:
        """The share of a list that one version has and another lacks."""
        shares = []
        for first, second in combinations(map(self._lists, self.lives), 2):
            kept = (first[:, :, None] == second[:, None]).any(axis=2)
            shares.append(1 - float(kept[first >= 0].mean()))
        return float(np.mean(shares or USUAL_CHURN))

    def _lists(self, model: str) -> IntArray:
        """A row a user of the data, with -1 at an empty rank."""
        outcomes = self.result.outcomes
        lists = outcomes.of(model).lists
        if lists is None or len(np.unique(lists.user)) < len(lists.user):
            raise InputError("it takes one list a user. Leave protocol out of [audit].")
        by_user = np.full((len(outcomes.background.user_ids), lists.items.shape[1]), -1)
        by_user[lists.user] = np.maximum(lists.items, -1)
        return by_user

    @cached_property
    def _stand_ins(self) -> AuditResult:
        models = {
            f"stand-in {number}": lists_of("", rows, self.data)
            for number, rows in enumerate(self._stand_in_lists(), start=1)
        }
        return group_audit(models, self.data, **{**self.audit, "predicts_ratings": ()})

    def _stand_in_lists(self) -> Iterator[pd.DataFrame]:
        """The live lists, with some items taken from the same rank of another user of the same group.

        That leaves each group's mix of categories as it was. It costs some accuracy, so stand-ins are
        compared only with each other: two of them differ by the churn, and neither is the better.
        """
        background, lists = self.result.outcomes.background, self._lists(self.lives[0])
        assert background.catalogue is not None
        listed = np.flatnonzero(lists[:, 0] >= 0)
        groups = [listed[part] for part in self.result.outcomes.groupings[-1].split(listed) if len(part)]
        rng = np.random.default_rng(0)
        for _ in range(_STAND_INS):
            items = lists.copy()
            for rank in range(lists.shape[1]):
                offered = np.full(len(lists), -1)
                for members in groups:
                    offered[members] = lists[rng.permutation(members), rank]
                is_new = (offered >= 0) & (items[:, rank] >= 0) & (items != offered[:, None]).all(axis=1)
                # Some offers are on the list already, so the others are taken more often.
                chance = self.churn / 2 * len(listed) / max(is_new.sum(), 1)
                taken = is_new & (rng.random(len(lists)) < chance)
                items[taken, rank] = offered[taken]
            user, ranks = np.nonzero(items >= 0)
            ids = {"user_id": background.user_ids[user], "item_id": background.catalogue[items[user, ranks]]}
            yield pd.DataFrame(ids).assign(rank=ranks + 1)


class RetrainedFlip(Retraining):
    """The users stay the same, so what moves is how much the model leans on the attribute."""

    def movement(self, rule: Rule) -> float:
        best = -1.0 if self.spec(rule).better == "high" else 0.0
        return FLIP_GROWTH * abs(best - _figure(self.result, rule, self.lives[0]).estimate)

    def worst_change(self, rule: Rule) -> float:
        return self.movement(rule) + math.sqrt(2) * _figure(self.result, rule, self.lives[0]).reach


class RetrainedArm(Retraining):
    """The next log has other impressions, and each arm has other users, so nothing is paired."""

    def movement(self, rule: Rule) -> float:
        return _DEVIATIONS * math.sqrt(2) * _figure(self.result, rule, self.lives[0]).reach / _Z

    def worst_change(self, rule: Rule) -> float:
        live, *_ = self.lives
        others = (arm for arm in self.result.outcomes.models if arm != live)
        return (1 + _DEVIATIONS / _Z) * max(_change(self.result, rule, arm, live).reach for arm in others)


def with_twin(result: AuditResult, live: str, twin: str) -> AuditResult:
    """An audit of groups, with the live model's outcomes under a second name too."""
    outcomes = result.outcomes
    if isinstance(outcomes, LogOutcomes):
        outcomes = replace(outcomes, arms={**outcomes.arms, twin: outcomes.arms[live]})
    return replace(result, outcomes=replace(outcomes, models={**outcomes.models, twin: outcomes.of(live)}))


def _figure(result: AuditResult, rule: Rule, model: str) -> _Badness:
    """Where a small group leaves the whole with no interval, that of the large groups."""
    [measure, *_] = rule.measures(result, model)
    has_interval = measure.value is not None and measure.value.upper is not None
    return _Badness.of(measure.value if has_interval else measure.value_at(None), measure.spec.sign)


def _change(result: AuditResult, rule: Rule, model: str, against: str) -> _Badness:
    now, before = (rule.measures(result, name)[0] for name in (model, against))
    return _Badness.of(now.worsening(before, _RARE_DROP))
