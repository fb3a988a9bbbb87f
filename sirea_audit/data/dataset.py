"""The data that an audit runs on."""

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import pandas as pd


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Facts about items. `triples` has `head`, `relation` and `tail`; `links`, `item_id` and `entity`."""

    triples: pd.DataFrame
    links: pd.DataFrame
    origin: str


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Interactions split into `train` and `test`, and the users' attributes.

    `train` and `test` have `user_id` and `item_id`, which are text, and optionally `rating`,
    `timestamp` (seconds), `count` (plays) and `liked`. `users` has `user_id` and one column an
    attribute. `items` has `item_id` and optionally `title` and other columns.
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

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {len(self.users):,} users, {len(self.catalogue):,} items, "
            f"{len(self.train):,} training and {len(self.test):,} test rows)"
        )

    @cached_property
    def catalogue(self) -> "pd.Index[str]":
        """Every item that occurs in `train` or `test`, sorted."""
        return pd.Index(
            sorted({*self.train["item_id"].unique(), *self.test["item_id"].unique()}), dtype=object
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a model can learn from or be tested on."""
        digest = hashlib.sha256(repr(self.rating_scale).encode())
        graph = [] if self.graph is None else [self.graph.triples, self.graph.links]
        for frame in [self.train, self.test, self.users, *graph]:
            digest.update(repr([len(frame), *frame.columns]).encode())
            digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]
