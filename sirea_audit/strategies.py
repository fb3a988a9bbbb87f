"""Hypothesis strategies, for property tests of code that handles STS matrices. Needs `hypothesis`."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sirea_audit.irt import Simulation, simulate

__all__ = ["response_matrices", "simulations", "sts_values"]


def sts_values() -> st.SearchStrategy[float]:
    """Scores in [0, 1]. Exact 0, exact 1 and values near 1 are common, as in real audits.

    Examples:
        >>> from hypothesis import given
        >>> @given(sts_values())
        ... def test_range(sts):
        ...     assert 0 <= sts <= 1
        >>> test_range()
    """
    return st.floats(0, 1) | st.floats(0.9, 1) | st.sampled_from([0.0, 1.0])


@st.composite
def response_matrices(
    draw: st.DrawFn,
    *,
    min_models: int = 1,
    max_models: int = 6,
    min_instances: int = 1,
    max_instances: int = 20,
    missing: bool = True,
) -> pd.DataFrame:
    """Matrices that `fit_irt` accepts: every model has a response, and some response is below 1.

    Args:
        min_models: The fewest columns.
        max_models: The most columns.
        min_instances: The fewest rows.
        max_instances: The most rows.
        missing: Whether cells may be NaN.

    Examples:
        >>> from hypothesis import given
        >>> @given(response_matrices(max_models=2, max_instances=3))
        ... def test_every_model_responds(sts):
        ...     assert sts.notna().any().all()
        >>> test_every_model_responds()
    """
    models = draw(st.integers(min_models, max_models))
    instances = draw(st.integers(min_instances, max_instances))
    values = draw(arrays(np.float64, (instances, models), elements=sts_values(), fill=st.nothing()))
    if missing and draw(st.booleans()):
        absent = draw(arrays(np.bool_, values.shape))
        absent[draw(st.integers(0, instances - 1))] &= ~absent.all(0)
        values[absent] = np.nan
    if np.nanmin(values) == 1:
        values[0, 0] = draw(st.floats(0, 1, exclude_max=True))
    return pd.DataFrame(values, columns=[f"model_{number}" for number in range(models)])


def simulations(*, max_models: int = 10, max_instances: int = 60) -> st.SearchStrategy[Simulation]:
    """Simulations on the SIReA paper's ranges, with at least 3 models and 10 instances.

    Args:
        max_models: The most models.
        max_instances: The most instances.

    Examples:
        >>> from hypothesis import given
        >>> @given(simulations(max_models=4))
        ... def test_shape(simulation):
        ...     assert simulation.responses.shape[1] == len(simulation.ability)
        >>> test_shape()
    """
    return st.builds(
        simulate,
        models=st.integers(3, max_models),
        instances=st.integers(10, max_instances),
        draws=st.booleans(),
        seed=st.integers(0, 2**32 - 1),
    )
