"""What takes several situation tests, or their instances, to work out, for `results.json`."""

from collections.abc import Mapping, Sequence
from typing import Any

from sirea_audit.papers.analysis.claims import claim_rows
from sirea_audit.papers.analysis.clusters import LEAST_INSTANCES, cluster_record
from sirea_audit.papers.analysis.comparisons import comparable_pairs, ks_rows
from sirea_audit.report.drawing.names import audited
from sirea_audit.report.records.analyses import timing_row
from sirea_audit.situation.instances import Instances

MOST_KS_PAIRS = 100


def analyses(records: Sequence[Any], instances: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From the tests' records, and the packed instances of those that were fitted. Controls take no part."""
    tests = {test["anchor"]: test for test in audited(records)}
    fitted = [Instances.unpack(packed) for packed in instances if packed["anchor"] in tests]
    pairs = list(comparable_pairs(fitted))
    return {
        "claims": claim_rows(list(tests.values())),
        "timings": [timing_row(test) | {"test": anchor} for anchor, test in tests.items()],
        "ks_tests": list(ks_rows(pairs[:MOST_KS_PAIRS])),
        "pairs_not_tested": len(pairs[MOST_KS_PAIRS:]),
        "clusters": [
            cluster_record(test, fitted)
            for test in fitted
            if tests[test.anchor]["task"] == "topn" and len(test.rows) >= LEAST_INSTANCES
        ],
    }
