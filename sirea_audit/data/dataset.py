"""The data that an audit runs on."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self, Unpack, cast

import pandas as pd

from sirea_audit import privacy
from sirea_audit.data.assembly import Assembly
from sirea_audit.data.attributes import rare_values
from sirea_audit.data.frames import as_dataframe, hashable
from sirea_audit.data.ids import with_text_ids
from sirea_audit.data.notes import Caveat
from sirea_audit.data.splits import Split
from sirea_audit.data.tables import FileOptions, TableSource
from sirea_audit.errors import InputError


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Facts about items, for knowledge-aware models.

    Args:
        triples: The facts: `head`, `relation` and `tail`.
        links: Which entity each item is: `item_id` and `entity`.
        origin: Where the facts come from, for the report.

    Examples:
        >>> triples = pd.DataFrame({"head": ["Alien"], "relation": "genre", "tail": "horror"})
        >>> links = pd.DataFrame({"item_id": [7], "entity": "Alien"})
        >>> KnowledgeGraph(triples, links, "our catalogue").links["item_id"].tolist()
        ['7']
    """

    triples: pd.DataFrame
    links: pd.DataFrame
    origin: str
    #: For a graph made from interactions, a hash of those, so that another split does not inherit it.
    training_hash: str | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "triples", as_dataframe(self.triples))
        object.__setattr__(self, "links", with_text_ids(self.links, "the links DataFrame"))

    @cached_property
    def _hashed(self) -> bytes:
        """Data sets that differ in their users or their split share one graph."""
        return _row_hashes(self.triples) + _row_hashes(self.links)


