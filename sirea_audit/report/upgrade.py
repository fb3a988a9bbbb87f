"""Older files of `results.json`, brought to today's keys. Nothing that they hold is changed."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from sirea_audit.measures.ability import Ability
from sirea_audit.measures.gap import Gap
from sirea_audit.metrics.names import accuracy_text, metric_name
from sirea_audit.outcomes.grouping import UNKNOWN
from sirea_audit.runtime.files import to_jsonable
from sirea_audit.stats.significance import p_value_text

Json: TypeAlias = dict[str, Any]

#: The kind of audit that each list of the first release holds.
FIRST_KINDS = {
    "situation_tests": "situation",
    "fits": "fit",
    "group_runs": "groups",
    "recoveries": "recovery",
}


def upgrade(stored: Json) -> Json:
    """The kinds' own keys must have been validated."""
    if "by_group" not in stored:
        stored = stored | {"by_group": list(_by_group(stored))}
    if "audits" in stored:
        return stored
    described = [
        _described(stored, kind, record) for key, kind in FIRST_KINDS.items() for record in stored[key]
    ]
    return stored | {
        "audits": described,
        "measurements": list(_measurements(stored)),
        "doubts": list(_doubts(stored)),
        "not_run": [],
        "challenge": [],
        "checks": [check | _fields(check, stored) for check in stored["checks"]],
    }


def _by_group(stored: Json) -> Iterator[Json]:
    """The one by-group table, from the three that these files hold."""

    def table(
        record: Json, model: str, outcome: str, groups: Json, unknown: Json | None, unit: str = ""
    ) -> Json:
        place = {"anchor": record["anchor"], "title": record["title"], "by": record.get("by", [])}
        return place | {
            "model": model,
            "outcome": outcome,
            "unit": unit,
            "groups": groups,
            "unknown": unknown,
        }

    for test in stored.get("situation_tests", ()):
        for name, model in test["models"].items():
            groups = {group: row | {"estimate": row["mean_sts"]} for group, row in model["by_group"].items()}
            yield table(test, name, "mean STS", groups, None)
    for audit in stored.get("group_audits", ()):
        groups = {
            name: row | {"rows": row["pairs"]} if "pairs" in row else row
            for name, row in audit["groups"].items()
        }
        yield table(audit, audit["model"], metric_name(audit["metric"]), groups, audit["unknown"])
    for arm in stored.get("log_audits", ()):
        groups = {
            row["name"]: {key: row[key] for key in ("members", "users", "too_small")}
            | {"rows": row["impressions"], **row["rate"]}
            for row in arm["groups"]
        }
        unknown = groups.pop(UNKNOWN, None)
        yield table(arm, arm["model"], f"rate of {arm['outcome']}", groups, unknown, "%")


def _described(stored: Json, kind: str, record: Json) -> Json:
    fit, models = record.get("irt") or {}, record["models"] if kind != "recovery" else ()
    counts = []
    if kind == "situation":
        named = {"clipped": "scores clipped to 0", "bounded": "predictions cut to the rating scale"}
        counts = [(what, model[key], name) for name, model in models.items() for key, what in named.items()]  # type: ignore[union-attr]
    elif kind == "fit":
        named = {"missing_cells": "missing responses", "empty_instances": "instances with no response"}
        counts = [(what, fit["diagnostics"][key], "") for key, what in named.items()]
    for audit in (
        stored_audit for stored_audit in stored["group_audits"] if stored_audit["anchor"] == record["anchor"]
    ):
        counts.append(
            (f"tested users in no group of {' × '.join(audit['by'])}", audit["missing_attribute"], "")
        )
        without = round(audit["overall"]["users"] * (1 - (audit["overall"]["coverage"] or 0)))
        counts.append(("tested users with no list, who score 0", without, audit["model"]))
    kept = ("anchor", "title", "dataset", "users", "settings", "fingerprint", "notes")
    return {key: record[key] for key in kept if record.get(key) is not None} | {
        "kind": kind,
        "models": [*models, *record.get("not_repeatable", ())],
        "measures": to_jsonable({"groups": [Gap.SPEC], "recovery": []}.get(kind, [Ability.SPEC])),
        "remarks": {"seed": record["seed"]} if "seed" in record else {},
        "left_out": record.get("counts", {}),
        "counts": [dict(zip(("what", "number", "model"), one, strict=True)) for one in dict.fromkeys(counts)],
        "warnings": fit.get("warnings", []) if record.get("converged", True) else ["A fit did not converge."],
    }


def _measurements(stored: Json) -> Iterator[Json]:
    def measurement(record: Json, model: str, measure: str, value: Json, users: int, beside: Json) -> Json:
        where = {"anchor": record["anchor"], "model": model, "measure": measure, "by": record.get("by", [])}
        return where | {
            "value": None if value["estimate"] is None else value,
            "users": users,
            "beside": beside,
        }

    for test in (*stored["situation_tests"], *stored["fits"]):
        for name, model in test["models"].items():
            beside = {"Ability (95%)": model["ability_interval"], "Mean STS": model["mean_sts"]}
            if "accuracy" in model:
                beside = {
                    "Placebo": (model["placebo"] or {}).get("estimate"),
                    "Accuracy": accuracy_text(model["accuracy"]),
                }
            yield measurement(
                test,
                name,
                Ability.SPEC.key,
                model["calibrated_ability"],
                test.get("users", test["instances"]),
                beside,
            )
    for audit in stored["group_audits"]:
        beside = {
            "Large groups only": audit["gap_among_large"]["estimate"] if audit["too_small"] else None,
            "Overall": audit["overall"]["estimate"],
            "Lowest": audit["worst"],
            "p": p_value_text(audit["p_value"]),
        }
        yield measurement(
            audit, audit["model"], Gap.SPEC.key, audit["gap"], audit["overall"]["users"], beside
        )


def _doubts(stored: Json) -> Iterator[Json]:
    for test in stored["situation_tests"]:
        seen = [("uncoded", text) for text in test.get("warnings", ())]
        seen += [("not_repeatable", f"{name} is not repeatable.") for name in test["not_repeatable"]]
        seen += [
            ("invariant", f"The flip changed no prediction of {n}.")
            for n, m in test["models"].items()
            if not m["changed"]
        ]
        for code, text in seen:
            yield {"anchor": test["anchor"], "code": code, "message": text, "blocks": code != "uncoded"}
    for anchor, small in dict.fromkeys(
        (a["anchor"], ", ".join(a["too_small"])) for a in stored["group_audits"]
    ):
        if small:
            yield {
                "anchor": anchor,
                "code": "small_groups",
                "message": f"Too few users in {small}.",
                "blocks": True,
            }


def _fields(check: Json, stored: Json) -> Json:
    """These files hold a check only as text."""
    message, name = str(check.get("message")), str(check.get("name"))
    kind = name.partition(" of ")[0] if check.get("model") else ""
    headline, *lines = re.sub("^inconclusive:? " if kind else "^", "", message).split("\n")
    rows = [list(row.groups()) for line in lines if (row := re.fullmatch(r"  (\S.*?)  +(\S.*)", line))]
    if len(rows) < len(lines):
        headline, rows = "\n".join([headline, *lines]), []
    groupings = {tuple(a["by"]): None for a in stored["group_audits"] if a["anchor"] == check.get("anchor")}
    by = [
        list(one) for one in groupings if f" by {' × '.join(one)} (" in name or "their intersection (" in name
    ]
    measure = (Gap.SPEC if groupings else Ability.SPEC).key if kind else None
    return {"kind": kind, "measure": measure, "headline": headline, "rows": rows, "by": by}
