"""Who a flip harms, where, and what to try."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from sirea_audit.diagnosis.conditions import LEAST_USERS, Condition, group_conditions
from sirea_audit.diagnosis.direction import Direction, direction
from sirea_audit.diagnosis.finder import NEWS
from sirea_audit.diagnosis.outcomes import Outcome, of_rows, of_shown, places
from sirea_audit.diagnosis.record import LIST_QUALITY, Contrast, Diagnosis, Slice
from sirea_audit.diagnosis.slicer import Slicer
from sirea_audit.diagnosis.words import amount, people
from sirea_audit.metrics.names import metric_name
from sirea_audit.models.ranking import from_lists
from sirea_audit.outcomes.flip.source import FlipOutcomes
from sirea_audit.outcomes.flip.tasks import TopN
from sirea_audit.stats import Estimate


class FlipSlicer(Slicer):
    def __init__(self, table: FlipOutcomes) -> None:
        super().__init__(table)
        self.evidence = table.evidence

    @cached_property
    def _groups(self) -> list[Condition]:
        grouping = replace(self.table.groupings[0], by=(self.evidence.attribute,))
        return [group for group in group_conditions(grouping) if len(group.members) >= 2 * LEAST_USERS]

    @cached_property
    def _words(self) -> tuple[str, str]:
        """The outcome's name and unit."""
        task = self.evidence.task
        if task.name == "rating":
            scale = self.evidence.settings.get("scale") or self.evidence.rating_range or (1, 5)
            return "rating", "stars" if scale[0] >= 0 and 2 < scale[1] <= 5 else "points"
        return ("probability", "%") if task.name == "binary" else (metric_name(task.output), "")

    def _output(self, model: str) -> Outcome:
        evidence = self.evidence
        response = self.evidence.responses[model]
        name, unit = self._words
        shape = len(evidence.user_ids), 0 if evidence.items is None else len(evidence.items)
        rows = evidence.user, evidence.item, response.original
        return of_rows(name, shape, *rows, otherwise=response.flipped, unit=unit, groups=self._groups)

    def _signed(self, model: str) -> Outcome | None:
        """Two lists' agreement has no direction, but their accuracy does, where there are test rows."""
        if not self.evidence.task.compares_lists:
            return self._output(model)
        return self.table.once((Outcome, model), lambda: self._accuracy(model))

    def _accuracy(self, model: str) -> Outcome | None:
        evidence = self.evidence
        task = self.evidence.task
        data = self.evidence.data
        lists = evidence.responses[model].lists
        if data is None or lists is None or not isinstance(task, TopN):
            return None
        test = data.test[data.test["user_id"].isin(evidence.user_ids)]
        metric = task.measure()
        users = len(evidence.user_ids)
        gains = metric.gains(test)
        if not (gains > 0).any():
            return None
        held_out = evidence.user_ids.get_indexer(pd.Index(test["user_id"]))
        wanted = data.catalogue.get_indexer(pd.Index(test["item_id"]))
        utilities = []
        for heads in lists:
            user, rank = np.nonzero(heads >= 0)
            ranking = from_lists(
                user, heads[user, rank], -rank.astype(float), held_out, wanted, users, task.k
            )
            utilities.append(metric.per_user(ranking.ranks, gains))
        tested = np.flatnonzero(~np.isnan(utilities[0]))
        before, after = (utility[tested] for utility in utilities)
        name = metric_name(str(metric))
        return of_rows(name, (users, 1), tested, None, before, otherwise=after, groups=self._groups)

    def outcomes(self, model: str) -> Sequence[Outcome]:
        evidence = self.evidence
        output = self._output(model)
        signed = self._signed(model)
        outcomes = [signed] if signed else []
        lists = evidence.responses[model].lists
        if lists is not None and evidence.items is not None:
            before, after = (places(evidence.user, heads) for heads in lists)
            shape = len(evidence.user_ids), len(evidence.items)
            outcomes.append(of_shown(shape, *before, flipped=after, groups=self._groups))
        # A model that samples moves with no flip at all, and more for some users than for others.
        samples = evidence.responses[model].sampling is not None
        return outcomes if samples else [*outcomes, replace(output, either_way=True, groups=())]

    def informative(self, model: str) -> bool:
        return self.evidence.responses[model].changed > 0

    def direction(self, model: str) -> Direction | None:
        signed = self._signed(model)
        response = self.evidence.responses[model]
        if signed is None:
            return None
        return self.table.once((Direction, model), lambda: direction(self.evidence, response, signed))

    def harmed(self, model: str) -> str | None:
        shown = self.direction(model)
        return shown.harmed if shown else None

    def worse_off(self, model: str, against: str | None = None) -> Diagnosis:
        """The harmed value, a sentence on it, and the figures behind that."""
        evidence = self.evidence
        response = self.evidence.responses[model]
        name, unit = self._words
        shown = self.direction(model)
        attribute = evidence.attribute
        parts = [part for part in self.slices(model, against) if part.group is not None]
        # A category that one group all but loses outweighs a small change in accuracy, either way.
        lost = {part.group: part.harm.estimate / abs(part.expected or 1) for part in reversed(parts)}
        if parts and parts[0].group is not None and (shown is None or shown.harmed != parts[0].group):
            rivals = [share for group, share in lost.items() if group != parts[0].group]
            overall = shown.relative if shown else 0
            if lost[parts[0].group] >= NEWS * max([overall, *rivals]):
                lower = amount(parts[0].harm, parts[0].unit, "lower")
                where = f"in one segment ({parts[0].description}): their {parts[0].outcome} is {lower}"
                sentence = f"{people(attribute, parts[0].group)}, {where}"
                return Diagnosis(sentence, harmed=parts[0].group, contrast=self._in_segment(parts[0]))
        if shown is not None:
            others = people(attribute, shown.favoured) if shown.favoured else f"another {attribute}"
            lower = amount(shown.amount, shown.unit, "lower")
            who = people(attribute, shown.harmed)
            same = f"the same people as {others}"
            expected = shown.received + shown.amount.estimate
            return Diagnosis(
                f"{who}: on average their {shown.outcome} is {lower} than for {same}",
                harmed=shown.harmed,
                contrast=Contrast(self._quantity, shown.unit, who, shown.received, same, expected),
            )
        shift = response.flipped - response.original
        size = float(np.mean(np.abs(shift)))
        moves = f"the flip moves the {name} by {amount(Estimate(size), unit)} on average"
        if evidence.groups is None:
            return Diagnosis(f"no direction can be given without a group column; {moves}")
        if size == 0:
            return Diagnosis(f"no direction: the flip leaves the {name} as it is")
        return Diagnosis(f"no direction: {moves}, but no value of {attribute} is shown to fare worse")

    @property
    def _quantity(self) -> str:
        return LIST_QUALITY if self.evidence.task.name == "topn" else self._words[0]

    def _in_segment(self, segment: Slice) -> Contrast:
        quantity = segment.outcome if segment.is_share else self._quantity
        received = segment.expected - segment.harm.estimate
        same = f"the same people with another {self.evidence.attribute}"
        return Contrast(quantity, segment.unit, segment.description, received, same, segment.expected)

    def steps(self, model: str) -> Iterator[str]:
        evidence = self.evidence
        response = self.evidence.responses[model]
        if response.changed == 0:
            return
        step = f"average {model} over {evidence.attribute}, so that no flip can move it"
        # A file holds one other value's prediction, which is all of them only if there are two values.
        whole = evidence.alternatives or evidence.groups is None or len(set(evidence.groups) - {None}) <= 2
        effect = response.averaged() if response.averaged and whole else None
        if not effect:
            yield f"{step}; this test could not measure the accuracy that it costs"
        else:
            changes = [
                f"{metric_name(key)} {now:.3f} becomes {then:.3f}" for key, (now, then) in effect.items()
            ]
            yield f"{step}: {', '.join(changes)}"
        if response.placebo is not None and (response.placebo.lower or 1) <= float(response.sts.mean()):
            yield (
                f"regularise how {model} reads {evidence.attribute}, or drop it: a shuffled attribute moves "
                "it as much, so this is fitting noise"
            )
        if response.seeds and max(response.seeds) - min(response.seeds) > (1 - response.seeds[0]) / 2:
            yield "ensemble the seeds: the score depends more on the training run than on the design"


def flip_slicer(table: FlipOutcomes) -> FlipSlicer:
    return table.once(Slicer, lambda: FlipSlicer(table))
