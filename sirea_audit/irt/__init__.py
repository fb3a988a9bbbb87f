"""Beta-IRT: abilities of models and difficulties of instances, from a matrix of scores in [0, 1].

A fit is a series of passes over blocks of instances, each of which sends back a few sums. `estimation` has
their order. `blocks` and `shards` decide where the blocks wait and who works on them; `icc*` and `beta*` are
the two likelihoods; `last_pass` writes the instances' parameters and adds up what `intervals` needs.
`calibration` scores further models on frozen curves, without torch.
"""

from sirea_audit.irt.calibration import Calibration
from sirea_audit.irt.fit import fit_irt
from sirea_audit.irt.recovery import Recovery, recover
from sirea_audit.irt.result import IRTFit
from sirea_audit.irt.simulation import Simulation, simulate

__all__ = ["Calibration", "IRTFit", "Recovery", "Simulation", "fit_irt", "recover", "simulate"]
