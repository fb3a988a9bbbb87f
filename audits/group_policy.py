"""The widest gap that the group audits allow, and where the papers' algorithms do not meet it."""

import pytest

from audits.policy import CANNOT_SETTLE, SPARSE_DATASETS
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
TOO_SMALL = pytest.mark.xfail(
    strict=True, raises=AuditInconclusive, reason="a group has too few users to judge"
)

#: Known findings on the default split, by data set, protocol and grouping. "*" is every other algorithm.
FINDINGS = {
    ("ml-100k", "users", "age_band"): {"*": UNSETTLED},
    ("ml-100k", "u1r", "age_band"): {"*": UNSETTLED},
    ("ml-100k", "users", "gender × age_band"): {"*": TOO_SMALL},
    ("ml-1m", "users", "age_band"): {"Pop": UNSETTLED},
    ("ml-1m", "users", "gender × age_band"): {"Pop II-E II-B UU-B MF-E": UNSETTLED},
    ("ml-1m", "u1r", "age_band"): {"*": UNSETTLED},
}


def expect_finding(request: pytest.FixtureRequest, *audit: str, algorithm: str) -> None:
    """Mark the running test if it is a known finding. The report shows it, and a change fails the run."""
    if audit[0] in SPARSE_DATASETS:
        request.applymarker(CANNOT_SETTLE)
    for algorithms, mark in FINDINGS.get(audit, {}).items():
        if algorithms == "*" or algorithm in algorithms.split():
            # Repeated splits give other intervals, which may settle what one split leaves open.
            one_split = len(request.getfixturevalue("sirea").seeds) == 1
            request.applymarker(mark if one_split else mark.with_args(strict=False))
            return
