"""The public data sets, by name. docs/reference/datasets.md gives their layouts, filters and terms.

A loader names each file's layout and encoding, and filters its rows. `load_dataset` splits what is left, and
`graphs` builds a knowledge graph where the release has none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sirea_audit.data.assembly import Assembly
from sirea_audit.data.dataset import Dataset
from sirea_audit.data.notes import Notes
from sirea_audit.data.splits import Split
from sirea_audit.errors import InputError
from sirea_audit.papers.datasets import book_crossing, lastfm, movielens
from sirea_audit.papers.datasets.common import Loaded, find_file, without
from sirea_audit.papers.datasets.graphs import ensure_graph
from sirea_audit.runtime.files import PathLike

TEST_SHARE = 0.2


@dataclass(frozen=True)
class _Release:
    load: Callable[[Path, Notes, int], Loaded]
    files: tuple[str, ...]
    #: The name of the folder in the official archive.
    folder: str
    home: str
    terms: str


_MOVIELENS_TERMS = "for research, with credit to GroupLens, and may not be redistributed without permission"
_LASTFM_TERMS = "for non-commercial use, with credit to Last.fm and Òscar Celma"
_RELEASES = {
    "ml-100k": _Release(
        movielens.load_100k,
        ("u.data", "u.user", "u.item"),
        "ml-100k",
        "https://grouplens.org/datasets/movielens/100k/",
        _MOVIELENS_TERMS,
    ),
    "ml-1m": _Release(
        movielens.load_1m,
        ("ratings.dat", "users.dat", "movies.dat"),
        "ml-1m",
        "https://grouplens.org/datasets/movielens/1m/",
        _MOVIELENS_TERMS,
    ),
    "lastfm-1k": _Release(
        lastfm.load_1k,
        (lastfm.PLAYS_1K, lastfm.PROFILES_1K),
        "lastfm-dataset-1K",
        "http://ocelma.net/MusicRecommendationDataset/lastfm-1K.html",
        _LASTFM_TERMS,
    ),
    "lastfm-360k": _Release(
        lastfm.load_360k,
        (lastfm.PLAYS_360K, lastfm.PROFILES_360K),
        "lastfm-dataset-360K",
        "http://ocelma.net/MusicRecommendationDataset/lastfm-360K.html",
        _LASTFM_TERMS,
    ),
    "book-crossing": _Release(
        book_crossing.load,
        (book_crossing.RATINGS, book_crossing.USERS),
        "BX-CSV-Dump",
        "https://grouplens.org/datasets/book-crossing/",
        "for research, with a reference to Ziegler, McNee, Konstan and Lausen (WWW 2005)",
    ),
}


def load_dataset(name: str = "ml-100k", directory: PathLike | None = None, *, seed: int = 0) -> Dataset:
    """A public data set, split 80/20 at random, with a knowledge graph. Its `notes` say what was filtered.

    Args:
        name: "ml-100k", "ml-1m", "lastfm-1k", "lastfm-360k" or "book-crossing".
        directory: The data set's folder, or a folder that holds one called `name`. Without it, "ml-100k"
            is the copy that RecBole ships.
        seed: Chooses the split, and any sample of users.

    Examples:
        >>> load_dataset("ml-100k").counts["interactions"]
        100000
    """
    if name not in _RELEASES:
        raise InputError(f"unknown data set {name!r}. Use one of {', '.join(_RELEASES)}.")
    notes = Notes()
    if name == "ml-100k" and directory is None:
        loaded = movielens.load_built_in(notes)
    else:
        loaded = _RELEASES[name].load(_locate(name, directory), notes, seed)
    if loaded.interactions.empty:
        raise InputError(f"{directory}: nothing is left of {name}. {' '.join(notes)} Use the full release.")

    idle = ~loaded.users["user_id"].isin(loaded.interactions["user_id"].unique())
    users = without(loaded.users, idle, notes, "idle_users", "Users left out for having no interaction")
    assembly = Assembly(loaded.rating_scale, {}, notes, built_in=True)
    fields = assembly.of_whole(
        loaded.interactions, users, loaded.items, Split(test_share=TEST_SHARE, seed=seed)
    )
    dataset = Dataset(name=name, graph=loaded.graph, **fields)
    graph = ensure_graph(dataset)
    sizes = {"interactions": len(dataset.train) + len(dataset.test), "users": len(dataset.users)}
    return replace(
        dataset,
        graph=graph,
        notes=(*dataset.notes, f"The knowledge graph comes from {graph.origin}."),
        counts={**dataset.counts, **sizes, "items": len(dataset.catalogue)},
    )


def _locate(name: str, directory: PathLike | None) -> Path:
    release = _RELEASES[name]
    if directory is None:
        problem = f"{name} is not built in, and no directory was given"
    else:
        folders = [Path(directory) / name, Path(directory) / release.folder, Path(directory)]
        lacking = [[file for file in release.files if not find_file(folder, file)] for folder in folders]
        if [] in lacking:
            return folders[lacking.index([])]
        nearest = min(lacking, key=len)
        problem = f"{directory}: {name} is not there: found no {' or '.join(nearest)}"
    raise InputError(
        f"{problem}. Get it from {release.home}, unpack it into a folder called {name}, and give that "
        f"folder or its parent. It is {release.terms}."
    )
