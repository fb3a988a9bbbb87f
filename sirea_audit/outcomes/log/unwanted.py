"""Outcomes whose names say that less is better, such as complaints."""

import re

from sirea_audit.outcomes.log.outcome import OutcomeRule

_UNWANTED = re.compile(
    r"\b(complain\w*|unsub(scri\w*|s)?|skip(s|ped)?|dislike[sd]?|hid(es?|den)|churn(s|ed)?|refund(s|ed)?"
    r"|bounce[sd]?|cancel\w*|abandon\w*|dismiss\w*|uninstall\w*|chargebacks?|spam|blocked|muted?|unfollow\w*"
    r"|down ?vote[sd]?|thumbs? ?down|opt(ed)? ?out|not ?interested)\b"
)
#: Before such a word, these turn it round, as in `not_skipped` or `days_until_churn`.
_OPPOSITE = re.compile(r"\b(no|not|non|never|without|before|until|to)\b")
_NO = {"false", "f", "no", "n", "none"}


def is_unwanted(rule: OutcomeRule) -> bool:
    """True of `complaint`, `skips>=2` and `event=hide`, and not of `complaint=0` or `event!=hide`."""
    if rule.compares_words and all(map(_names_a_harm, rule.operands)):
        return rule.sign == "="
    if not _names_a_harm(rule.column):
        return False
    if rule.sign in ("=", "!="):
        names_none = not _NO.isdisjoint(rule.operands) if rule.limits is None else 0 in rule.limits
        return names_none == (rule.sign == "!=")
    return rule.sign not in ("<", "<=")


def _names_a_harm(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
    harm = _UNWANTED.search(words)
    return harm is not None and not _OPPOSITE.search(words[: harm.start()])
