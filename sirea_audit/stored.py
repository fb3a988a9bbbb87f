"""The parts of which records in `results.json` are made. Whatever they admit can be drawn."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias, TypedDict, TypeVar

from msgspec import Meta

Real: TypeAlias = Annotated[float, Meta(ge=-1e100, le=1e100)]
#: Null where the data give none.
Figure: TypeAlias = Real | None
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**53)]
Size: TypeAlias = Annotated[int, Meta(ge=1, le=2**53)]


class Bounds(TypedDict):
    lower: Figure
    upper: Figure


class StoredEstimate(Bounds):
    estimate: Figure


class Placed(TypedDict):
    """Both are set when the run is assembled."""

    anchor: str
    title: str


AnyRecord = TypeVar("AnyRecord", bound=Placed)


def placed_at(anchor: str, records: Iterable[AnyRecord]) -> list[AnyRecord]:
    """One audit's records."""
    return [record for record in records if record["anchor"] == anchor]
