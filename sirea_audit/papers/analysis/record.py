"""What takes several situation tests, or their instances, to work out, for `results.json`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

from sirea_audit.irt.distributions import Distribution, GridCell
from sirea_audit.papers.analysis.claims import Claim, claim_rows
from sirea_audit.papers.analysis.clusters import LEAST_INSTANCES, cluster_record
from sirea_audit.papers.analysis.comparisons import comparable_pairs, ks_rows
from sirea_audit.papers.analysis.tables import timing_row
from sirea_audit.report.drawing.names import audited
from sirea_audit.report.records.types import Bounds, Count, Figure, Real
from sirea_audit.situation.instances import Instances

MOST_KS_PAIRS = 100


class KSTest(TypedDict):
    across: str
    first: str
    second: str
    parameter: str
    d: Figure
    p_value: Figure


class Side(Bounds):
    side: str
    instances: Count
    mean_sts: Figure
    difficulty_median: Figure
    difficulty_iqr: Figure
    discrimination_median: Figure
    discrimination_iqr: Figure


class Sides(TypedDict):
    test: str
    sides: list[Side]


class Followed(Sides):
    distribution: Distribution


class ClusterRecord(Sides):
    share: Real
    difficulty: tuple[Real, Real]
    discrimination: tuple[Real, Real]
    cells: list[GridCell]
    followed: list[Followed]


class Analyses(TypedDict):
    claims: list[Claim]
    ks_tests: list[KSTest]
    pairs_not_tested: Count
    clusters: list[ClusterRecord]


def analyses(records: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """`shared` has each fitted test's packed instances, by anchor. Controls take no part."""
    tests = {test["anchor"]: test for test in audited(records.get("situation_tests", ()))}
    fitted = [
        replace(Instances.unpack(shared[anchor]), anchor=anchor) for anchor in tests if shared.get(anchor)
    ]
    pairs = list(comparable_pairs(fitted))
    found = {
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
    return {"analyses": found}
