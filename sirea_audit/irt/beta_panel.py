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
_MEAN = np.array([0.0, 1.0])
_PRECISION = np.array([1 / 1.8**2, 1.0])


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
    """Eq. 6 for models × instances. `instances` has a row of (d, a) for each.

    The derivatives are taken in log α and log β, which lie along the first axis, and then chained.
    """
    d, a = instances.T
    t = t[:, None]
    present = ~np.isnan(p)
    logs = np.stack(
        [special.log_expit(t) - special.log_expit(d), special.log_expit(-t) - special.log_expit(-d)]
    )
    shapes = np.exp((a * logs).clip(-40, 40))
    inside = -special.betaln(*shapes)
    d_inside = shapes * (special.digamma(shapes.sum(0)) - special.digamma(shapes))
    sides = np.where(present, [p, 1 - p], 0.5)
    responses = np.log(np.maximum(sides, EPSILON))
    value = ((shapes - 1) * responses).sum(0) + inside
    gradient = shapes * responses + d_inside
    for near, far in ((0, 1), (1, 0)):
        cut = sides[near] <= EPSILON
        alpha = shapes[near][cut]
        beta = shapes[far][cut]
        zeros = np.zeros_like(alpha)
        value[cut], gradient[near][cut] = log_tail(
            alpha, beta, inside[cut], alpha, zeros, d_inside[near][cut]
        )
        gradient[far][cut] = log_tail(alpha, beta, inside[cut], zeros, beta, d_inside[far][cut])[1]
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
    inverse = np.linalg.inv(information[1:, 1:].sum(2).transpose(2, 0, 1) + np.diag(precision))
    across = information[0, 1:].transpose(1, 2, 0)
    coupling = np.einsum("mnp,npq->mnq", across, inverse).reshape(models, -1)
    alone = information[0, 0].sum(1) + 1 / (ABILITY_VARIANCE * models)
    return inverse, coupling, np.diag(alone) - coupling @ across.reshape(models, -1).T


def _climb(p: FloatArray, t: FloatArray, instances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fisher scoring, with the instances eliminated. It gives t, and the information there."""
    t_precision = 1 / (ABILITY_VARIANCE * len(t))

    def penalty(t: FloatArray, instances: FloatArray) -> float:
        return float(np.sum(_PRECISION * (instances - _MEAN) ** 2) + t_precision * t @ t) / 2

    current = _likelihood(p, t, instances)
    for _ in range(_MOST_STEPS):
        inverse, coupling, information = _reduced(current.information, _PRECISION)
        in_t = current.gradient[0].sum(1) - t_precision * t
        in_instances = current.gradient[1:].sum(1).T - _PRECISION * (instances - _MEAN)
        t_step = np.linalg.solve(information, in_t - coupling @ in_instances.ravel())
        step = np.einsum("npq,nq->np", inverse, in_instances) - (t_step @ coupling).reshape(-1, 2)
        if in_t @ t_step + np.sum(in_instances * step) < 0.03:
            break
        for share in 3.0 ** -np.arange(8) / max(1, np.abs(step).max(), np.abs(t_step).max()):
            moved = t + share * t_step, instances + share * step
            tried = _likelihood(p, *moved)
            if tried.value - penalty(*moved) > current.value - penalty(t, instances):
                break
        else:
            break
        t, instances = moved
        current = tried
    return t, current.information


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
