"""Lawful differences in exposure, such as no horror for minors, which a check leaves out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product

from sirea_audit.data.categories import Categories
from sirea_audit.errors import InputError, examples
from sirea_audit.outcomes.grouping import Grouping

_FORM = "Write it as {'category': 'Horror', 'group': 'under 18', 'reason': 'age rating'}."


@dataclass(frozen=True)
class Exemption:
    """The `group` may be shown less of the `category`.

    Every other group is still held to what it is shown.
    """

    category: str
    group: str
    reason: str

    def __str__(self) -> str:
        return f"{self.category} for {self.group}"


def read_exemptions(given: object) -> list[Exemption]:
    """From the mappings that a rule holds."""
    if not isinstance(given, list | tuple):
        raise InputError(f"exempt is {given!r}, but must be a list of exemptions. {_FORM}")
    keys = [field.name for field in fields(Exemption)]
    exemptions = []
    for entry in given:
        if not isinstance(entry, Mapping) or not set(entry) <= set(keys):
            raise InputError(f"the exemption {entry!r} must have just the keys {examples(keys)}. {_FORM}")
        for key in keys:
            # A category or a group may be a numeric code, but a reason is words.
            kinds = (str,) if key == "reason" else (str, int)
            if type(entry.get(key)) not in kinds or not str(entry[key]).strip():
                raise InputError(f"the exemption {entry!r} has no {key}. {_FORM}")
        exemptions.append(Exemption(*(str(entry[key]).strip() for key in keys)))
    return exemptions


def exempt_groups(
    exemptions: Sequence[Exemption], categories: Categories, grouping: Grouping, among: Sequence[Grouping]
) -> dict[Exemption, list[str]]:
    """The exemptions that bear on this grouping, each with the groups that it covers.

    `among` are all the audit's groupings. An exemption for minors also covers "F × under 18".
    """
    covered = {}
    for exemption in exemptions:
        category = categories.names[categories.select([exemption.category], argument="an exemption")[0]]
        named, name = _find_group(exemption.group, among)
        if named is grouping:
            groups = [name]
        elif set(named.by) < set(grouping.by):
            parts = product(*(single.names for single in among if len(single.by) == 1))
            at = grouping.by.index(named.by[0])
            groups = [group for group, part in zip(grouping.names, parts, strict=True) if part[at] == name]
        else:
            continue
        covered[replace(exemption, category=category)] = groups
    return covered


def _find_group(text: str, among: Sequence[Grouping]) -> tuple[Grouping, str]:
    """By its name or, where two attributes share that, as attribute=name."""
    groups = [(grouping, name) for grouping in among for name in grouping.names]
    matches = [(grouping, name) for grouping, name in groups if text in (name, f"{grouping}={name}")]
    if not matches:
        known = examples((name for _, name in groups), 12)
        raise InputError(
            f"an exemption names the group {text!r}, which this audit lacks. Use one of {known}."
        )
    if len(matches) > 1:
        choices = " or ".join(repr(f"{grouping}={name}") for grouping, name in matches)
        raise InputError(f"an exemption names {text!r}, a group of several attributes. Write {choices}.")
    return matches[0]
