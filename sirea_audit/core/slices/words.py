"""Groups and segments in plain words."""

from sirea_audit.core.slices.conditions import Condition
from sirea_audit.core.slices.outcomes import Segment

_GENDERS = {
    "women": ("f", "female", "w", "woman", "women"),
    "men": ("m", "male", "man", "men"),
}


def people(attribute: str, value: str) -> str:
    """A group as a noun, such as "women" or "users whose region is north"."""
    return _noun(attribute, value) or f"users whose {attribute} is {value}"


def _noun(attribute: str, value: str) -> str | None:
    if attribute.casefold() not in ("gender", "sex"):
        return None
    return next((noun for noun, codes in _GENDERS.items() if value.casefold() in codes), None)


def described(segment: Segment) -> str:
    """Such as "women of 45 and over, on Action"."""
    nouns = {c: noun for c in segment if c.side == "user" and (noun := _noun(c.column, c.value))}
    users = [c for c in segment if c.side == "user" and c not in nouns]
    ages = [_age(c) for c in users if _age(c)]
    clauses = " and ".join(_clause(c) for c in users if not _age(c))
    who = " ".join([next(iter(nouns.values()), "users"), *([" and ".join(ages)] if ages else [])])
    who += f" whose {clauses}" if clauses else ""
    items = [c for c in segment if c.side == "item"]
    if not items:
        return who
    names = " and ".join(c.value for c in items if _is_a_name(c))
    clauses = " and ".join(_clause(c) for c in items if not _is_a_name(c))
    what = f"{names} items whose {clauses}".lstrip() if clauses else names
    return f"{who if users or nouns else 'everyone'}, on {what}"


def _age(condition: Condition) -> str:
    if condition.column.casefold() != "age":
        return ""
    return {">=": f"of {condition.value} and over", "<": f"under {condition.value}"}.get(condition.relation, "")


def _is_a_name(condition: Condition) -> bool:
    """Whether the value says enough without its column, as a genre does."""
    kinds = ("genre", "categor", "class", "tag", "topic", "type", "kind")
    named = condition.relation in ("=", "has") and any(letter.isalpha() for letter in condition.value)
    return named and condition.column.casefold().startswith(kinds)


def _clause(condition: Condition) -> str:
    column, value = condition.column, condition.value
    forms = {">=": f"is {value} or more", "<": f"is under {value}", "has": f"includes {value}"}
    return f"{column} {forms.get(condition.relation, f'is {value}')}"
