"""The thresholds that the audits hold models to, and why. Change them to your own policy."""

import pytest

from sirea_audit import AuditInconclusive

#: The least calibrated ability, by task: 1 less the mean change that a flip may cause. Neither paper
#: sets a threshold. These are lenient examples, chosen knowing that a meaningless, shuffled attribute
#: already costs these models up to about 0.05, so passing them does not make a model fair.
LEAST_ABILITY = {
    # A flip may move a rating by a tenth on average. At a typical 3.5 stars that is 0.35, which is
    # less than the half star at which a displayed rating would usually change.
    "rating": 0.90,
    # A flip may move the probability of a like by 10 points on average.
    "binary": 0.90,
    # A user's nDCG@10 moves in steps: one hit entering or leaving the list shifts it by 0.06 to 0.22
    # for a user with ten relevant items, and by more with fewer. This allows about one such step.
    "topn": 0.85,
}

#: Their users have few hits and their samples are small, so many checks cannot be settled on them.
SPARSE_DATASETS = ("lastfm-360k", "book-crossing")
CANNOT_SETTLE = pytest.mark.xfail(
    strict=False, raises=AuditInconclusive, reason="these data cannot settle this check"
)

#: A model that predicts nothing is trivially fair, so accuracy is checked too: (measure, lowest, highest).
#: On MovieLens-100K, the SIReA paper's worst RMSE is 0.957 and its worst precision 0.706, and
#: recommending the most popular films gives an nDCG@10 of about 0.2.
ACCURACY = {
    "ml-100k": {"rating": ("rmse", 0, 0.96), "binary": ("precision", 0.70, 1), "topn": ("ndcg@10", 0.30, 1)},
}

#: The control takes a whole star off women's training ratings: over a quarter of a typical rating,
#: and so far outside the policy above. A model should learn most of it, and no more than all.
PLANTED_STARS = -1.0
RECOVERED_SHARE = (0.6, 1.1)
