"""The face that a result shows to the gate and the report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sirea_audit.diagnosis.record import Slice
from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError, examples
from sirea_audit.measures.spec import Measure, Measurement
from sirea_audit.measures.suggestions import Suggestion, suggest
from sirea_audit.rules.check import Row
from sirea_audit.stats import Estimate, difference

if TYPE_CHECKING:
    from sirea_audit.diagnosis.slicer import Slicer

Result = TypeVar("Result")

#: Starts the name of a data set whose models are unfair on purpose, to test the gate.
CONTROL_PREFIX = "control: "


@dataclass(frozen=True)
class Count:
    what: str
    number: int
    model: str = ""


@dataclass(frozen=True, kw_only=True)
class Description:
    """`scope` ends a check's headline. The first of the `measures` is the one that a regression takes."""

    anchor: str
    title: str
    scope: str = ""
    #: `None` where the result is of no recommender: it then enters no baseline, and needs no check.
    dataset: str | None = None
    models: tuple[str, ...] = ()
    measures: tuple[Measure, ...] = ()
    users: int | None = None
    #: A baseline must have the same `settings`; `remarks`, such as a seed, are only shown.
    settings: Mapping[str, Any] = field(default_factory=dict)
    remarks: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    #: By reason, as in `users_missing_attribute`. `counts` has whatever else was clipped or missing.
    left_out: Mapping[str, int] = field(default_factory=dict)
    counts: tuple[Count, ...] = ()
    #: `notes` are for the provenance; `warnings` also reach the terminal, but bear on no check.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: Set when the run is assembled.
    kind: str = ""

    @property
    def is_control(self) -> bool:
        return (self.dataset or "").startswith(CONTROL_PREFIX)

    def model(self, name: str) -> str:
        if name not in self.models:
            raise InputError(f"model {name!r} is not in this test. Its models: {examples(self.models, 10)}.")
        return name

    def measure(self, key: str | None) -> Measure:
        for measure in self.measures:
            if key in (None, measure.key, measure.name, measure.check):
                return measure
        known = examples((measure.key for measure in self.measures), 10) or "none"
        raise InputError(f"{self.title} does not measure {key!r}. Its measures: {known}.")


@dataclass(frozen=True)
class Diagnosis:
    """Where to look, who is worse off, and what to try."""

    rows: Sequence[Row] = ()
    harmed: str | None = None
    next_steps: Sequence[str] = ()
    slices: tuple[Slice, ...] = ()


class Audit(ABC, Generic[Result]):
    """A kind of audit subclasses this, and registers it. Only the first two methods are needed."""

    def __init__(self, result: Result) -> None:
        self.result = result
        #: What checks have had measured beyond `measurements`.
        self.asked: dict[tuple[str, ...], tuple[Measure, Measurement]] = {}

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def find_measurements(self) -> Iterable[Measurement]:
        """Every figure that costs little and takes no option."""

    def find_doubts(self) -> Iterable[Doubt]:
        """Those that hold whatever the threshold."""
        return ()

    @cached_property
    def description(self) -> Description:
        return self.describe()

    @cached_property
    def measurements(self) -> tuple[Measurement, ...]:
        return tuple(replace(each, suggested=self.suggest(each)) for each in self.find_measurements())

    @cached_property
    def doubts(self) -> tuple[Doubt, ...]:
        return tuple(dict.fromkeys(self.find_doubts()))

    def measure(self, model: str, measure: Measure, **options: Any) -> Sequence[Measurement]:
        """What a check judges: one measurement a grouping. Override it for a measure that takes options."""
        key = self.description.measure(measure.key).key
        return [each for each in self.measurements if (each.model, each.measure) == (model, key)]

    def scope(self, measurements: Sequence[Measurement]) -> str:
        return self.description.scope

    def doubts_at(self, measurement: Measurement, threshold: float) -> Iterable[Doubt]:
        """Those that depend on the threshold."""
        return ()

    def worsening(self, now: Measurement, before: Measurement) -> Estimate | None:
        """How much worse one model is than another. Override it to pair them by user."""
        if now.value is None or before.value is None:
            return None
        return difference(*(now.value, before.value)[:: self.description.measure(now.measure).sign])

    def worsening_by_user(self, now: Measurement, before: Measurement) -> Estimate | None:
        """The same counting each user once, where `worsening` is a mean over users' unequal rows."""
        return None

    def diagnose(self, measurement: Measurement, who: Callable[[str], str]) -> Diagnosis:
        """For a check that did not pass. `who` turns a user's id into the name to show."""
        return Diagnosis()

    @cached_property
    def slicer(self) -> "Slicer | None":
        """With one, the diagnosis of every check also says where the harm is largest."""
        return None

    def suggest(self, measurement: Measurement) -> Suggestion | None:
        """Override it to say what a fair model would score."""
        if self.description.dataset is None:
            return None
        return suggest(measurement, self.description.measure(measurement.measure))

    def context(self, measurements: Sequence[Measurement]) -> Iterable[Row]:
        """Lines that end a check, whatever its verdict."""
        return ()

    def pseudonym(self, user_id: str) -> str:
        return "(not shown)"

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """For a kind with a page of its own: its records, by their key in `results.json`."""
        return {}

    def shared(self) -> Any:
        """For a kind that compares its results: JSON's own types, which are written to no file."""
        return None
