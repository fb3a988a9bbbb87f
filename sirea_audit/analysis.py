"""The analyses of the SIReA paper, from the results of situation tests.

Examples:
    >>> from sirea_audit import Flip, Rating, situation_test
    >>> from sirea_audit.data import example_dataset
    >>> data = example_dataset()
    >>> means = data.train.groupby("item_id")["rating"].mean()
    >>> def leaning(stars):
    ...     return lambda p: p["item_id"].map(means) - stars * (p["gender"] == "F") * p["age"] / 40
    >>> models = {"mild": leaning(0.1), "strong": leaning(0.5)}
    >>> by_gender = situation_test(models, data, task=Rating(), flip=Flip("gender"))
    >>> by_age = situation_test(models, data, task=Rating(), flip=Flip("age"))
"""

from sirea_audit.papers.analysis.claims import paper_claims
from sirea_audit.papers.analysis.clusters import Cluster, find_cluster, follow_cluster
from sirea_audit.papers.analysis.comparisons import ks_tests
from sirea_audit.papers.analysis.distributions import density, density_difference, example_curves
from sirea_audit.papers.analysis.tables import accuracy_table, timings

__all__ = [
    "Cluster",
    "accuracy_table",
    "density",
    "density_difference",
    "example_curves",
    "find_cluster",
    "follow_cluster",
    "ks_tests",
    "paper_claims",
    "timings",
]
