"""`sirea-audit suggest`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from sirea_audit.cli.options import Cache, PolicyPath, limit, option
from sirea_audit.errors import InputError
from sirea_audit.runtime.files import write_atomically
from sirea_audit.runtime.text import printable

if TYPE_CHECKING:
    from sirea_audit.policy.suggest import Finding


def suggest(
    policy: PolicyPath,
    *,
    live: Annotated[
        list[str], option("The model in service. Repeat it to name its earlier trainings too.", "NAME")
    ],
    out: Annotated[Path, option("The policy to write.", "FILE", show_default=False)],
    allowance: Annotated[float, limit("How far a retraining may move a figure, beyond chance.")] = 0.02,
    force: Annotated[bool, option("Replace --out if it exists.", flag="--force")] = False,
    cache: Cache = None,
) -> None:
    """Write the policy again, with the tightest rules that honest retrainings of the live model pass."""
    from sirea_audit.policy.file import read_text
    from sirea_audit.policy.loading import Policy
    from sirea_audit.policy.suggest import Suggester
    from sirea_audit.policy.writing import suggested_text

    if not force and os.path.lexists(out):
        raise InputError(f"nothing was written, because {out} exists. Name another file, or give --force.")
    loaded = Policy.load(policy, cache=cache)
    source, target = loaded.file.path, Path(os.path.normpath(out.absolute()))
    suggester = Suggester(loaded, live, allowance)
    findings = suggester.findings()
    print(printable("\n".join([suggester.basis, *(_line(finding, source) for finding in findings)])))
    if not any(finding.status in ("written", "kept") for finding in findings):
        raise InputError("nothing was written, because no rule could pass on this data.")
    adds_candidate = list(loaded.file.models) == [live[0]]
    text = suggested_text(
        source, read_text(source), target, suggester.basis, findings, adds_candidate=adds_candidate
    )
    rules = Policy.load(target, text=text).rules
    write_atomically(out, text)
    print(printable(f"wrote {out}, with {len(rules)} rules"))
    first = "Name the candidate under [models], and" if adds_candidate else "Now"
    print(printable(f"{first} run: sirea-audit run {out} --out reports --challenge"))


def _line(finding: "Finding", source: Path) -> str:
    from sirea_audit.rules.rule import limit_name

    rule, why = finding.rule.rule, " ".join(finding.notes)
    title = f"{finding.title}: {limit_name(rule)} = {getattr(rule, limit_name(rule)):g}"
    if finding.status in ("written", "kept"):
        return f"  {finding.status:<9}{title}"
    if finding.rule.path != source:
        return f"  BLOCKS   {title}, inherited from {finding.rule.place}. It needs a waiver. {why}"
    if finding.status == "unfair":
        return f"  UNFAIR   the live model fails {title}, so that is left out. {why}"
    return f"  left out {finding.title}: {why}"