def _row_hashes(frame: pd.DataFrame) -> bytes:
    rows = pd.util.hash_pandas_object(hashable(frame), index=False).to_numpy()
    return repr([len(frame), *frame.columns]).encode() + rows.tobytes()


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Interactions split into `train` and `test`, and the users' attributes.

    `train` and `test` have `user_id` and `item_id`, which are text, and optionally `rating`,
    `timestamp` (seconds), `count` (plays) and `liked`. `users` has `user_id` and one column an
    attribute. `items` has `item_id` and optionally `title` and other columns.

    Frames of pandas, Polars, pyarrow or DuckDB are cleaned and checked as `from_files` does it. `notes`
    says what that changed, and `counts` how often.

    Args:
        train: The interactions that models learn from.
        test: The held-out interactions.
        users: One row a user. A column of lists stays one.
        name: What reports call the data.
        items: One row an item.
        graph: Facts about the items, for knowledge-aware models.
        rating_scale: The lowest and the highest rating.
        keep_repeats: Whether users come back to items. A test pair may then also be a training pair, and
            a user's training items stay candidates for their list.
        notes: Remarks for the report.
        counts: Numbers for the report.

    Examples:
        >>> train = pd.DataFrame({"user_id": [1, 2], "item_id": ["a", "b"]})
        >>> test = pd.DataFrame({"user_id": [1, 2], "item_id": ["b", "a"]})
        >>> Dataset(train, test, pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]}))
        Dataset('data': 2 users, 2 items, 2 training and 2 test rows)
    """

    train: pd.DataFrame
    test: pd.DataFrame
    users: pd.DataFrame
    _: KW_ONLY
    name: str = "data"
    items: pd.DataFrame | None = None
    graph: KnowledgeGraph | None = None
    rating_scale: tuple[float, float] | None = None
    keep_repeats: bool = False
    notes: tuple[str, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    #: The notes that audits must show, as warnings or doubts.
    caveats: tuple[Caveat, ...] = ()
    #: Set once the tables are checked, so that `dataclasses.replace` does not do it again.
    checked: bool = False
    #: Items that stay in the catalogue, though the rows that named them were taken out.
    kept_items: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.checked:
            frames = {name: getattr(self, name) for name in ("train", "test", "users")}
            fields = {name: with_text_ids(frame, f"the {name} DataFrame") for name, frame in frames.items()}
            if self.items is not None:
                fields["items"] = with_text_ids(self.items, "the items DataFrame", ["item_id"])
        else:
            assembly = Assembly(self.rating_scale, {}, keep_repeats=self.keep_repeats)
            assembly.notes.add(*self.notes)
            assembly.notes.include(self.caveats)
            assembly.notes.counts |= self.counts
            fields = assembly.of_parts(self.train, self.test, self.users, self.items)
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        privacy.protect(self)

    def every_user_id(self) -> Iterable[object]:
        return chain(*(frame["user_id"].unique() for frame in (self.users, self.train, self.test)))

    def rare_values(self) -> Iterable[object]:
        return rare_values(self.users)

    @classmethod
    def from_files(
        cls,
        *,
        train: TableSource | None = None,
        test: TableSource | None,
        users: TableSource,
        items: TableSource | None = None,
        name: str = "data",
        rating_scale: tuple[float, float] | None = None,
        keep_repeats: bool = False,
        **options: Unpack[FileOptions],
    ) -> Self:
        """A split that you made, as files, folders of part files or DataFrames.

        Args:
            train: The interactions that models learn from, if an audit needs them.
            test: The held-out interactions. `None` will do for an audit that only compares lists.
            users: `user_id` and the users' attributes.
            items: `item_id` and the items' metadata.
            name: What reports call the data.
            rating_scale: The lowest and the highest rating.
            keep_repeats: Keep a test pair that is also a training pair, and let it be recommended.
            **options: `columns`, `names`, `item_separator`, `decimal`, `day_first`, `encoding` and
                `separator` apply to every file, and `missing_values` to the users.

        Examples:
            >>> test = pd.DataFrame({"user_id": [1, 2], "items": [["a", "b"], ["c"]]})
            >>> users = pd.DataFrame({"user_id": [1, 2], "gender": ["F", "M"]})
            >>> Dataset.from_files(test=test, users=users).test["item_id"].tolist()
            ['a', 'b', 'c']
        """
        assembly = Assembly(rating_scale, options, keep_repeats=keep_repeats)
        return cls(name=name, **assembly.of_parts(train, test, users, items))

    @classmethod
    def from_interactions(
        cls,
        interactions: TableSource,
        *,
        users: TableSource,
        items: TableSource | None = None,
        split: str = "random",
        test_share: float = 0.2,
        held_out: int = 1,
        seed: int = 0,
        keep_repeats: bool = False,
        name: str = "data",
        rating_scale: tuple[float, float] | None = None,
        **options: Unpack[FileOptions],
    ) -> Self:
        """One table of interactions, split into a training and a test part.

        Args:
            interactions: `user_id`, `item_id`, and optionally `rating`, `timestamp`, `count` and `liked`.
            users: `user_id` and the users' attributes.
            items: `item_id` and the items' metadata.
            split: "random"; "time", for the latest rows of all; or "last", for each user's last items.
            test_share: How much "random" and "time" hold out.
            held_out: How many items of each user "last" holds out.
            seed: The seed of "random".
            keep_repeats: Keep every training row of a pair, and let users be tested on items they have had.
            name: What reports call the data.
            rating_scale: The lowest and the highest rating.
            **options: Those of `from_files`.

        Examples:
            >>> plays = pd.DataFrame({"user_id": 1, "item_id": list("aba"), "timestamp": [1, 2, 3]})
            >>> users = pd.DataFrame({"user_id": [1], "gender": ["F"]})
            >>> Dataset.from_interactions(plays, users=users, split="last").test["item_id"].tolist()
            ['b']
            >>> again = Dataset.from_interactions(plays, users=users, split="last", keep_repeats=True)
            >>> again.test["item_id"].tolist()
            ['a']
        """
        assembly = Assembly(rating_scale, options, keep_repeats=keep_repeats)
        how = Split(split, test_share, held_out, seed)
        return cls(name=name, **assembly.of_whole(interactions, users, items, how))

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {len(self.users):,} users, {len(self.catalogue):,} items, "
            f"{len(self.train):,} training and {len(self.test):,} test rows)"
        )

    @cached_property
    def catalogue(self) -> "pd.Index[str]":
        """Every item that occurs in `train` or `test`, sorted."""
        items = {*self.train["item_id"].unique(), *self.test["item_id"].unique(), *self.kept_items}
        return cast("pd.Index[str]", pd.Index(sorted(items), dtype=object))

    @property
    def fingerprint(self) -> str:
        """A hash of everything that a model can learn from or be tested on."""
        return self._digest.hex()[:16]

    @property
    def pseudonym_key(self) -> bytes:
        """The part of that hash which is never shown. It takes the users and the interactions to make it."""
        return self._digest[8:]

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(repr(self.rating_scale).encode())
        if self.keep_repeats:
            digest.update(b"repeats")
        for frame in (self.train, self.test, self.users):
            digest.update(_row_hashes(frame))
        if self.graph is not None:
            digest.update(self.graph._hashed)
        return digest.digest()


def require_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError(f"data is a {type(data).__name__}. Pass a Dataset, from Dataset.from_files(...).")
