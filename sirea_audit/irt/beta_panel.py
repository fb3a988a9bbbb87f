"""The level and scale of a large panel under SIReA Eq. 6, with each instance's (d, a) free.

Many models pin every instance to one node of a grid, so a climb on the grid keeps the scale that it starts
on, and takes it for known. They also make an instance's own estimate good enough to need no grid.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.irt.beta_grid import ABILITY_VARIANCE, EPSILON, log_tail

_MOST_STEPS = 40
#: The prior on each instance's (d, a), as under `icc`.
_MEAN, _PRECISION = np.array([0.0, 1.0]), np.array([1 / 1.8**2, 1.0])


class Scale(NamedTuple):
    """Each model's t, and the variance that the error of the panel's level and scale gives it."""

    t: FloatArray
    variance: FloatArray

    def impose(self, t: FloatArray) -> FloatArray:
        """Another estimate of t, moved to this one's mean and spread."""
        return np.asarray(self.t.mean() + (t - t.mean()) * self.t.std() / max(t.std(), 1e-12))


class _Likelihood(NamedTuple):
    """By cell: the gradient and Fisher's information in (t, d, a)."""

    value: float
    gradient: FloatArray
    information: FloatArray


def _likelihood(p: FloatArray, t: FloatArray, instances: FloatArray) -> _Likelihood:
    (d, a), t, present = instances.T, t[:, None], ~np.isnan(p)
    logs = np.stack(
        [special.log_expit(t) - special.log_expit(d), special.log_expit(-t) - special.log_expit(-d)]
    )
    shapes = np.exp((a * logs).clip(-40, 40))
    inside = -special.betaln(*shapes)
    d_inside = shapes * (special.digamma(shapes.sum(0)) - special.digamma(shapes))
    sides = np.where(present, [p, 1 - p], 0.5)
    responses = np.log(np.maximum(sides, EPSILON))
    value, gradient = ((shapes - 1) * responses).sum(0) + inside, shapes * responses + d_inside
    for near, far in ((0, 1), (1, 0)):
        cut = sides[near] <= EPSILON
        own, other, rest = shapes[near][cut], shapes[far][cut], inside[cut]
        value[cut], gradient[near][cut] = log_tail(own, other, rest, own, 0 * own, d_inside[near][cut])
        gradient[far][cut] = log_tail(own, other, rest, 0 * own, other, d_inside[far][cut])[1]
    fisher = -shapes[:, None] * shapes * special.zeta(2, shapes.sum(0))
    fisher[[0, 1], [0, 1]] += shapes**2 * special.zeta(2, shapes)
    # The derivatives of log α and log β in t, d and a.
    in_t, in_d = (np.stack([special.expit(-x), -special.expit(x)]) * a for x in (t, d[None]))
    chain = np.stack(np.broadcast_arrays(in_t, -in_d, logs)) * present
    return _Likelihood(
        float(value[present].sum()),
        np.einsum("pkmn,kmn->pmn", chain, gradient),
        np.einsum("plmn,qlmn->pqmn", np.einsum("pkmn,klmn->plmn", chain, fisher), chain),
    )


def _reduced(information: FloatArray, precision: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The instances' inverse information, their coupling to t, and t's information once they are free."""
    models = information.shape[2]
    own = np.linalg.inv(information[1:, 1:].sum(2).transpose(2, 0, 1) + np.diag(precision))
    across = information[0, 1:].transpose(1, 2, 0)
    coupling = np.einsum("mnp,npq->mnq", across, own).reshape(models, -1)
    alone = information[0, 0].sum(1) + 1 / (ABILITY_VARIANCE * models)
    return own, coupling, np.diag(alone) - coupling @ across.reshape(models, -1).T


def _climb(p: FloatArray, t: FloatArray, instances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fisher scoring. It gives t, and the information there."""
    loose = 1 / (ABILITY_VARIANCE * len(t))

    def penalty(t: FloatArray, instances: FloatArray) -> float:
        return float(np.sum(_PRECISION * (instances - _MEAN) ** 2) + loose * t @ t) / 2

    found = _likelihood(p, t, instances)
    for _ in range(_MOST_STEPS):
        own, coupling, information = _reduced(found.information, _PRECISION)
        in_t = found.gradient[0].sum(1) - loose * t
        in_own = found.gradient[1:].sum(1).T - _PRECISION * (instances - _MEAN)
        dt = np.linalg.solve(information, in_t - coupling @ in_own.ravel())
        step = np.einsum("npq,nq->np", own, in_own) - (dt @ coupling).reshape(-1, 2)
        if in_t @ dt + np.sum(in_own * step) < 0.03:
            break
        for share in 3.0 ** -np.arange(8) / max(1, np.abs(step).max(), np.abs(dt).max()):
            moved = t + share * dt, instances + share * step
            if (tried := _likelihood(p, *moved)).value - penalty(*moved) > found.value - penalty(
                t, instances
            ):
                break
        else:
            break
        (t, instances), found = moved, tried
    return t, found.information


def fit_scale(p: FloatArray, t: FloatArray) -> Scale:
    """`p` is models × instances, and `t` a rough start whose values are not all equal."""
    centred = t - t.mean()
    slopes = 4 * centred @ np.nan_to_num(p - 0.5) / (centred @ centred)
    instances = np.stack([np.zeros_like(slopes), slopes.clip(-2, 2)], axis=1)
    t, information = _climb(p, t, instances)
    # The prior is not this panel's own, so it must not count as evidence of the scale.
    information = _reduced(information, _PRECISION / 100)[2]
    line = np.stack([np.ones_like(t), t], axis=1)
    fitted = np.linalg.pinv(line)
    return Scale(t, np.sum(line @ (fitted @ np.linalg.solve(information, fitted.T)) * line, axis=1))
