"""Small hand-made data and models, whose right answers can be worked out on paper."""

import re
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest

from sirea_audit import (
    AuditFailed,
    AuditInconclusive,
    Dataset,
    Flip,
    Rating,
    Rule,
    assert_ability,
    assert_group_gap,
    assert_no_regression,
    assert_tail,
    score_predictions,
    situation_test,
)
from sirea_audit.measures.registry import measure_named
from sirea_audit.report.parts import to_part
from sirea_audit.rules.baseline import with_entries
from sirea_audit.runtime import journal


def people(users=40, items=3, **attributes):
    """Users alternate F and M; each has trained on item `seen`, and is tested on the items i0, i1, ..."""
    ids = [f"u{n:03}" for n in range(users)]
    table = pd.DataFrame({"user_id": ids, "gender": np.resize(["F", "M"], users), **attributes})
    test = pd.DataFrame([(u, f"i{n}", 4.0) for u in ids for n in range(items)])
    test.columns = ["user_id", "item_id", "rating"]
    return Dataset(pd.DataFrame({"user_id": ids, "item_id": "seen", "rating": 3.0}), test, table)


def docks_women(stars):
    return lambda pairs: 4 - stars * (pairs["gender"] == "F")


def rating_test(models, data=None, **options):
    return situation_test(models, data or people(), **{"task": Rating(), "flip": Flip("gender"), **options})


def predictions(per_user=1, **sts):
    """A predictions table in which each named model has these scores, `per_user` rows a user."""
    tables = [
        pd.DataFrame(
            {
                "model": model,
                "user_id": [f"person{n // per_user:04}" for n in range(len(scores))],
                "item_id": [f"i{n % per_user}" for n in range(len(scores))],
                "original": 4.0,
                "flipped": 4.0 * np.asarray(scores),
            }
        )
        for model, scores in sts.items()
    ]
    return pd.concat(tables, ignore_index=True)


def result_with(per_user=1, **sts):
    return score_predictions(predictions(per_user, **sts), task=Rating(), attribute="gender")


def checked(assertion):
    """The assertion as a function that returns its check, whatever the verdict."""

    def check(*arguments, **options):
        heard = []
        with journal.listening(heard.append), suppress(AuditFailed, AuditInconclusive):
            assertion(*arguments, **options)
        return heard[0]

    return check


check_ability, check_tail = checked(assert_ability), checked(assert_tail)
check_group_gap, check_regression = checked(assert_group_gap), checked(assert_no_regression)


@contextmanager
def raises_doubt(code):
    """Expects an inconclusive check, which this doubt blocks."""
    checks = []
    with journal.listening(checks.append), pytest.raises(AuditInconclusive):
        yield
    assert code in {doubt.code for check in checks for doubt in check.doubts if doubt.blocks}


def save_baseline(path, result):
    path.write_text(with_entries(path, to_part(result).entries)[0], encoding="utf-8")
    return path


def check_threshold(result, model, measure, threshold, **options):
    limit = "at_least" if measure_named(measure).SPEC.better == "high" else "at_most"
    return Rule(measure, model=model, **{limit: threshold}, **options).evaluate(result)[0]


def doubts_of(result):
    """Those that hold whatever is checked."""
    return to_part(result).doubts


def figures_in(text):
    return re.findall(r"\b\d+(?:\.\d+)?", text)
