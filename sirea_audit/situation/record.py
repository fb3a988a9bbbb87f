"""A situation test as plain data for `results.json`. Its size does not depend on the number of instances."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sirea_audit.runtime.files import to_jsonable
from sirea_audit.situation.result import SituationResult

LISTED_INSTANCES = 5
MOST_COMPARED_MODELS = 12
TAIL_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


def situation_record(result: SituationResult, *, show_ids: bool = False) -> dict[str, Any]:
    evidence, fit = result._evidence, result.fit
    compared = combinations(result.models, 2) if len(result.models) <= MOST_COMPARED_MODELS else ()
    record = {
        "dataset": result.dataset,
        "task": result.task,
        "attribute": result.attribute,
        "anchor": result.anchor,
        "instances": len(evidence.instances),
        "users": len(evidence.user_ids),
        "settings": evidence.settings,
        "counts": evidence.counts,
        "notes": evidence.notes,
        "warnings": result.warnings,
        "fingerprint": evidence.fingerprint,
        "models": {name: _model(result, name, show_ids) for name in result.models},
        "not_repeatable": evidence.not_repeatable,
        "comparisons": [
            {
                "first": first,
                "second": second,
                "difference": result.compare(first, second).to_dict(),
                "across_seeds": bool(result.models[first].seeds and result.models[second].seeds),
            }
            for first, second in compared
        ],
        "irt": fit
        and {
            "likelihood": fit.likelihood,
            "converged": fit.converged,
            "diagnostics": fit.diagnostics,
            "warnings": fit.warnings,
        },
        "hardest": _hardest(result, show_ids),
    }
    return dict(to_jsonable(record))


def _model(result: SituationResult, name: str, show_ids: bool) -> dict[str, Any]:
    scores, response = result.models[name], result._response(name)
    return {
        "ability": scores.ability.estimate,
        "ability_interval": scores.ability.to_dict(),
        "calibrated_ability": scores.calibrated_ability.to_dict(),
        "mean_sts": scores.mean_sts.estimate,
        "accuracy": scores.accuracy,
        "changed": scores.changed,
        "clipped": response.clipped,
        "bounded": response.bounded,
        "share_below": {str(level): np.mean(response.sts < level) for level in TAIL_LEVELS},
        "placebo": scores.placebo and scores.placebo.to_dict(),
        "seeds": scores.seeds,
        "by_group": result.by_group(name).to_dict("index"),
        "worst": _rows(result, result.worst(name, n=LISTED_INSTANCES), show_ids),
        "scoring_seconds": response.scoring_seconds,
        "training_seconds": response.training_seconds,
    }


def _hardest(result: SituationResult, show_ids: bool) -> list[dict[Any, Any]]:
    """The instances with the lowest expected STS, each as the model that does worst on it treats it."""
    if result.fit is None:
        return []
    fit, listed = result.fit, []
    for row in fit.expected_sts.reset_index(drop=True).nsmallest(LISTED_INSTANCES).index:
        model = min(result.models, key=lambda name: float(result._response(name).sts[row]))
        curve = {part.name: part.iloc[row] for part in (fit.expected_sts, fit.difficulty, fit.discrimination)}
        listed.append(_rows(result, result._describe(model, [row]), show_ids)[0] | curve | {"model": model})
    return listed


def _rows(result: SituationResult, table: pd.DataFrame, show_ids: bool) -> list[dict[Any, Any]]:
    if not show_ids:
        table = table.assign(user_id=[result.pseudonym(user) for user in table["user_id"]])
    return table.to_dict("records")
