"""The kinds of audit. A kind's code is imported only once a result of it is met."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sirea_audit.errors import InputError
from sirea_audit.measures.audit import Audit


@dataclass(frozen=True)
class Kind:
    """`result` and `audit` are classes, or their addresses as "module:name"; `made_by` names the function.

    Each of the `pages` is a module with `Stored`, the type of its keys in `results.json`, and
    `chapters(run, stored)`; without one, the page shows the measurements. `combine(records, shared)` gives
    the keys that take several results to work out.
    """

    made_by: str
    result: str | type
    audit: str | type[Audit[Any]]
    pages: tuple[str, ...] = ()
    combine: str | None = None


KINDS = {
    "situation": Kind(
        "situation_test",
        "sirea_audit.situation.result:SituationResult",
        "sirea_audit.situation.audit:SituationAudit",
        (
            "sirea_audit.report.pages.flips",
            "sirea_audit.report.pages.shown",
            "sirea_audit.report.pages.analyses",
        ),
        "sirea_audit.papers.analysis.record:analyses",
    ),
    "groups": Kind(
        "group_audit",
        "sirea_audit.groups.result:GroupResult",
        "sirea_audit.groups.audit:GroupAudit",
        ("sirea_audit.report.pages.groups", "sirea_audit.report.pages.shown"),
    ),
    "logs": Kind(
        "log_audit",
        "sirea_audit.logs.result:LogResult",
        "sirea_audit.logs.audit:LogAudit",
        ("sirea_audit.report.pages.logs", "sirea_audit.report.pages.shown"),
    ),
    "fit": Kind(
        "fit_irt",
        "sirea_audit.irt.result:IRTFit",
        "sirea_audit.irt.audit:FitAudit",
        ("sirea_audit.report.pages.irt", "sirea_audit.report.pages.analyses"),
    ),
    "recovery": Kind(
        "recover",
        "sirea_audit.irt.recovery:Recovery",
        "sirea_audit.irt.audit:RecoveryAudit",
        ("sirea_audit.report.pages.irt",),
    ),
    "challenge": Kind(
        "--sirea-challenge",
        "sirea_audit.challenge.result:Challenge",
        "sirea_audit.challenge.audit:ChallengeAudit",
        ("sirea_audit.report.pages.challenge",),
    ),
}


def kind_of(result: object) -> str:
    lineage = {name for one in type(result).__mro__ for name in (one, f"{one.__module__}:{one.__qualname__}")}
    for name, kind in KINDS.items():
        if kind.result in lineage:
            return name
    makers = ", ".join(kind.made_by for kind in KINDS.values())
    raise InputError(
        f"a {type(result).__name__} is not the result of an audit. Pass that of one of: {makers}."
    )


def audit_of(result: object) -> Audit[Any]:
    """The result as the gate and the report see it. It is kept on the result, to describe it only once."""
    wanted, kept = KINDS[kind_of(result)].audit, getattr(result, "__dict__", {})
    if "_audit" not in kept or kept["_audit"].result is not result:
        kept["_audit"] = (resolve_name(wanted) if isinstance(wanted, str) else wanted)(result)
    audit: Audit[Any] = kept["_audit"]
    return audit
