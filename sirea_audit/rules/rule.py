"""One requirement on one measure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.audit import audit_of
from sirea_audit.measures.base import Measure
from sirea_audit.measures.exemptions import read_exemptions
from sirea_audit.measures.registry import measure_named
from sirea_audit.measures.result import outcomes_of
from sirea_audit.outcomes.origin import IN_SERVICE
from sirea_audit.rules.acceptance import Acceptance, doubt_codes
from sirea_audit.rules.check import Check
from sirea_audit.rules.enforce import enforce
from sirea_audit.rules.regression import check_against_baseline, check_against_model
from sirea_audit.rules.threshold import check_threshold
from sirea_audit.runtime import journal
from sirea_audit.runtime.calls import replayable
from sirea_audit.runtime.files import PathLike

__tracebackhide__ = True

#: The fields that go to the measure. Each measure takes only its own.
_MEASURE_OPTIONS = ("reference", "only", "min_share", "exempt", "below")
LIMITS = ("at_least", "at_most", "max_drop")


@dataclass(frozen=True)
class Rule:
    """A requirement that a model must meet. It is plain data: every assertion makes one and checks it.

    Give one limit: `at_least` or `at_most` for a threshold, or `max_drop` for a regression check.

    Args:
        measure: "ability", "tail", "gap", "ratio", "utility", "exposure", "provider_exposure", "leakage",
            "drift", "ratio_at_equal_positions" or "calibration". A regression check may leave it out, for the
            ability under a flip and the gap between groups.
        model: The model's name. The default is every model but `against`.
        at_least: The threshold of a measure on which higher is better.
        at_most: The threshold of one on which lower is better.
        max_drop: How much worse than `against` or the `baseline` the model may be, in the measure's unit.
            For utility, it is a fraction of what each group had.
        against: The model to compare with: the one in the result, or else the baseline's.
        baseline: A file of earlier figures.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        reference: For exposure, "history" or "parity". For providers, "merit", "peers" or "catalogue".
        only: For exposure, the categories to check.
        min_share: For exposure, the share under which a category or a provider need not be proven.
        exempt: For exposure, the lawful differences to leave out, which the report shows. Each has a
            "category", a "group" that may be shown less of it, and a "reason".
        below: For the tail, the STS under which an instance is treated badly.
        allow_invariant: Declare that the model is meant not to read the flipped attribute.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> result = group_audit({"candidate": lambda pairs: pairs["item_id"].map(means)}, data, by="gender")
        >>> rule = Rule("ratio", model="candidate", at_least=0.7)
    """

    measure: str | None = None
    _: KW_ONLY
    model: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    max_drop: float | None = None
    against: str | None = None
    baseline: PathLike | None = None
    by: str | Sequence[str] | None = None
    reference: str | None = None
    only: Collection[str] | None = None
    min_share: float | None = None
    exempt: Sequence[Mapping[str, str]] | None = None
    below: float | None = None
    allow_invariant: bool = False
    accept: Collection[str] = ()

    def __post_init__(self) -> None:
        limits = [name for name in LIMITS if getattr(self, name) is not None]
        if len(limits) != 1:
            given = " and ".join(limits) or "none"
            raise InputError(f"a rule takes one limit: at_least, at_most or max_drop. This one has {given}.")
        doubt_codes(self.accept)
        if self.exempt is not None:
            read_exemptions(self.exempt)
        if self.max_drop is None:
            self._require_threshold(limits[0])
        elif self.baseline is None and self.against in (None, self.model):
            raise InputError(
                f"there is nothing to compare {self.model or 'a model'!r} with. Name another model with "
                "against=, or a file with baseline= (sirea.baseline is the one given by --sirea-baseline)."
            )
        if self.measure is not None:
            self._options(measure_named(self.measure))

    def _require_threshold(self, limit: str) -> None:
        if self.against is not None or self.baseline is not None:
            raise InputError(
                f"against and baseline go with max_drop, and this rule has {limit}. Use two rules."
            )
        if self.measure is None:
            raise InputError(f"a rule with {limit} needs a measure, as in Rule('ratio', at_least=0.8).")
        spec = measure_named(self.measure).SPEC
        wanted = "at_least" if spec.better == "high" else "at_most"
        if limit != wanted:
            raise InputError(
                f"a {spec.better}er {spec.name} is better, so its limit is {wanted}, not {limit}."
            )
        spec.require(f"the threshold of the {spec.name}", getattr(self, limit))

    def _options(self, kind: type[Measure]) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _MEASURE_OPTIONS if getattr(self, name) is not None}
        foreign = [name for name in given if name not in kind.option_names()]
        if foreign:
            raise InputError(
                f"the measure {kind.name!r} takes no {examples(foreign)}. Name the measure that it is for "
                "(measure=), or leave it out."
            )
        if "at_least" in kind.option_names():
            given["at_least"] = self.at_least
        return given

    @replayable
    def check(self, result: object) -> None:
        """Hold a result to the rule. It raises `AuditFailed` or `AuditInconclusive`, as an assertion does.

        Args:
            result: The result of an audit.

        Examples:
            >>> rule.check(result)
        """
        enforce(*self.evaluate(result, strict=journal.is_strict()))

    def evaluate(self, result: object, *, strict: bool = False) -> list[Check]:
        """One check for each model that the rule covers. Nothing is raised or reported."""
        acceptance = Acceptance(doubt_codes(self.accept), self.allow_invariant, strict)
        return [self._check(result, model, acceptance) for model in self.models_in(result)]

    def models_in(self, result: object) -> list[str]:
        """The models that the rule covers."""
        if self.model is not None:
            return [self.model]
        models = [
            name for name in outcomes_of(result).models if name != self.against or self.baseline is not None
        ]
        if self.against is not None and self.baseline is None:
            refuse_swapped(self.against, models)
        if not models:
            raise InputError(
                f"against is {self.against!r}, which leaves no other model to compare. Name another."
            )
        return models

    def measures(self, result: object, model: str) -> list[Measure]:
        """What the rule holds to its limit, for one model: its measure under each of its groupings."""
        audit = audit_of(outcomes_of(result))
        kind = audit.kind(self.measure)
        return audit.ask(kind, model, self.by, self._options(kind))

    def _check(self, result: object, model: str, acceptance: Acceptance) -> Check:
        def doubts_at(threshold: float) -> tuple[Doubt, ...]:
            other: dict[str, Any] = {limit_name(self): max(threshold, 0)}
            return replace(self, **other)._check(result, model, acceptance).doubts

        audit, measures = audit_of(outcomes_of(result)), self.measures(result, model)
        limit = getattr(self, limit_name(self))
        if self.max_drop is None:
            check = check_threshold(audit, measures, float(limit), acceptance)
        elif self.baseline is not None:
            stored_model = self.against or model
            check = check_against_baseline(audit, measures, self.baseline, stored_model, limit, acceptance)
        else:
            assert self.against is not None
            rivals = self.measures(result, self.against)
            check = check_against_model(audit, measures, rivals, limit, acceptance)
        return replace(check, doubts_at=doubts_at, subject=result)


def limit_name(rule: Rule) -> str:
    return next(name for name in LIMITS if getattr(rule, name) is not None)


def refuse_swapped(against: str, covered: Collection[str]) -> None:
    """A reference is not gated, so naming the new model as one would let it through unchecked."""
    in_service = [name for name in covered if name.lower() in IN_SERVICE]
    if len(in_service) == len(covered) > 0 and against.lower() not in IN_SERVICE:
        raise InputError(
            f"against is {against!r}, so {in_service[0]!r} would be checked and {against!r} would not. It "
            f"names the reference: write {in_service[0]!r}, or name {in_service[0]!r} as the model if you "
            "mean it."
        )
