"""The assertion that the estimator recovers simulated parameters."""

import math

from sirea_audit.diagnosis.record import Row
from sirea_audit.errors import InputError
from sirea_audit.irt import Recovery
from sirea_audit.measures.spec import FRACTION
from sirea_audit.rules.check import Check
from sirea_audit.rules.enforce import enforce
from sirea_audit.verdicts import Verdict


def assert_recovery(
    recovery: Recovery,
    *,
    ability: float | None = None,
    difficulty: float | None = None,
    discrimination: float | None = None,
    ability_rmse: float | None = None,
) -> None:
    """Require that the estimator recovers simulated parameters. A fit must have converged to pass.

    Args:
        recovery: The result of `recover`.
        ability: The least median correlation of the estimated abilities with the true ones.
        difficulty: The same for difficulty.
        discrimination: The same for discrimination.
        ability_rmse: The largest median RMSE of ability.

    Examples:
        >>> from sirea_audit import recover, simulate
        >>> assert_recovery(recover(simulate()), ability=0.99, ability_rmse=0.01)
    """
    __tracebackhide__ = True
    if not isinstance(recovery, Recovery):
        raise InputError(f"assert_recovery got a {type(recovery).__name__}. Pass the result of recover().")
    floors = {"ability": ability, "difficulty": difficulty, "discrimination": discrimination}
    rows, margins = [], []
    for name, floor in floors.items():
        if floor is not None:
            margins.append(recovery.correlation[name] - FRACTION.require(name, floor))
            rows.append(Row(name, f"r = {recovery.correlation[name]:.4f}, needs at least {floor:g}"))
    if ability_rmse is not None:
        margins.append(FRACTION.require("ability_rmse", ability_rmse) - recovery.ability_rmse)
        rows.append(Row("RMSE of ability", f"{recovery.ability_rmse:.4f}, needs at most {ability_rmse:g}"))
    if not margins:
        raise InputError("assert_recovery has nothing to check. Give a threshold, such as ability=0.95.")

    verdict: Verdict
    if not recovery.converged:
        verdict, outcome = "inconclusive", "did not converge on"
    elif any(margin < 0 for margin in margins):
        verdict, outcome = "fail", "does not recover the parameters of"
    elif any(math.isnan(margin) for margin in margins):
        verdict, outcome = "inconclusive", "cannot be judged on a parameter that does not vary in"
    else:
        verdict, outcome = "pass", "recovers the parameters of"
    kind = "Beta draws" if recovery.draws else "expected values"
    design = f"{recovery.models} models × {recovery.instances:,} instances, {kind}"
    rows.append(Row("replicates", str(recovery.replicates)))
    headline = f"the {recovery.likelihood} fit {outcome} {design}"
    enforce(
        Check(f"recovery by {recovery.likelihood}: {design}", verdict, headline, tuple(rows), kind="recovery")
    )
