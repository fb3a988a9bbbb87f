"""The diagnosis of any audit that compares groups of different users."""

from collections.abc import Iterator, Mapping

from sirea_audit.core.audit import Diagnosis
from sirea_audit.core.check import Row
from sirea_audit.core.comparison import Comparison
from sirea_audit.core.grouping import Grouping
from sirea_audit.core.measures import GAP, RATIO, Measure, Measurement
from sirea_audit.core.slices.words import amount, level, people
from sirea_audit.core.thresholds import Suggestion, gap_by_chance, suggest
from sirea_audit.estimate import difference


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


def diagnose_groups(
    model: str,
    grouping: Grouping,
    comparisons: Mapping[str, Comparison],
    outcome: str,
    unit: str = "",
    against: str | None = None,
) -> Diagnosis:
    """`comparisons` holds every model's, on this grouping."""
    comparison = comparisons[model]
    if (pair := ends(comparison)) is None:
        return Diagnosis([Row("worse off", "nobody that can be named: only one group was tested")])
    worst, best = (people(str(grouping), name) for name in pair)
    harmed, gap = worse_off(comparison), comparison.gap_among_large
    if harmed is None or gap is None:
        rows = [Row("worse off", "no group is shown to be: the differences are within the noise")]
    else:
        rows = [Row("worse off", f"{worst}: their {outcome} is {amount(gap, unit, 'lower')} than for {best}")]
    for label, name in zip(("served worst", "served best"), pair, strict=True):
        group = comparison.groups[name]
        spec = ".2%" if unit == "%" else ""
        rows.append(Row(label, f"{name}: {outcome.lower()} {group.mean:{spec}}, {group.users:,} tested"))
    if against in comparisons and against is not None:
        paths = [
            f"{name} from {level(before.mean.estimate, unit)} to {level(now.mean.estimate, unit)}"
            for name in pair
            for before, now in [(comparisons[against].groups[name], comparison.groups[name])]
            if before.users
        ]
        rows.append(Row(f"against {against}", f"{outcome} of {', and of '.join(paths)}"))
    steps = [] if harmed is None else list(_better_model(model, harmed, worst, comparisons, outcome, unit))
    return Diagnosis(rows, harmed, steps)


def _better_model(
    model: str, harmed: str, who: str, comparisons: Mapping[str, Comparison], outcome: str, unit: str
) -> Iterator[str]:
    """Another model that is shown to serve the harmed group better."""
    means = {
        name: each.groups[harmed].mean for name, each in comparisons.items() if each.groups[harmed].users
    }
    best = max(means, key=lambda name: means[name].estimate)
    if (difference(means[best], means[model]).lower or 0) > 0:
        now, then = (level(means[name].estimate, unit) for name in (model, best))
        yield f"learn from {best}, which serves {who} better: their {outcome} of {now} is {then} there"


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
