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
#: The papers' models were not built to meet this policy, and their findings are listed for one run only.
UNLISTED = pytest.mark.xfail(
    strict=False, raises=(AuditFailed, AuditInconclusive), reason="the model does not meet this threshold"
)

#: Known findings by gender, on MovieLens-100K with one seed.
FINDINGS = {
    "overlap": {"CFKG CKE KGAT KGCN KGIN": MISSED},
    "flip exposure": {"CFKG CKE KGAT KGCN": MISSED, "KGIN": UNSETTLED},
    "exposure": {"II-B UU-E MF-E": UNSETTLED},
}


def expect_finding(request: pytest.FixtureRequest, check: str, model: str) -> None:
    """Mark the running test if it is a known finding. The report shows it, and a change fails the run."""
    if (
        request.getfixturevalue("dataset_name") != "ml-100k"
        or len(request.getfixturevalue("sirea").seeds) > 1
    ):
        request.applymarker(UNLISTED)
        return
    for models, mark in FINDINGS.get(check, {}).items():
        if model in models.split():
            request.applymarker(mark)
