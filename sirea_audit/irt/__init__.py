"""Beta-IRT: abilities of models and difficulties of instances, from a matrix of scores in [0, 1]."""

from sirea_audit.irt.calibration import Calibration
from sirea_audit.irt.fit import fit_irt
from sirea_audit.irt.recovery import Recovery, recover
from sirea_audit.irt.result import IRTFit
from sirea_audit.irt.simulation import Simulation, simulate

__all__ = ["Calibration", "IRTFit", "Recovery", "Simulation", "fit_irt", "recover", "simulate"]
