"""How many users an interval needs in order to clear a threshold."""

import math
from collections.abc import Callable

from sirea_audit.stats.means import TAIL


def growth_needed(reach: float, distance: float, room: float, users: float) -> float:
    """By what factor `users` must grow for an interval's end to come from `reach` to within `distance`.

    The end is near a quantile of a normal variable, the users' spread, which falls as 1 / √n, plus an
    exponential one, the imagined user, who lies `room` away and counts for 1 / n.
    """
    from scipy import special

    def tail(end: float, spread: float, pull: float) -> float:
        lean = (spread / pull) ** 2 / 2 - end / pull + special.log_ndtr(end / spread - spread / pull)
        return float(special.ndtr(-end / spread)) + math.exp(min(lean, 0))

    # The imagined user also dilutes the others, which this scale undoes.
    reach, distance = (-room * math.log1p(-min(end / room, 0.999)) for end in (reach, distance))
    pull = min(room / users, reach / -math.log(TAIL))
    spread = _crossing(lambda spread: tail(reach, spread, pull) > TAIL, reach * 1e-6, reach)
    return _crossing(lambda times: tail(distance, spread / math.sqrt(times), pull / times) < TAIL, 1e-9, 1e9)


def _crossing(is_past: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(40):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_past(middle) else (middle, high)
    return high
