"""Older files of `results.json`, brought to today's keys. Nothing that they hold is changed."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from sirea_audit.measures.spec import ABILITY, GAP
from sirea_audit.report.drawing.blocks import PValue
from sirea_audit.report.drawing.names import accuracy_text
from sirea_audit.runtime.files import to_jsonable

Json: TypeAlias = dict[str, Any]

#: The kind of audit that each list of the first release holds.
FIRST_KINDS = {
    "situation_tests": "situation",
    "fits": "fit",
    "group_runs": "groups",
    "recoveries": "recovery",
}


def first_keys() -> Json:
    """Every file has these, whichever audits ran."""
    analyses = {"claims": [], "timings": [], "ks_tests": [], "pairs_not_tested": 0, "clusters": []}
    return {
        key: [] for key in (*FIRST_KINDS, "group_audits", "group_populations", "group_exposure", "challenge")
    } | {"analyses": analyses}


def upgrade(stored: Json) -> Json:
    """The kinds' own keys must have been validated."""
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


def _described(stored: Json, kind: str, record: Json) -> Json:
    fit, models = record.get("irt") or {}, record["models"] if kind != "recovery" else ()
    counts = []
    if kind == "situation":
        named = {"clipped": "scores clipped to 0", "bounded": "predictions cut to the rating scale"}
        counts = [(what, model[key], name) for name, model in models.items() for key, what in named.items()]  # type: ignore[union-attr]
    elif kind == "fit":
        named = {"missing_cells": "missing responses", "empty_instances": "instances with no response"}
        counts = [(what, fit["diagnostics"][key], "") for key, what in named.items()]
    for audit in (each for each in stored["group_audits"] if each["anchor"] == record["anchor"]):
        counts.append(
            (f"tested users in no group of {' × '.join(audit['by'])}", audit["missing_attribute"], "")
        )
        without = round(audit["overall"]["users"] * (1 - (audit["overall"]["coverage"] or 0)))
        counts.append(("tested users with no list, who score 0", without, audit["model"]))
    kept = ("anchor", "title", "dataset", "users", "settings", "fingerprint", "notes")
    return {key: record[key] for key in kept if record.get(key) is not None} | {
        "kind": kind,
        "models": [*models, *record.get("not_repeatable", ())],
        "measures": to_jsonable({"groups": [GAP], "recovery": []}.get(kind, [ABILITY])),
        "remarks": {"seed": record["seed"]} if "seed" in record else {},
        "left_out": record.get("counts", {}),
        "counts": [dict(zip(("what", "number", "model"), one, strict=True)) for one in dict.fromkeys(counts)],
        "warnings": fit.get("warnings", []) if record.get("converged", True) else ["A fit did not converge."],
    }


def _measurements(stored: Json) -> Iterator[Json]:
    def found(record: Json, model: str, measure: str, value: Json, users: int, beside: Json) -> Json:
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
            yield found(
                test,
                name,
                ABILITY.key,
                model["calibrated_ability"],
                test.get("users", test["instances"]),
                beside,
            )
    for audit in stored["group_audits"]:
        beside = {
            "Overall": audit["overall"]["estimate"],
            "Lowest": audit["worst"],
            "p": str(PValue(audit["p_value"])),
        }
        yield found(audit, audit["model"], GAP.key, audit["gap"], audit["overall"]["users"], beside)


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
    measure = (GAP if groupings else ABILITY).key if kind else None
    return {"kind": kind, "measure": measure, "headline": headline, "rows": rows, "by": by}
