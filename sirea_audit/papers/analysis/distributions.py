"""How difficulty and discrimination are distributed over instances (SIReA Fig. 2, 3, 4 and 6)."""

import pandas as pd

from sirea_audit.errors import InputError
from sirea_audit.irt import IRTFit
from sirea_audit.report.records.distributions import GRID, bin_edges, histogram, typical_rows
from sirea_audit.situation.instances import require_fit
from sirea_audit.situation.result import SituationResult


def _centres(parameter: str) -> "pd.Index[float]":
    edges = bin_edges(parameter)
    return pd.Index(((edges[:-1] + edges[1:]) / 2).round(6), name=parameter)


def density(result: SituationResult | IRTFit) -> pd.DataFrame:
    """The share of instances in each cell: a row a discrimination, a column a difficulty (Fig. 3).

    Discrimination runs from −3 to 5, and values beyond count at the edge. The sums over rows and over
    columns are the two distributions of Fig. 4.

    Args:
        result: A situation test or a fit.

    Examples:
        >>> density(by_gender).shape
        (80, 40)
    """
    fit = require_fit(result)
    shares = histogram(fit.difficulty, fit.discrimination) / len(fit.difficulty)
    return pd.DataFrame(shares, index=_centres("discrimination"), columns=_centres("difficulty"))


def density_difference(
    first: SituationResult | IRTFit, second: SituationResult | IRTFit, *, parameter: str = "difficulty"
) -> "pd.Series[float]":
    """In each bin of the parameter, the first result's share of instances less the second's (Fig. 6).

    Args:
        first: A situation test or a fit.
        second: Another.
        parameter: "difficulty" or "discrimination".

    Examples:
        >>> len(density_difference(by_gender, by_age, parameter="discrimination"))
        80
    """
    if parameter not in GRID:
        raise InputError(f"parameter is {parameter!r}. Use 'difficulty' or 'discrimination'.")
    gap = density(first) - density(second)
    return (gap if parameter == "difficulty" else gap.T).sum().rename("difference")


def example_curves(result: SituationResult | IRTFit) -> pd.DataFrame:
    """Curves of negative, weak (0 to 1) and strong discrimination, up to three of each (Fig. 2c to e).

    A row is an ability. Columns are labelled by kind, difficulty and discrimination.

    Args:
        result: A situation test or a fit.

    Examples:
        >>> list(example_curves(by_gender).columns.names)
        ['kind', 'difficulty', 'discrimination']
    """
    fit = require_fit(result)
    delta, a = fit.difficulty.to_numpy(), fit.discrimination.to_numpy()
    chosen = [(kind, row) for kind, rows in typical_rows(delta, a).items() for row in rows]
    labels = [(kind, delta[row], a[row]) for kind, row in chosen]
    columns = pd.MultiIndex.from_tuples(labels, names=["kind", "difficulty", "discrimination"])
    return fit.curves([row for _, row in chosen]).set_axis(columns, axis=1)
