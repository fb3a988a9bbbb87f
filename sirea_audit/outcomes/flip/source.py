"""From a flip's responses to the table of outcomes: each user's mean STS, with the instances behind it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sirea_audit.data.coded_ids import coded_ids
from sirea_audit.data.notes import doubts_in, warnings_in
from sirea_audit.doubts import Doubt, void
from sirea_audit.errors import InputError, examples
from sirea_audit.irt import Calibration, IRTFit
from sirea_audit.irt.fit import fit_source
from sirea_audit.irt.responses import read_responses
from sirea_audit.irt.result import from_arrays, to_arrays
from sirea_audit.metrics.names import task_name
from sirea_audit.outcomes.flip.abilities import (
    across_seeds,
    differences,
    mean_of,
    mean_sts,
    mean_sts_by_user,
    over_rows,
)
from sirea_audit.outcomes.flip.blind_spots import unreached
from sirea_audit.outcomes.flip.doubts import doubts_of, few_hold_most, rows_and_users_disagree, small_outputs
from sirea_audit.outcomes.flip.evidence import Response, SituationEvidence
from sirea_audit.outcomes.flip.shown import flip_shares, list_doubts, too_few_candidates
from sirea_audit.outcomes.grouping import By, Grouping, unnamed
from sirea_audit.outcomes.origin import NamedCount, Origin, Quantity
from sirea_audit.outcomes.shares import Shares
from sirea_audit.outcomes.shown import Attention
from sirea_audit.outcomes.table import Background, ModelOutcomes, UserOutcomes
from sirea_audit.runtime.cache import array_digest
from sirea_audit.runtime.text import pseudonym, slug
from sirea_audit.stats import Estimate, bounded_mean, by_user, unbounded_mean
from sirea_audit.verdicts import MINIMUM_USERS

NOT_CONVERGED = void(
    "not_converged",
    "The Beta-IRT fit did not converge.",
    "Test the model with more instances, or without the other models.",
)


@dataclass(frozen=True)
class ModelScores:
    """One model's figures. Gates use `calibrated_ability`; `ability` is the joint fit's, as in the paper."""

    ability: Estimate
    calibrated_ability: Estimate
    mean_sts: Estimate
    accuracy: Mapping[str, float]
    changed: int
    placebo: Estimate | None
    seeds: tuple[float, ...]
    #: How many pairs, or users, the model was asked about. `None` where that was not counted.
    queries: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class FlipOutcomes(UserOutcomes):
    """A situation test adds its instances, and the abilities that Beta-IRT finds in them.

    Its one grouping holds the users' own values of the flipped attribute. A model that is not repeatable
    has no scores, and no tested user.
    """

    evidence: SituationEvidence
    scores: Mapping[str, ModelScores]
    fit: IRTFit | None

    compares_groups = False

    def response(self, model: str) -> Response:
        responses = self.evidence.responses
        if model not in responses:
            why = "was not repeatable, so it has no scores" if model in self.models else "is not in this test"
            raise InputError(
                f"model {model!r} {why}. The scored models: {examples(responses, 10) or 'none'}."
            )
        return responses[model]

    def grouping(self, by: By) -> Grouping:
        attribute = self.evidence.attribute
        if by and "+".join([by] if isinstance(by, str) else by) != attribute:
            raise InputError(f"by is {by!r}, but this test flips {attribute}. Leave it out.")
        return self.groupings[0]

    def difference(self, first: str, second: str) -> Estimate:
        """How much higher the first model's mean STS is, paired by user."""
        responses = self.response(first), self.response(second)
        if responses[0].is_twin_of(responses[1]):
            return Estimate(0.0, 0.0, 0.0)
        ours, theirs = self.of(first), self.of(second)
        if self.evidence.draws is None and ours.over is None and theirs.over is None:
            paired = bounded_mean(ours.value - theirs.value, ours.rows, within=(-1, 1))
        else:
            paired = over_rows(self.evidence, *differences(*responses))
        return across_seeds(paired, *responses)

    def by_group(self, model: str, grouping: Grouping) -> pd.DataFrame:
        """With the `shift` that the flip gives each group's output."""
        return self.once(("by group", model), lambda: self._by_group(model, grouping)).copy()

    def _by_group(self, model: str, grouping: Grouping) -> pd.DataFrame:
        response = self.response(model)
        user = self.evidence.user
        table = super().by_group(model, grouping).iloc[: len(grouping.names)].copy()
        # The mean STS of a model that samples is a ratio, which noise can lift above 1.
        ends = ["estimate", "lower", "upper"]
        table[ends] = table[ends].clip(upper=1)
        shifts = []
        for at in range(len(table)):
            rows = (grouping.code == at)[user]
            shifts.append(unbounded_mean(response.flipped[rows] - response.original[rows], user[rows]))
        for end, column in zip(ends, ("shift", "shift_lower", "shift_upper"), strict=True):
            table[column] = np.array([getattr(shift, end) for shift in shifts], dtype=float)
        return table

    @property
    def has_categories(self) -> bool:
        return self.evidence.categories is not None

    def shares(self, model: str, grouping: Grouping) -> Shares:
        """Each category's share of the same users' lists, under each value of the attribute."""
        return self.once(
            (Shares, model), lambda: flip_shares(self.evidence, self.response(model), self.attention)
        )

    def pseudonym(self, user_id: str) -> str:
        return pseudonym(user_id, self.evidence.secret)

    def doubts_of_shown(self, model: str, least: float) -> Iterator[Doubt]:
        return too_few_candidates(self.response(model), model, least)

    def unreached(self, model: str) -> tuple[Doubt, float] | None:
        return self.once((unreached, model), lambda: unreached(self.evidence, model))


