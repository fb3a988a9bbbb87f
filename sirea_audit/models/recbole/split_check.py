"""Whether the rebuilt split is the one that was trained on. On another, test rows have been learned."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from sirea_audit.errors import InputError
from sirea_audit.models.recbole.isolation import seeded
from sirea_audit.models.recbole.rebuilt import Rebuilt, old_libraries
from sirea_audit.models.recbole.served import predict, predict_all

#: RecBole rounds its validation score to four places, and a GPU sums in another order.
SCORE_TOLERANCE = 5e-4
#: Standard errors by which the training rows must fit better: chance does that once in 30,000 times.
FIT_THRESHOLD = 4
FIT_ROWS = 100_000

REMEDY = (
    "Check that the data files are unchanged, and that training called init_seed just before create_dataset."
)


def confirm_split(rebuilt: Rebuilt, network: Any) -> tuple[bool, str]:
    """Whether it is confirmed, and a sentence on the evidence."""
    config = rebuilt.config
    recorded = rebuilt.stored["best_valid_score"]
    name = str(config["valid_metric"]).lower()
    modes = config["eval_args"]["mode"]
    mode = modes["valid"] if isinstance(modes, dict) else modes
    start = f"{rebuilt.path.name}: the split was rebuilt"
    if mode in ("labeled", "full") and len(rebuilt.valid) and np.isfinite(recorded):
        with seeded(config["seed"]), old_libraries():
            score = _validation_score(rebuilt, network, name, labelled=mode == "labeled")
        if abs(score - recorded) <= SCORE_TOLERANCE:
            return True, f"{start} from the seed, and repeats the recorded validation {name}."
        differs = (
            f"the rebuilt split gives a validation {name} of {score:.4f}, and the checkpoint recorded "
            f"{recorded:.4f}, so this is not the split that it was trained on."
        )
        if mode == "labeled":
            raise InputError(f"{rebuilt.path}: {differs} {REMEDY}")
        return False, f"{rebuilt.path.name}: {differs}"
    if config["benchmark_filename"] is not None or config["eval_args"]["order"] == "TO":
        return True, f"{start} from the files alone: it is not random."
    if _fit_advantage(rebuilt) > FIT_THRESHOLD:
        return True, f"{start} from the seed, and the model fits its training rows better than its test rows."
    return False, (
        f"{start} from the seed, and nothing confirms it: the validation score cannot be repeated, and the "
        "model fits the rebuilt test rows about as well as the training rows, so it may have learned them."
    )


def _validation_score(rebuilt: Rebuilt, network: Any, name: str, *, labelled: bool) -> float:
    from recbole.evaluator import Collector, Evaluator

    config = rebuilt.config
    config["metrics"] = [name.partition("@")[0]]
    collector = Collector(config)
    if labelled:
        rows = rebuilt.source.join(rebuilt.valid.inter_feat[:])
        collector.eval_collect(predict(network, rows), rows[config["LABEL_FIELD"]])
    else:
        for batch in _ranked(rebuilt, network):
            collector.eval_batch_collect(*batch)
    return float(Evaluator(config).evaluate(collector.get_data_struct())[name])


def _ranked(rebuilt: Rebuilt, network: Any) -> Iterator[tuple[Any, ...]]:
    from recbole.data.dataloader import FullSortEvalDataLoader
    from recbole.data.utils import create_samplers

    config = rebuilt.config
    items = rebuilt.source.get_item_feature()
    config["eval_batch_size"] = 1_024 if rebuilt.kind == "SEQUENTIAL" else 2_000_000
    _, sampler, _ = create_samplers(config, rebuilt.source, [rebuilt.train, rebuilt.valid, rebuilt.test])
    for queries, seen, user, item in FullSortEvalDataLoader(config, rebuilt.valid, sampler):
        scores = predict_all(network, queries, items)
        scores[:, 0] = -torch.inf
        if seen is not None:
            scores[seen] = -torch.inf
        yield scores, queries, user, item


def _fit_advantage(rebuilt: Rebuilt) -> float:
    """How much better the model fits each user's training rows than their test rows, in standard errors.

    If the split is another shuffle than the run's, both parts hold the same share of rows that the model
    has learned, and the expected advantage is 0.
    """
    source = rebuilt.source
    label = rebuilt.config["LABEL_FIELD"]
    # Built on all rows, a graph model has no edge that tells the two parts apart.
    network = rebuilt.network(source)
    step = max(1, len(source) // FIT_ROWS)
    labels = source.inter_feat.interaction.get(label)
    parts = []
    for part in (rebuilt.train, rebuilt.test):
        rows = source.join(part.inter_feat[np.flatnonzero(part.inter_feat[source.uid_field] % step == 0)])
        fit = predict(network, rows)
        if labels is not None and network.input_type.name == "POINTWISE" and labels.min() < labels.max():
            fit = -((fit - rows[label]) ** 2)
        parts.append(
            pd.DataFrame({"user": rows[source.uid_field], "item": rows[source.iid_field], "fit": fit})
        )
    # Most of a score is the item's popularity, which is noise here.
    usual = pd.concat(parts).groupby("item")["fit"].mean()
    train, test = ((part["fit"] - part["item"].map(usual)).groupby(part["user"]).mean() for part in parts)
    gain = (train - test).dropna().to_numpy()
    return float(gain.mean() / gain.std() * np.sqrt(len(gain))) if len(gain) >= 30 and gain.std() else 0.0
