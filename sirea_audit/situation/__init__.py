"""Situation tests: does a prediction change when only a sensitive attribute does?"""

from sirea_audit.outcomes.flip.flips import Flip, with_placebo
from sirea_audit.outcomes.flip.tasks import Binary, Rating, TopN
from sirea_audit.situation.predictions import score_predictions
from sirea_audit.situation.result import SituationResult
from sirea_audit.situation.run import situation_test

__all__ = [
    "Binary",
    "Flip",
    "Rating",
    "SituationResult",
    "TopN",
    "score_predictions",
    "situation_test",
    "with_placebo",
]
