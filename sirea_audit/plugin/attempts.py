"""One test across its attempts, where a plugin such as pytest-rerunfailures runs it again."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sirea_audit.rules.check import Check
    from sirea_audit.verdicts import Verdict


class Attempts:
    """A check that blocked the run once goes on blocking it: a pass at the third try is chance.

    A check has the same id in every attempt. An error, as from a server that timed out, says nothing of the
    model, so a pass after one only carries a doubt.
    """

    def __init__(self) -> None:
        self.number = 0
        self._earlier: dict[str, Verdict] = {}
        self._current: dict[str, Verdict] = {}

    def begin(self) -> None:
        self.number += 1
        self._earlier = self._current | self._earlier

    def note(self, checks: Iterable["Check"]) -> None:
        self._current |= {check.id: check.verdict for check in checks if check.blocks}

    def reviewed(self, check: "Check", *, strict: bool) -> "Check":
        """The check, in the light of the earlier attempts."""
        from sirea_audit.doubts import Doubt

        earlier = self._earlier.get(check.id)
        if earlier is None and "error" in self._earlier.values():
            earlier = "error"
        if earlier is None or check.blocks:
            return check
        doubt = Doubt(
            "verdict_changed",
            f"The verdict was {earlier} before the test was run again, so chance may have decided it.",
            "Seed the model and the split, and do not rerun audits.",
            blocks=strict or earlier != "error",
            model=check.model,
        )
        check = replace(check.with_row("doubt", doubt.text), doubts=(*check.doubts, doubt))
        if not doubt.blocks:
            return check
        verdict = "inconclusive" if check.verdict == "pass" else check.verdict
        return replace(check, verdict=verdict, role="gate", reason=None, waived=False)
