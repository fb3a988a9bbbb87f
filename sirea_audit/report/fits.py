"""A Beta-IRT fit as plain data for `results.json`."""

from typing import Any

from sirea_audit.irt import IRTFit
from sirea_audit.runtime.files import plain


def fit_record(fit: IRTFit) -> dict[str, Any]:
    models = {
        name: {
            "ability": ability.estimate,
            "ability_interval": ability.to_dict(),
            "calibrated_ability": fit.calibrated_ability[name].to_dict(),
            "mean_sts": fit.mean_sts[name].estimate,
        }
        for name, ability in fit.ability_interval.items()
    }
    irt = {key: getattr(fit, key) for key in ("likelihood", "converged", "diagnostics", "warnings")}
    return dict(plain({"instances": len(fit.difficulty), "models": models, "irt": irt}))
