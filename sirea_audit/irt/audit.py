"""A fit of a bare matrix, and a recovery, as the report sees them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sirea_audit.doubts import Doubt, void
from sirea_audit.irt.recovery import Recovery
from sirea_audit.irt.result import IRTFit
from sirea_audit.measures.audit import Audit, Count, Description
from sirea_audit.measures.spec import ABILITY, Measurement
from sirea_audit.report.records.irt import fit_record, recovery_record


def fit_doubts(fit: IRTFit) -> Iterator[Doubt]:
    if not fit.converged:
        remedy = "Test the model with more instances, or without the other models."
        yield void("not_converged", "The Beta-IRT fit did not converge.", remedy)


class FitAudit(Audit[IRTFit]):
    def describe(self) -> Description:
        fit = self.result
        title = f"Beta-IRT fit ({fit.likelihood}) of {len(fit.difficulty):,} instances"
        counts = {"missing responses": "missing_cells", "instances with no response": "empty_instances"}
        return Description(
            anchor="fit",
            title=title,
            models=tuple(fit.ability_interval),
            measures=(replace(ABILITY, heading="Abilities"),),
            counts=tuple(Count(what, fit.diagnostics[key]) for what, key in counts.items()),
            warnings=fit.warnings,
        )

    def find_measurements(self) -> Iterator[Measurement]:
        fit = self.result
        users = fit.diagnostics["users"] or len(fit.difficulty)
        for name, ability in fit.ability_interval.items():
            beside = {"Ability (95%)": ability, "Mean STS": fit.mean_sts[name].estimate}
            yield Measurement(name, ABILITY.key, fit.calibrated_ability[name], users, beside=beside)  # type: ignore[arg-type]

    def find_doubts(self) -> Iterator[Doubt]:
        return fit_doubts(self.result)

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"fits": [fit_record(self.result)]}


class RecoveryAudit(Audit[Recovery]):
    def describe(self) -> Description:
        warnings = () if self.result.converged else ("A fit did not converge.",)
        return Description(anchor="recovery", title=self.result._heading(), warnings=warnings)

    def find_measurements(self) -> Sequence[Measurement]:
        return ()

    def records(self, *, show_ids: bool) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"recoveries": [recovery_record(self.result)]}
