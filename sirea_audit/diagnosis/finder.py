"""From one model's outcomes to its slices, and whether other models share them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sirea_audit.arrays import BoolArray
from sirea_audit.diagnosis.conditions import LEAST_USERS, SegmentFeatures, on_side
from sirea_audit.diagnosis.outcomes import Outcome, Segment
from sirea_audit.diagnosis.record import HardFor, Slice
from sirea_audit.diagnosis.search import p_value, propose
from sirea_audit.diagnosis.words import described
from sirea_audit.runtime.device import small_products

#: The chance that noise alone yields any slice.
ALPHA = 0.025
MOST_SLICES = 5
#: The search looks at no more users and rows than this; the measurement takes its whole half.
SEARCH_USERS, SEARCH_ROWS = 20_000, 500_000
#: Another model shares a segment's harm if it shows this part of it.
SHARED_PART = 1 / 3
#: A later outcome's segment outranks an earlier one's that it covers, only with this many times its loss.
NEWS = 2.0


@dataclass(frozen=True, eq=False)
class ConfirmedSegment:
    """A confirmed segment of the outcome at position `kind`, which holds the measuring half's rows."""

    segment: Segment
    kind: int
    outcome: Outcome
    severity: float


def measuring_half(features: SegmentFeatures) -> BoolArray:
    return features.draw >= 0.5


def find(
    outcomes: Sequence[Outcome], features: SegmentFeatures, harmed: str | None = None
) -> list[ConfirmedSegment]:
    """The confirmed segments, the worst first. The first of the outcomes is the audit's own."""
    proposals = []
    for kind, outcome in enumerate(outcomes):
        part = min(0.5, SEARCH_USERS / max(outcome.present.sum(), 1), SEARCH_ROWS / max(len(outcome.user), 1))
        searched, held = (outcome.of_users(who) for who in (features.draw < part, measuring_half(features)))
        if min(searched.present.sum(), held.present.sum()) >= LEAST_USERS:
            proposals += [(kind, held, *proposal) for proposal in propose(searched, features)]
    confirmed: list[ConfirmedSegment] = []
    for kind, held, segment, earlier in proposals:
        rest = held
        for other in earlier:
            rest = rest.without(other)
        enough = rest.mean(segment, rest.users(segment)).users >= LEAST_USERS
        if enough and p_value(rest, segment) <= ALPHA / len(proposals) and held.harm(segment).value > 0:
            favoured = bool(held.groups) and harmed not in (None, segment[0].value)
            # A list that has less of one range of popularity has more of another, which may be no harm.
            unnamed = held.shares and all(condition.ordered for condition in on_side(segment, "item"))
            if favoured and unnamed:
                continue
            severity = held.relative(segment) / (NEWS if favoured or unnamed else 1)
            confirmed += _ranked(ConfirmedSegment(segment, kind, held, severity), confirmed)
    return sorted(confirmed, key=lambda candidate: -candidate.severity)[:MOST_SLICES]


def _ranked(new: ConfirmedSegment, confirmed: Sequence[ConfirmedSegment]) -> list[ConfirmedSegment]:
    """One harm shows in several outcomes. The later ones follow the first, or are left out as repeats."""
    mirrored = new.outcome.paired and bool(new.outcome.groups)
    users = new.outcome.users(new.segment[mirrored:])
    severity = new.severity
    for old in confirmed:
        covered = np.mean(users[old.outcome.users(old.segment)]) >= 0.5
        if old.kind != new.kind and covered and new.severity < NEWS * old.severity:
            if set(new.segment) <= set(old.segment):
                return []
            severity = min(severity, old.severity)
    return [replace(new, severity=severity)]


@small_products()
def slices(
    model: str,
    outcomes: Callable[[str], Sequence[Outcome]],
    features: SegmentFeatures,
    *,
    others: Sequence[str] = (),
    against: str | None = None,
    harmed: str | None = None,
    least_users: int = 0,
) -> tuple[Slice, ...]:
    """`others` are the models that could share a harm, and `against` is the one in service."""
    whole = outcomes(model)
    confirmed = [
        candidate
        for candidate in find(whole, features, harmed)
        if np.sum(whole[candidate.kind].present & whole[candidate.kind].users(candidate.segment))
        >= least_users
    ]
    wanted = {segment.kind for segment in confirmed}
    half = measuring_half(features)
    peers: dict[int, dict[str, Outcome]] = {kind: {} for kind in wanted}
    for name in dict.fromkeys([*others, *([against] if against else [])]) if confirmed else ():
        of_peer = outcomes(name)
        for kind in wanted:
            peers[kind][name] = of_peer[kind].of_users(half)
    return tuple(_measured(segment, peers[segment.kind], others, against) for segment in confirmed)


def _measured(
    confirmed: ConfirmedSegment, peers: Mapping[str, Outcome], others: Sequence[str], against: str | None
) -> Slice:
    outcome, segment = confirmed.outcome, confirmed.segment
    harm = outcome.harm(segment)
    hard_for, shared, sharing = split(outcome, segment, {name: peers[name] for name in others})
    before = peers[against].harm(segment) if against else None
    before = before if before is not None and before.users >= LEAST_USERS else None
    excused = (
        outcome.expected(segment).value < outcome.mean(segment, ~outcome.users(segment), of="level").value
    )
    unpaired: Literal["others", "tastes"] = "tastes" if excused else "others"
    ordered = tuple(sorted(segment, key=lambda condition: (condition.side == "item", condition.ordered)))
    return Slice(
        segment=" and ".join(map(str, ordered)),
        description=described(ordered),
        columns=tuple(dict.fromkeys(condition.column for condition in ordered)),
        group=segment[0].value if outcome.groups else None,
        outcome=outcome.name,
        unit=outcome.unit,
        compared_with="either way" if outcome.either_way else "flip" if outcome.paired else unpaired,
        harm=harm.interval(),
        expected=outcome.expected(segment).value,
        users=outcome.mean(segment, outcome.users(segment)).users,
        hard_for=hard_for,
        shared=shared,
        shared_with=sharing,
        against=None if before is None else against,
        change=None if before is None else (harm - before).interval(),
        is_share=outcome.shares,
        conditions=segment,
    )


def split(
    outcome: Outcome, segment: Segment, peers: Mapping[str, Outcome]
) -> tuple[HardFor, float | None, tuple[str, ...]]:
    """Who finds the segment hard, the part of its difficulty that is shared, and with which models.

    As in Beta-IRT, a loss is the model's own level, plus the segment's difficulty, plus a residual. The
    difficulty comes from the other models alone, or a model's own harm would pass for it.
    """
    excess = outcome.excess(segment)
    of_peers = {name: peer.excess(segment) for name, peer in peers.items()}
    of_peers = {name: mean for name, mean in of_peers.items() if mean.users > 1}
    if not of_peers:
        return "unknown", None, ()
    if not excess.value > 0:
        return "unclear", None, ()
    difficulty = float(np.median([mean.value for mean in of_peers.values()]))
    sharing = tuple(name for name, mean in of_peers.items() if mean.value >= SHARED_PART * excess.value)
    real = [of_peers[name].p_value(outcome.rounding) <= 0.05 for name in sharing]
    apart = [(excess - mean).p_value() <= 0.05 for name, mean in of_peers.items() if name not in sharing]
    hard_for: HardFor = "unclear"
    if any(real):
        hard_for = "some models" if any(apart) else "every model"
    elif any(apart):
        hard_for = "this model"
    return hard_for, float(np.clip(difficulty / excess.value, 0, 1)), sharing if any(real) else ()
