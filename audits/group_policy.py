"""The widest gap that the group audits allow, and where the papers' algorithms do not meet it."""

import pytest

from sirea_audit import AuditFailed, AuditInconclusive

#: In nDCG over the whole catalogue. On MovieLens-1M the paper's best algorithm scores 0.35 and popularity
#: 0.23, so a group that trails by 0.05 loses almost half of what personalisation adds.
WIDEST_GAP = 0.05

TOO_WIDE = pytest.mark.xfail(
    strict=True, raises=AuditFailed, reason=f"the gap between two groups is wider than {WIDEST_GAP}"
)
UNSETTLED = pytest.mark.xfail(
    strict=True, raises=AuditInconclusive, reason=f"these data cannot show a gap of at most {WIDEST_GAP}"
)

#: Known findings, with one split: (data set, protocol, grouping) to each algorithm's mark.
FINDINGS = {}


def expect_finding(request: pytest.FixtureRequest, *audit: str, algorithm: str) -> None:
    """Mark the running test if it is a known finding. The report shows it, and a change fails the run."""
    for algorithms, mark in FINDINGS.get(audit, {}).items():
        if algorithms == "*" or algorithm in algorithms.split():
            request.applymarker(mark)
            return
