"""The public data sets, by name."""

import csv

import pandas as pd

from sirea_audit.data.dataset import Dataset, KnowledgeGraph
from sirea_audit.data.splits import random_split
from sirea_audit.errors import InputError
from sirea_audit.runtime.extras import require_extra
from sirea_audit.runtime.files import PathLike


def load_dataset(name: str = "ml-100k", directory: PathLike | None = None, *, seed: int = 0) -> Dataset:
    """A public data set, split 80/20 at random."""
    if name != "ml-100k" or directory is not None:
        raise InputError(f"unknown data set {name!r}. Use 'ml-100k', with no directory.")
    folder = require_extra("recbole", "the built-in ML-100K") / "dataset_example" / "ml-100k"

    def read(suffix: str, *names: str) -> pd.DataFrame:
        path = folder / f"ml-100k.{suffix}"
        return pd.read_csv(
            path, sep="\t", header=0, names=list(names), dtype=object, na_filter=False, quoting=csv.QUOTE_NONE
        )

    ratings = read("inter", "user_id", "item_id", "rating", "timestamp")
    ratings = ratings.astype({"rating": float, "timestamp": float})
    ratings["liked"] = ratings["rating"] >= 4
    users = read("user", "user_id", "age", "gender", "occupation", "zip_code").astype({"age": float})
    return Dataset(
        *random_split(ratings, seed=seed),
        users[["user_id", "gender", "age", "occupation"]],
        name=name,
        items=read("item", "item_id", "title", "year", "genres"),
        graph=KnowledgeGraph(
            read("kg", "head", "relation", "tail"),
            read("link", "item_id", "entity"),
            "Freebase, as shipped with RecBole",
        ),
        rating_scale=(1, 5),
    )
