"""Response matrices with known parameters."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from sirea_audit.arrays import FloatArray
from sirea_audit.errors import InputError, require_count


@dataclass(frozen=True, eq=False)
class Simulation:
    """Responses, with the parameters that made them.

    Attributes:
        responses: A row an instance, a column a model.
        ability: The true ability of each model.
        difficulty: The true difficulty of each instance.
        discrimination: The true discrimination of each instance.
        draws: Whether the responses are draws, and not means.
        seed: The seed that made them.

    Examples:
        >>> from sirea_audit import simulate
        >>> simulate(models=4).ability.shape
        (4,)
    """

    responses: pd.DataFrame = field(repr=False)
    ability: FloatArray = field(repr=False)
    difficulty: FloatArray = field(repr=False)
    discrimination: FloatArray = field(repr=False)
    draws: bool
    seed: int


def simulate(
    *,
    models: int = 20,
    instances: int = 50,
    draws: bool = False,
    seed: int = 0,
    ability: tuple[float, float] = (0.1, 0.9),
    difficulty: tuple[float, float] = (0.1, 1.0),
    discrimination: tuple[float, float] = (-1.0, 2.0),
) -> Simulation:
    """Responses from SIReA Eq. 6, with parameters uniform on ranges that default to the paper's.

    Args:
        models: How many models respond.
        instances: How many instances there are.
        draws: Draw each response from its Beta distribution. Otherwise it is that distribution's mean.
        seed: Chooses the parameters and the draws.
        ability: The lowest and the highest ability.
        difficulty: The lowest and the highest difficulty.
        discrimination: The lowest and the highest discrimination.

    Examples:
        >>> simulate(models=5, instances=100, draws=True).responses.shape
        (100, 5)
    """
    require_count("models", models)
    require_count("instances", instances)
    require_count("seed", seed, least=0)
    rng = np.random.default_rng(seed)
    theta = _uniform(rng, "ability", ability, (0, 1), models).clip(1e-9, 1 - 1e-9)
    delta = _uniform(rng, "difficulty", difficulty, (0, 1), instances).clip(1e-9, 1 - 1e-9)
    a = _uniform(rng, "discrimination", discrimination, (-20, 20), instances)
    log_alpha = a[:, None] * np.log(theta / delta[:, None])
    log_beta = a[:, None] * np.log((1 - theta) / (1 - delta[:, None]))
    values = rng.beta(np.exp(log_alpha), np.exp(log_beta)) if draws else special.expit(log_alpha - log_beta)
    responses = pd.DataFrame(values, columns=[f"model_{number}" for number in range(models)])
    return Simulation(responses, theta, delta, a, bool(draws), int(seed))


def _uniform(
    rng: np.random.Generator, name: str, span: tuple[float, float], limits: tuple[int, int], size: int
) -> FloatArray:
    if np.shape(span) != (2,) or not limits[0] <= span[0] <= span[1] <= limits[1]:
        raise InputError(f"{name} is {span!r}. Give a range (low, high) within {limits}.")
    return rng.uniform(*span, size)
