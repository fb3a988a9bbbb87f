"""The data that an audit runs on."""

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Self, Unpack, cast

import pandas as pd

from sirea_audit.data.assembly import Assembly, Ledger
from sirea_audit.data.ids import with_text_ids
from sirea_audit.data.tables import FileOptions, TableSource


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Facts about items. `triples` has `head`, `relation` and `tail`; `links`, `item_id` and `entity`."""

    triples: pd.DataFrame
    links: pd.DataFrame
    origin: str
    #: For a graph made from interactions, a hash of those, so that another split does not inherit it.
    training_hash: str | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "links", with_text_ids(self.links, "the links DataFrame"))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Interactions split into `train` and `test`, and the users' attributes.

    `train` and `test` have `user_id` and `item_id`, which are text, and optionally `rating`,
    `timestamp` (seconds), `count` (plays) and `liked`. `users` has `user_id` and one column an
    attribute. `items` has `item_id` and optionally `title` and other columns.

    DataFrames given directly are cleaned and checked as `from_files` does it. `notes` says what that
    changed, and `counts` how often.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    users: pd.DataFrame
    _: KW_ONLY
    name: str = "data"
    items: pd.DataFrame | None = None
    graph: KnowledgeGraph | None = None
    rating_scale: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    #: Set once the tables are checked, so that `dataclasses.replace` does not do it again.
    checked: bool = False

    def __post_init__(self) -> None:
        if self.checked:
            frames = {name: getattr(self, name) for name in ("train", "test", "users")}
            fields = {name: with_text_ids(frame, f"the {name} DataFrame") for name, frame in frames.items()}
        else:
            assembly = Assembly(self.rating_scale, {}, Ledger(list(self.notes), dict(self.counts)))
            fields = assembly.of_parts(self.train, self.test, self.users, self.items)
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_files(
        cls,
        *,
        train: TableSource | None = None,
        test: TableSource,
        users: TableSource,
        items: TableSource | None = None,
        name: str = "data",
        rating_scale: tuple[float, float] | None = None,
        **options: Unpack[FileOptions],
    ) -> Self:
        """A split that you made, as files or DataFrames.

        `columns`, `decimal`, `day_first`, `encoding` and `separator` apply to every file, and
        `missing_values` to the users.
        """
        return cls(name=name, **Assembly(rating_scale, options).of_parts(train, test, users, items))

    @classmethod
    def from_interactions(
        cls,
        interactions: TableSource,
        *,
        users: TableSource,
        items: TableSource | None = None,
        test_share: float = 0.2,
        seed: int = 0,
        name: str = "data",
        rating_scale: tuple[float, float] | None = None,
        **options: Unpack[FileOptions],
    ) -> Self:
        """One table of interactions, split at random. The options are those of `from_files`."""
        assembly = Assembly(rating_scale, options)
        return cls(name=name, **assembly.of_whole(interactions, users, items, test_share, seed))

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {len(self.users):,} users, {len(self.catalogue):,} items, "
            f"{len(self.train):,} training and {len(self.test):,} test rows)"
        )

    @cached_property
    def catalogue(self) -> "pd.Index[str]":
        """Every item that occurs in `train` or `test`, sorted."""
        items = {*self.train["item_id"].unique(), *self.test["item_id"].unique()}
        return cast("pd.Index[str]", pd.Index(sorted(items), dtype=object))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a model can learn from or be tested on."""
        digest = hashlib.sha256(repr(self.rating_scale).encode())
        graph = [] if self.graph is None else [self.graph.triples, self.graph.links]
        for frame in [self.train, self.test, self.users, *graph]:
            digest.update(repr([len(frame), *frame.columns]).encode())
            digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]
