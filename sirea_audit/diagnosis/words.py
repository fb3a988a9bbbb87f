"""Groups and segments in plain words."""

import math
from collections import defaultdict
from collections.abc import Sequence

from sirea_audit.diagnosis.conditions import Condition, on_side
from sirea_audit.diagnosis.outcomes import Segment
from sirea_audit.diagnosis.record import Slice
from sirea_audit.stats import Estimate

_GENDERS = {
    "women": ("f", "female", "w", "woman", "women"),
    "men": ("m", "male", "man", "men"),
}


def people(attribute: str, value: str) -> str:
    """A group as a noun, such as "women (F)" or "users whose region is north"."""
    if not attribute:
        return value
    attributes, values = attribute.split(" × "), value.split(" × ")
    if len(attributes) == len(values) > 1:
        nouns = [noun for noun in map(_noun, attributes, values) if noun]
        clauses = [f"{a} is {v}" for a, v in zip(attributes, values, strict=True) if not _noun(a, v)]
        if len(nouns) < 2:
            return f"{nouns[0] if nouns else 'users'} whose {' and '.join(clauses)}"
    noun = _noun(attribute, value)
    return f"{noun} ({value})" if noun else f"users whose {attribute} is {value}"


def _noun(attribute: str, value: str) -> str | None:
    if attribute.casefold() not in ("gender", "sex"):
        return None
    return next((noun for noun, codes in _GENDERS.items() if value.casefold() in codes), None)


def described(segment: Segment) -> str:
    """Such as "women of 45 and over, on Action"."""
    who = _users_in_words(on_side(segment, "user"))
    items = on_side(segment, "item")
    if not items:
        return who
    names = " and ".join(condition.value for condition in items if _is_a_name(condition))
    clauses = _clauses([condition for condition in items if not _is_a_name(condition)])
    what = f"{names} items whose {clauses}".lstrip() if clauses else names
    return f"{who if on_side(segment, 'user') else 'everyone'}, on {what}"


def _users_in_words(conditions: Segment) -> str:
    nouns = []
    ages = []
    others = []
    for condition in conditions:
        noun = _noun(condition.column, condition.value)
        if noun:
            nouns.append(noun)
        elif _age(condition):
            ages.append(_age(condition))
        else:
            others.append(condition)
    who = nouns[0] if nouns else "users"
    if ages:
        who += f" {' and '.join(ages)}"
    return f"{who} whose {_clauses(others)}" if others else who


def _age(condition: Condition) -> str:
    """A flip's own groups are called "under 35" and "35 or over"."""
    value = condition.value
    if condition.column.casefold() != "age":
        return ""
    if condition.relation == ">=" or value.endswith(" or over"):
        return f"of {value.removesuffix(' or over')} and over"
    if condition.relation == "<" or value.startswith("under "):
        return f"under {value.removeprefix('under ')}"
    return ""


def _is_a_name(condition: Condition) -> bool:
    """Whether the value says enough without its column, as a genre does."""
    kinds = ("genre", "categor", "class", "tag", "topic", "type", "kind")
    named = condition.relation in ("=", "has") and any(letter.isalpha() for letter in condition.value)
    return named and condition.column.casefold().startswith(kinds)


def _clauses(conditions: Sequence[Condition]) -> str:
    forms = {">=": "{} or more", "<": "under {}"}
    columns: dict[tuple[str, str], list[str]] = defaultdict(list)
    for condition in sorted(conditions, key=lambda condition: condition.relation == "<"):
        verb = "includes" if condition.relation == "has" else "is"
        columns[condition.column, verb].append(forms.get(condition.relation, "{}").format(condition.value))
    return " and ".join(
        f"{column} {verb} {' and '.join(values)}" for (column, verb), values in columns.items()
    )


def number_format(unit: str) -> str:
    return ".2%" if unit == "%" else ".3f"


def figure(value: float, unit: str, like: float | None = None) -> str:
    """Without its unit, and with the decimals that show two digits of `like`, or of itself."""
    factor = 100 if unit == "%" else 1
    size = abs(value if like is None else like) * factor
    digits = 1 - math.floor(math.log10(size)) if size > 0 else 0
    return f"{value * factor:z.{min(6, max(digits, 1 if unit == '%' else 2 if unit else 3))}f}"


def level(value: float, unit: str, like: float | None = None) -> str:
    return figure(value, unit, like) + ("%" if unit == "%" else "")


def amount(value: Estimate, unit: str, word: str = "") -> str:
    """Such as "0.24 stars lower (0.22 to 0.26)"."""
    size = [figure(value.estimate, unit), "percentage points" if unit == "%" else unit, word]
    if value.lower is not None and value.upper is not None:
        size.append(
            "({} to {})".format(*(figure(end, unit, value.estimate) for end in (value.lower, value.upper)))
        )
    return " ".join(filter(None, size))


def harm_in(segment: Slice) -> str:
    """Such as "rating 0.90 stars lower (0.85 to 0.95): 2.90, against 3.80 after the flip"."""
    if segment.compared_with == "either way":
        return f"the flip moves the {segment.outcome} by {amount(segment.harm, segment.unit)}"
    size = segment.harm.estimate
    received, expected = (
        level(value, segment.unit, size) for value in (segment.expected - size, segment.expected)
    )
    other = {"flip": "after the flip", "others": "for other users", "tastes": "by their own tastes"}
    lower = amount(segment.harm, segment.unit, "lower")
    return f"{segment.outcome} {lower}: {received}, against {expected} {other[segment.compared_with]}"


def hard_for(segment: Slice, model: str) -> str:
    names = ", ".join(segment.shared_with[:4]) + (", ..." if len(segment.shared_with) > 4 else "")
    return {
        "every model": f"every model: {names} too",
        "some models": f"some models: {names} too",
        "this model": f"{model} alone",
        "unclear": "unclear: too few users to tell the models apart there",
        "unknown": "unknown: there is no other model to compare with",
    }[segment.hard_for]


def change_in(segment: Slice, *, with_figures: bool = True) -> str:
    """What became of the harm since the model in service."""
    change = segment.change
    if change is None or change.lower is None or change.upper is None:
        return ""
    before = segment.harm.estimate - change.estimate
    now = segment.harm.estimate
    path = f"from {figure(before, segment.unit, now)} to {amount(Estimate(now), segment.unit)}"
    direction = "about the same"
    if segment.has_changed:
        direction = "worse" if change.estimate > 0 else "better"
    return f"{direction}, {path}" if with_figures else direction
