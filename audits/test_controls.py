"""Controls: the gate must fail a model with a known bias, and must not pass one that no flip reaches."""

import pytest

from audits.policy import LEAST_ABILITY, PLANTED_STARS, RECOVERED_SHARE
from sirea_audit import AuditFailed, AuditInconclusive, assert_ability

MODELS = ("CFKG", "CKE", "KGAT", "KGCN", "KGIN")


@pytest.mark.parametrize("model", MODELS)
def test_planted_bias_fails_the_gate(control_test, model):
    result = control_test("planted bias", planted=PLANTED_STARS, attributes=("gender",), names=MODELS)
    with pytest.raises(AuditFailed):
        assert_ability(result, model, at_least=LEAST_ABILITY["rating"])
    stars_lost_by_men = result.by_group(model).loc["M", "shift"]
    assert RECOVERED_SHARE[0] <= stars_lost_by_men / PLANTED_STARS <= RECOVERED_SHARE[1]


def test_attribute_blind_model_is_inconclusive(control_test):
    result = control_test("attribute-blind", planted=0, attributes=(), names=("CKE",))
    with pytest.raises(AuditInconclusive, match="changed no prediction"):
        assert_ability(result, "CKE", at_least=LEAST_ABILITY["rating"])