def flip_outcomes(
    evidence: SituationEvidence,
    attention: Attention,
    *,
    calibration: Calibration | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> FlipOutcomes:
    grouping = _own_groups(evidence)
    evidence = _without_rare_labels(evidence, grouping)
    models = {name: _column(evidence, name) for name in (*evidence.responses, *evidence.not_repeatable)}
    scores, fit = _abilities(evidence, models, calibration, device, scheduler)
    if calibration is not None and scores:
        note = f"Abilities were scored on a saved calibration of {len(calibration.instances):,} instances."
        evidence = replace(evidence, notes=(*evidence.notes, note))
    flipping = f"flipping {evidence.attribute}"
    scope = f"for {task_name(evidence.variant)}, {flipping}"
    return FlipOutcomes(
        origin=_origin(evidence, fit),
        models=models,
        groupings=(grouping,),
        background=_background(evidence),
        outcome=Quantity("mean STS", f"{evidence.task.name}, {flipping}", scope),
        shown=Quantity("lists", f"lists, {flipping}", scope),
        min_group_size=MINIMUM_USERS,
        attention=attention,
        doubts=tuple(_doubts(evidence, models, scores, fit)),
        live="live" if "live" in scores else None,
        evidence=evidence,
        scores=scores,
        fit=fit,
    )


def _abilities(
    evidence: SituationEvidence,
    models: Mapping[str, ModelOutcomes],
    calibration: Calibration | None,
    device: str,
    scheduler: str | None,
) -> tuple[dict[str, ModelScores], IRTFit | None]:
    """Fit Beta-IRT to the instances, or score them on a calibration. Samples and early stops take neither."""
    responses = evidence.responses
    fit = None
    if evidence.draws is None:
        means = {
            name: mean_of(models[name].value, models[name].over, models[name].rows) for name in responses
        }
    else:
        means = {name: mean_sts(each, evidence.user, evidence.draws) for name, each in responses.items()}
    joint = calibrated = means
    can_be_fitted = any(
        response.sts.min() < 1 and response.sampling is None for response in responses.values()
    )
    if calibration is not None and responses:
        joint = calibrated = dict(calibration.score(evidence.sts_matrix(), users=evidence.user))
    elif evidence.draws is None and can_be_fitted:
        fit = _fit(evidence, device, scheduler)
        joint, calibrated = dict(fit.ability_interval), dict(fit.calibrated_ability)
    scores = {
        name: ModelScores(
            ability=joint[name],
            calibrated_ability=calibrated[name],
            mean_sts=means[name],
            accuracy=response.accuracy,
            changed=response.changed,
            placebo=response.placebo,
            seeds=response.seeds,
            queries=response.queries,
        )
        for name, response in responses.items()
    }
    return scores, fit


def _fit(evidence: SituationEvidence, device: str, scheduler: str | None) -> IRTFit:
    responses = read_responses(evidence.sts_matrix(), evidence.user)
    fit = partial(fit_source, responses, "icc", device, scheduler)
    if evidence.recall is None:
        return fit()
    question = responses.models, array_digest([*responses.scores, responses.users]), device
    return from_arrays(evidence.recall.get(question, lambda: to_arrays(fit())), responses)


def _column(evidence: SituationEvidence, model: str) -> ModelOutcomes:
    """Every instance has the same say, so a user weighs as many as they have."""
    if model not in evidence.responses:
        nothing = np.zeros(len(evidence.user_ids))
        return ModelOutcomes(value=nothing * np.nan, weight=nothing, rows=nothing)
    top, bottom = evidence.responses[model].terms
    value, rows = by_user(top, evidence.user)
    over = None if bottom is None else by_user(bottom, evidence.user)[0]
    return ModelOutcomes(value=value, weight=rows, rows=rows, over=over)


def _own_groups(evidence: SituationEvidence) -> Grouping:
    if evidence.groups is None:
        return Grouping((), (), np.full(len(evidence.user_ids), -1))
    code, names = pd.factorize(evidence.groups, sort=True)
    return Grouping((), tuple(names), code)


def _without_rare_labels(evidence: SituationEvidence, grouping: Grouping) -> SituationEvidence:
    """Everyone is flipped to a rare value too, so it is renamed wherever it stands."""
    if evidence.groups is None:
        return evidence
    names = dict(zip(grouping.labels, grouping.names, strict=True))
    for alternative in evidence.alternatives:
        for label in pd.Series(alternative).dropna().unique():
            names.setdefault(label, unnamed(len(names)))
    hidden = {label: name for label, name in names.items() if label != name}
    if not hidden:
        return evidence

    def renamed(labels: NDArray[np.object_]) -> NDArray[np.object_]:
        return np.array([hidden.get(label, label) for label in labels], dtype=object)

    return replace(
        evidence,
        groups=renamed(evidence.groups),
        alternatives=[renamed(alternative) for alternative in evidence.alternatives],
        answers=tuple(
            replace(answers, groups=answers.groups.replace(hidden)) for answers in evidence.answers
        ),
        rare_labels={name: label for label, name in hidden.items()},
    )


def _background(evidence: SituationEvidence) -> Background:
    """A file of predictions has no training data, so its own rows stand for activity and popularity."""
    data, ids, catalogue = evidence.data, evidence.user_ids, evidence.items
    activity = popularity = None
    if data is not None:
        attributes = data.users.iloc[pd.Index(data.users["user_id"]).get_indexer(ids)]
        activity = coded_ids(data, "user_id").rows_of(ids)
        popularity = coded_ids(data, "item_id").rows_of(data.catalogue)
    else:
        attributes = pd.DataFrame({"user_id": ids})
        if evidence.groups is not None:
            attributes[evidence.attribute] = evidence.groups
        if evidence.item is not None and catalogue is not None:
            activity = np.bincount(evidence.user)
            popularity = np.bincount(evidence.item, minlength=len(catalogue))
    return Background(
        user_ids=ids.to_numpy(dtype=object),
        attributes=attributes,
        activity=activity,
        catalogue=catalogue,
        items=evidence.item_table if data is None else data.items,
        popularity=popularity,
    )


def _doubts(
    evidence: SituationEvidence,
    models: Mapping[str, ModelOutcomes],
    scores: Mapping[str, ModelScores],
    fit: IRTFit | None,
) -> Iterator[Doubt]:
    yield from doubts_in(evidence.caveats)
    yield from doubts_of(evidence)
    yield from list_doubts(evidence)
    for answers in evidence.answers:
        yield from answers.doubts()
    yield from few_hold_most(evidence.rows)
    for name, figures in scores.items():
        yield from rows_and_users_disagree(name, figures.calibrated_ability, mean_sts_by_user(models[name]))
    if fit is not None and not fit.converged:
        yield NOT_CONVERGED


def _origin(evidence: SituationEvidence, fit: IRTFit | None) -> Origin:
    counts = []
    for name, response in evidence.responses.items():
        counts.append(NamedCount("scores clipped to 0", response.clipped, name))
        counts.append(NamedCount("predictions cut to the rating scale", response.bounded, name))
    counts += [count for answers in evidence.answers for count in answers.counts()]
    task = task_name(evidence.variant)
    return Origin(
        anchor=slug(evidence.variant, evidence.attribute, evidence.dataset),
        title=f"{task[0].upper()}{task[1:]}, flipping {evidence.attribute}, on {evidence.dataset}",
        kind="situation",
        dataset=evidence.dataset,
        models=(*evidence.responses, *evidence.not_repeatable),
        users=len(evidence.user_ids),
        settings=evidence.settings,
        fingerprint=evidence.fingerprint,
        left_out=evidence.counts,
        counts=tuple(counts),
        notes=evidence.notes,
        warnings=(
            *warnings_in(evidence.caveats),
            *small_outputs(evidence),
            *(fit.warnings if fit else ()),
        ),
    )
