"""A whole kind of audit in one file: how much longer one group waits for its recommendations."""

from dataclasses import dataclass

from sirea_audit import Estimate
from sirea_audit.core.kinds import KINDS, Kind
from sirea_audit.doubts import Doubt
from sirea_audit.measures.audit import Audit, Description
from sirea_audit.measures.spec import Measure, Measurement
from sirea_audit.rules.enforce import enforce
from sirea_audit.rules.threshold import check_threshold

WAIT = Measure("wait", "extra wait", "low", low=None, high=None, unit="ms", fails="keeps a group waiting")


@dataclass
class Waits:
    milliseconds: dict[str, float]


class WaitAudit(Audit[Waits]):
    def describe(self):
        models = tuple(self.result.milliseconds)
        return Description(anchor="waits", title="Waits", dataset="traffic", models=models, measures=(WAIT,))

    def find_measurements(self):
        for model, wait in self.result.milliseconds.items():
            yield Measurement(model, WAIT.key, Estimate(wait, wait - 3, wait + 3), users=500)

    def find_doubts(self):
        for model, wait in self.result.milliseconds.items():
            if wait < 0:
                yield Doubt("clock", f"The clocks of {model} disagree.", "Set them.", model=model)


KINDS["waits"] = Kind("Waits", Waits, WaitAudit)


def assert_wait(result, model, *, at_most):
    enforce(check_threshold(result, model, WAIT, at_most))
