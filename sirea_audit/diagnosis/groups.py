"""The diagnosis of any audit that compares groups of different users."""

from sirea_audit.diagnosis.words import amount, people
from sirea_audit.measures.spec import GAP, RATIO, Measure, Measurement
from sirea_audit.measures.suggestions import Suggestion, gap_by_chance, suggest
from sirea_audit.outcomes.comparison import Comparison
from sirea_audit.outcomes.grouping import Grouping
from sirea_audit.rules.check import Row


def ends(comparison: Comparison) -> tuple[str, str] | None:
    """The worst and the best served, among the groups that are large enough if two are."""
    tested = [name for name, group in comparison.groups.items() if group.users]
    names = comparison.large if len(comparison.large) > 1 else tested
    order = sorted(names, key=lambda name: comparison.groups[name].mean.estimate)
    return (order[0], order[-1]) if len(order) > 1 else None


def worse_off(comparison: Comparison) -> str | None:
    """The worst served group, if the gap is shown to be more than 0."""
    gap, pair = comparison.gap_among_large, ends(comparison)
    return pair[0] if pair and gap is not None and (gap.lower or 0) > 0 else None


def direction_row(grouping: Grouping, comparison: Comparison, outcome: str, unit: str = "") -> Row:
    pair, gap = ends(comparison), comparison.gap_among_large
    if pair is None or gap is None:
        return Row("worse off", "no group is shown to be: there are too few users to compare")
    if worse_off(comparison) is None:
        return Row("worse off", "no group is shown to be: the differences are within the noise")
    worst, best = (people(str(grouping), name) for name in pair)
    return Row("worse off", f"{worst}: their {outcome} is {amount(gap, unit, 'lower')} than for {best}")


def suggest_for_groups(
    measurement: Measurement, measure: Measure, comparison: Comparison
) -> Suggestion | None:
    """Groups of these sizes differ by chance, which sets the strictest threshold on a gap or a ratio."""
    means, chance = [comparison.groups[name].mean for name in comparison.large], None
    if measure.key in (GAP.key, RATIO.key) and measurement.value and measurement.value.upper is not None:
        chance = gap_by_chance(means)
    if chance is not None and measure.key == RATIO.key:
        usual = sum(mean.estimate for mean in means) / len(means)
        chance = (usual - chance / 2) / (usual + chance / 2) if usual else None
    return suggest(measurement, measure, by_chance=chance)
