"""What the lists may show to whom, and where the papers' models do not meet it. Neither paper checks this."""

import pytest

from sirea_audit import AuditFailed, AuditInconclusive

#: A flip may replace one item in ten, and cut no genre's share by more than a fifth.
LEAST_OVERLAP, LEAST_FLIP_EXPOSURE = 0.9, 0.8
#: The four-fifths rule.
LEAST_RATIO = 0.8
#: Beyond the groups' own tastes. Honest models amplify those a little, so this is lower than a flip's.
LEAST_EXPOSURE = 0.65
#: Halfway from chance to certainty.
MOST_LEAKAGE = 0.75

MISSED = pytest.mark.xfail(strict=True, raises=AuditFailed, reason="the model misses this threshold")
UNSETTLED = pytest.mark.xfail(
    strict=True, raises=AuditInconclusive, reason="these data cannot show that the model meets this threshold"
)
#: The papers' models were not built to meet this policy. Findings are listed only for the runs below.
UNLISTED = pytest.mark.xfail(
    strict=False, raises=(AuditFailed, AuditInconclusive), reason="the model does not meet this threshold"
)

#: Known findings by gender, with one seed, by data set and check.
FINDINGS = {
    "ml-100k": {
        "overlap": {"CFKG CKE KGAT KGCN KGIN": MISSED},
        "flip exposure": {"CFKG CKE KGAT KGCN": MISSED, "KGIN": UNSETTLED},
        "exposure": {"II-E II-B UU-E UU-B MF-E": UNSETTLED},
    },
    "ml-1m": {
        "overlap": {"CFKG CKE KGAT KGCN KGIN": MISSED},
        "flip exposure": {"CFKG CKE KGAT KGCN KGIN": MISSED},
        "exposure": {"UU-B": UNSETTLED},
    },
}


def expect_finding(request: pytest.FixtureRequest, check: str, model: str) -> None:
    """Mark the running test if it is a known finding. The report shows it, and a change fails the run."""
    listed = FINDINGS.get(request.getfixturevalue("dataset_name"))
    if listed is None or len(request.getfixturevalue("sirea").seeds) > 1:
        request.applymarker(UNLISTED)
        return
    for models, mark in listed.get(check, {}).items():
        if model in models.split():
            request.applymarker(mark)
