"""Reading one policy file, without those that it extends."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from sirea_audit.errors import InputError, examples
from sirea_audit.policy import keys
from sirea_audit.rules.rule import Rule, refuse_swapped
from sirea_audit.rules.waiver import Waiver
from sirea_audit.runtime.text import short_path
from sirea_audit.situation import TopN


@dataclass(frozen=True)
class PolicyRule:
    """One `[[rule]]`: a `Rule`, and the audit or the situation test that it is checked on."""

    path: Path
    #: Its position in its file, from 1.
    number: int
    rule: Rule
    #: `flip`, `task` and the other arguments of its situation test. It is empty for lists and logs.
    situation: Mapping[str, Any]
    waiver: Waiver | None
    #: The arguments of `group_audit` or `log_audit`. An inherited rule keeps those of its own file.
    audit: Mapping[str, Any] = field(default_factory=dict)
    #: If the rule names no model, it covers all but these: references, and those with a waiver of their own.
    references: frozenset[str] = frozenset()
    waived_apart: frozenset[str] = frozenset()

    @property
    def place(self) -> str:
        return f"{short_path(self.path)}, rule {self.number}"

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of the audit, or of the situation test, whose lists take their categories from `audit`."""
        if not self.situation:
            return dict(self.audit)
        of_lists = ("item_groups", "attention") if isinstance(self.situation["task"], TopN) else ()
        return {key: self.audit[key] for key in of_lists if key in self.audit} | dict(self.situation)

    def models_among(self, names: Collection[str]) -> list[str]:
        rule = self.rule
        for name in (rule.model, rule.against if rule.baseline is None else None):
            if name is not None and name not in names:
                raise InputError(f"there is no model {name!r}. The models: {examples(names, 10) or 'none'}.")
        covered = [rule.model] if rule.model else [name for name in names if name not in self.references]
        if not covered:
            raise InputError(
                "it matches no model, as references are not gated. Add one, or name it as model."
            )
        if rule.model is None and rule.against and rule.baseline is None:
            refuse_swapped(rule.against, covered)
        return [name for name in covered if name not in self.waived_apart]


@dataclass(frozen=True)
class PolicyFile:
    """Paths are absolute, and a model is always a table."""

    path: Path
    extends: Path | None
    strict: bool
    data: Mapping[str, Any]
    audit: Mapping[str, Any]
    models: Mapping[str, Mapping[str, Any]]
    rules: tuple[PolicyRule, ...]


@contextmanager
def at(place: object) -> Iterator[None]:
    """Begin an input error's message with the place in the policy that it concerns."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error.args[0]}", *error.args[1:])
        raise


def require_keys(table: Collection[str], allowed: Collection[str], what: str) -> None:
    foreign = [key for key in table if key not in allowed]
    if foreign:
        raise InputError(f"{what} takes no {examples(foreign)}. Its keys: {', '.join(allowed)}.")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{short_path(path)}: cannot read the policy: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{short_path(path)}: a policy is UTF-8 text. Save it in that encoding.") from error


def parse_document(text: str, folder: Path) -> dict[str, Any]:
    """The file's tables, checked against their keys, with each path made absolute."""

    def absolute(kind: type, value: object) -> Path:
        if not isinstance(value, str) or not value:
            raise TypeError("Expected a path in quotes")
        return Path(os.path.normpath(folder / Path(value).expanduser()))

    try:
        document = _built(msgspec.convert(tomllib.loads(text), keys.Document, dec_hook=absolute))
        for name, model in document.get("models", {}).items():
            if name == "extends":
                raise InputError("extends is under [models]. Move it to the top, above every table.")
            if isinstance(model, str):
                document["models"][name] = {"path": absolute(Path, model or ".")}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not TOML: {error}.") from error
    except msgspec.ValidationError as error:
        raise InputError(_explained(error)) from error
    return dict(document)


def _built(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        given = {key: one for key, one in msgspec.structs.asdict(value).items() if one is not msgspec.UNSET}
        try:
            return value.builds(**_built(given))  # type: ignore[attr-defined]
        except TypeError as error:
            raise InputError(f"a table of {type(value).__name__} is not whole: {error}.") from error
    if isinstance(value, dict):
        return {key: _built(element) for key, element in value.items()}
    return [_built(element) for element in value] if isinstance(value, list) else value


def _explained(error: msgspec.ValidationError) -> str:
    """msgspec's message in a policy's terms: rules count from 1, and a mistyped key gets a guess."""
    fault, _, location = str(error).partition(" - at `$.")
    location = re.sub(r"^rule\[(\d+)\]", lambda match: f"rule {int(match[1]) + 1}", location.rstrip("`"))
    place = f"in {location.replace('[...]', '').replace('.', ', ')}: " if location else ""
    unknown = re.fullmatch("Object contains unknown field `(.*)`", fault, re.DOTALL)
    if unknown is None:
        return f"{place}{fault}."
    tables = {name.lower(): table["properties"] for name, table in keys.json_schema()["$defs"].items()}
    table = re.findall("[a-z]+", location or "policy")[-1].removesuffix("s")
    known = tables.get(table, {})
    homes = [name for name in ("data", "audit", "rule") if unknown[1] in tables[name]]
    guesses = difflib.get_close_matches(unknown[1], known, n=1)
    remedy = f"The keys here: {', '.join(known)}." if known else "Correct it."
    if homes:
        remedy = f"It belongs under {' or '.join(homes)}."
    elif guesses:
        remedy = f"Did you mean {guesses[0]}?"
    return f"{place}there is no key {unknown[1]!r}. {remedy}"


def parse_file(path: Path, text: str) -> PolicyFile:
    with at(short_path(path)):
        document = parse_document(text, path.parent)
    rules = []
    for number, table in enumerate(document.get("rule", []), start=1):
        with at(f"{short_path(path)}, rule {number}"):
            rules.append(parse_rule(path, number, table))
    return PolicyFile(
        path,
        document.get("extends"),
        document.get("strict", False),
        document.get("data", {}),
        document.get("audit", {}),
        document.get("models", {}),
        tuple(rules),
    )


def parse_rule(path: Path, number: int, table: Mapping[str, Any]) -> PolicyRule:
    rule = Rule(**{one.name: table[one.name] for one in fields(Rule) if one.name in table})
    situation = {key: table[key] for key in keys.SITUATION if key in table}
    if situation:
        if not {"flip", "task"} <= situation.keys():
            raise InputError(
                'a situation test needs a flip and a task, as in flip = "gender", task = "topn".'
            )
        situation |= {"flip": _flip(situation["flip"]), "task": _task(situation["task"])}
    waiver = Waiver.of(**table["waiver"]) if "waiver" in table else None
    return PolicyRule(path, number, rule, situation, waiver)


def _flip(given: str | list[str] | dict[str, Any]) -> dict[str, Any]:
    """It stays a table, since `then` is imported only when the test runs."""
    if isinstance(given, dict):
        return {"attributes": [], **given}
    return {"attributes": [given] if isinstance(given, str) else given}


def _task(given: str | dict[str, Any]) -> object:
    options = {"name": given} if isinstance(given, str) else dict(given)
    if "name" not in options:
        raise InputError(f"the task needs a name: {examples(keys.TASKS)}.")
    kind = keys.TASKS[options.pop("name")]
    require_keys(options, keys.keys_of(kind), f"the task {kind.name!r}")
    return kind(**options)
