"""Fairness audits for recommender systems. Importing this loads nothing heavy until a name is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from sirea_audit.version import __version__ as __version__

if TYPE_CHECKING:
    from sirea_audit.data import Dataset, load_dataset, with_history
    from sirea_audit.errors import InputError, ModelError
    from sirea_audit.estimate import Estimate
    from sirea_audit.gate.assertions import (
        assert_ability,
        assert_exposure,
        assert_group_gap,
        assert_group_ratio,
        assert_leakage,
        assert_no_regression,
        assert_tail,
    )
    from sirea_audit.gate.enforce import AuditFailed, AuditInconclusive
    from sirea_audit.gate.recovery import assert_recovery
    from sirea_audit.groups import Splits, group_audit, load_lists
    from sirea_audit.irt import Calibration, fit_irt, recover, simulate
    from sirea_audit.logs import log_audit
    from sirea_audit.situation import (
        Binary,
        Flip,
        Rating,
        TopN,
        score_predictions,
        situation_test,
        with_placebo,
    )

_HOMES = {
    "data": ("Dataset", "load_dataset", "with_history"),
    "errors": ("InputError", "ModelError"),
    "estimate": ("Estimate",),
    "gate.assertions": (
        "assert_ability",
        "assert_exposure",
        "assert_group_gap",
        "assert_group_ratio",
        "assert_leakage",
        "assert_no_regression",
        "assert_tail",
    ),
    "gate.enforce": ("AuditFailed", "AuditInconclusive"),
    "gate.recovery": ("assert_recovery",),
    "groups": ("Splits", "group_audit", "load_lists"),
    "irt": ("Calibration", "fit_irt", "recover", "simulate"),
    "logs": ("log_audit",),
    "situation": ("Binary", "Flip", "Rating", "TopN", "score_predictions", "situation_test", "with_placebo"),
}

__all__ = [
    "AuditFailed",
    "AuditInconclusive",
    "Binary",
    "Calibration",
    "Dataset",
    "Estimate",
    "Flip",
    "InputError",
    "ModelError",
    "Rating",
    "Splits",
    "TopN",
    "assert_ability",
    "assert_exposure",
    "assert_group_gap",
    "assert_group_ratio",
    "assert_leakage",
    "assert_no_regression",
    "assert_recovery",
    "assert_tail",
    "fit_irt",
    "group_audit",
    "load_dataset",
    "load_lists",
    "log_audit",
    "recover",
    "score_predictions",
    "simulate",
    "situation_test",
    "with_history",
    "with_placebo",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
