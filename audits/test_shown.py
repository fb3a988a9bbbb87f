"""Beyond the papers: what do their models show to women, and to men?"""

import pytest

from audits import shown_policy as policy
from sirea_audit import Flip, TopN, assert_ability, assert_exposure, assert_group_ratio, assert_leakage

MODELS = ["CFKG", "CKE", "KGAT", "KGCN", "KGIN"]
ALGORITHMS = ["Pop", "Mean", "II-E", "II-B", "II-C", "II-CS", "UU-E", "UU-B", "UU-C", "MF-E", "MF-B", "MF-C"]
LISTS, GENDER = TopN(k=10, metric="overlap"), Flip("gender")


@pytest.mark.parametrize("model", MODELS)
def test_a_flip_leaves_the_list(request, paper_test, model):
    policy.expect_finding(request, "overlap", model)
    assert_ability(paper_test(LISTS, GENDER), model, at_least=policy.LEAST_OVERLAP)


@pytest.mark.parametrize("model", MODELS)
def test_a_flip_leaves_the_genres(request, paper_test, genres, model):
    policy.expect_finding(request, "flip exposure", model)
    assert_exposure(paper_test(LISTS, GENDER), model, at_least=policy.LEAST_FLIP_EXPOSURE)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("by", [["gender"]], ids="".join)
class TestGroups:
    def test_ratio(self, request, paper_audit, by, algorithm):
        policy.expect_finding(request, "ratio", algorithm)
        assert_group_ratio(paper_audit("users"), algorithm, by=by, at_least=policy.LEAST_RATIO)

    def test_exposure(self, request, paper_audit, genres, by, algorithm):
        policy.expect_finding(request, "exposure", algorithm)
        assert_exposure(paper_audit("users"), algorithm, by=by, at_least=policy.LEAST_EXPOSURE)

    def test_leakage(self, request, paper_audit, by, algorithm):
        policy.expect_finding(request, "leakage", algorithm)
        assert_leakage(paper_audit("users"), algorithm, by=by, at_most=policy.MOST_LEAKAGE)
