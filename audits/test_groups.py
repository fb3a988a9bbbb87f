"""All the Cool Kids: does a model serve some demographic groups worse than others?"""

import pytest

from audits.group_policy import WIDEST_GAP, expect_finding
from sirea_audit import assert_group_gap

ALGORITHMS = ["Pop", "Mean", "II-E", "II-B", "II-C", "II-CS", "UU-E", "UU-B", "UU-C", "MF-E", "MF-B", "MF-C"]
AUDITS = [
    ("users", ["gender"]),
    ("users", ["age_band"]),
    ("users", ["gender", "age_band"]),
    ("balanced", ["gender"]),
    ("u1r", ["gender"]),
    ("u1r", ["age_band"]),
]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("protocol", "by"), AUDITS, ids=["-".join([p, *by]) for p, by in AUDITS])
def test_gap(request, paper_audit, dataset_name, protocol, by, algorithm):
    expect_finding(request, dataset_name, protocol, " × ".join(by), algorithm=algorithm)
    assert_group_gap(paper_audit(protocol), algorithm, by=by, at_most=WIDEST_GAP)


@pytest.mark.parametrize("view", ["retention", "profile_control", "popularity"])
def test_view_covers_every_group(paper_audit, view):
    """These have no threshold. One that the data cannot support is skipped, with the reason."""
    result = paper_audit("users")
    if reason := result.unavailable.get(view):
        pytest.skip(f"no {view.replace('_', ' ')}: {reason}")
    model = () if view == "retention" else result.models[:1]
    table, groups = getattr(result, view)(*model, by="age_band"), result.distribution(by="age_band")
    assert set(table.index) >= set(groups.index)
    assert table.notna().all(axis=1).sum() >= 2
