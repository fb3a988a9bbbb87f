"""LensKit's scorers, set up as the paper describes them."""

import logging
from typing import Any

import numpy as np
from lenskit.basic import BiasModel, BiasScorer, PopScorer
from lenskit.data import Dataset
from lenskit.funksvd import FunkSVDScorer
from lenskit.knn import ItemKNNScorer, UserKNNScorer
from lenskit.training import TrainingOptions

ITEM_NEIGHBOURS = 20
USER_NEIGHBOURS = 30
FEATURES = 40
EPOCHS = 150


class _ItemsOnCounts(ItemKNNScorer):
    """Cosines of the values as they are: LensKit's implicit mode ignores them, and its explicit centres."""

    def _center_ratings(self, log: Any, timer: Any, rmat: Any) -> Any:
        return rmat.tocsc(), np.zeros(rmat.shape[1], dtype=np.float32)


class _UsersOnCounts(UserKNNScorer):
    def _center_ratings(self, rmat: Any) -> Any:
        return rmat, None


class _FactorsAlone(FunkSVDScorer):
    """No bias terms. Where every value is 1 they would explain it all, and leave the factors nothing."""

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        # LensKit still fits the biases, and warns that they mean nothing.
        logger = logging.getLogger(BiasModel.__module__)
        silence = logging.Filter("nothing")
        logger.addFilter(silence)
        try:
            super().train(data, options or TrainingOptions())
        finally:
            logger.removeFilter(silence)

    @property
    def bias(self) -> BiasModel:
        return BiasModel(damping=0.0, global_bias=0.0)

    @bias.setter
    def bias(self, learned: BiasModel) -> None:
        pass


def trained_scorer(name: str, data: Dataset, seed: int) -> Any:
    """`data` holds the variant's values as its ratings."""
    family, _, variant = name.partition("-")
    feedback = "implicit" if variant == "B" else "explicit"
    scorer: Any
    if family == "Pop":
        scorer = PopScorer(score="count")
    elif family == "Mean":
        scorer = BiasScorer(entities={"item"})
    elif family == "MF":
        scorer = (FunkSVDScorer if variant == "E" else _FactorsAlone)(features=FEATURES, epochs=EPOCHS)
    elif family == "II":
        items = _ItemsOnCounts if variant in ("C", "CS") else ItemKNNScorer
        scorer = items(max_nbrs=ITEM_NEIGHBOURS, feedback=feedback)
    else:
        users = _UsersOnCounts if variant == "C" else UserKNNScorer
        scorer = users(max_nbrs=USER_NEIGHBOURS, feedback=feedback)
    scorer.train(data, TrainingOptions(rng=seed))
    if name in ("II-CS", "UU-C"):
        # Trained on the values, and from here on scored by summing similarities.
        scorer.config.feedback = "implicit"
    return scorer
