"""The analyses of the SIReA paper, from the results of situation tests."""

from sirea_audit.analysis.claims import paper_claims
from sirea_audit.analysis.clusters import Cluster, find_cluster, follow_cluster
from sirea_audit.analysis.comparisons import ks_tests
from sirea_audit.analysis.distributions import density, density_difference, example_curves
from sirea_audit.analysis.tables import accuracy_table, timings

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
