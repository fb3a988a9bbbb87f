"""A policy, ready to run."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sirea_audit.data.dataset import Dataset
from sirea_audit.errors import InputError
from sirea_audit.groups import group_audit
from sirea_audit.logs import log_audit
from sirea_audit.measures.result import AuditResult
from sirea_audit.policy import keys
from sirea_audit.policy.file import PolicyFile, PolicyRule, at, read_text, require_keys
from sirea_audit.policy.inheritance import lineage, merged
from sirea_audit.policy.models import imported, is_saved, load_model, require_entry
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.files import PathLike
from sirea_audit.runtime.text import short_path
from sirea_audit.situation import Flip, situation_test


@dataclass(eq=False)
class Policy:
    """A policy file and those that it extends.

    Data, models and results are made once, when first asked for.
    """

    #: The files' tables and rules, joined.
    file: PolicyFile
    #: The files that it extends.
    parents: tuple[Path, ...]
    #: `cache`, `device` and `scheduler`, for the audits.
    resources: Mapping[str, Any] = field(default_factory=dict)
    _models: dict[str, Any] = field(default_factory=dict)
    _results: dict[str, AuditResult] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike, *, text: str | None = None, **resources: Any) -> "Policy":
        """Read the files, and no data. `text` stands in for the file at `path`."""
        path = Path(os.path.normpath(Path(path).absolute()))
        files = lineage(path, read_text(path) if text is None else text)
        return cls(merged(files), tuple(parent.path for parent in files[:-1]), resources)

    @property
    def is_of_log(self) -> bool:
        return "log" in self.file.data

    @property
    def rules(self) -> list[PolicyRule]:
        """The rules to check, the inherited first. It raises unless the policy is whole, and each can run."""
        self.require_whole()
        rules = []
        for rule in self.file.rules:
            with at(rule.place):
                self.require_runnable(rule)
                if self.is_of_log or rule.models_among(self.file.models):
                    rules.append(rule)
        if "period" in self.file.audit and all(rule.rule.measure != "drift" for rule in rules):
            raise InputError(
                f'{self.place}: no rule watches its periods. Add one with measure = "drift", or leave period '
                "out."
            )
        return rules

    @property
    def place(self) -> str:
        return short_path(self.file.path)

    @property
    def is_whole(self) -> bool:
        return bool(self.file.rules and (self.is_of_log or self.file.models))

    def name_of(self, rule: PolicyRule) -> str:
        """A test's name, such as "rule2-ratio-candidate". An inherited one begins with its file's name."""
        words = [f"rule{rule.number}", rule.rule.measure, rule.rule.model]
        if rule.path in self.parents:
            words.insert(0, os.path.relpath(rule.path, self.file.path.parent).removesuffix(".fairness.toml"))
        return "-".join(word for word in words if word)

    def require_whole(self) -> None:
        self.require_inputs()
        if not self.file.rules:
            raise InputError(
                f"{self.place}: it has no [[rule]], so it would check nothing. Add one, or let "
                "`sirea-audit suggest` write them."
            )

    def require_inputs(self) -> None:
        data, audit, models = self.file.data, self.file.audit, self.file.models
        with at(self.place):
            if self.is_of_log:
                require_keys(data, keys.LOG, "[data] with a log")
                require_keys(audit, keys.LOG_AUDIT, "the [audit] of a log")
                if models:
                    raise InputError(
                        "a log's models are its arms. Leave [models] out, and set arm in [audit]."
                    )
                return
            if "users" not in data or not models:
                raise InputError(
                    "it needs [data] with users and [models], or [data] with a log. A file of rules alone is "
                    "run by a policy that extends it."
                )
            require_keys(data, keys.INTERACTIONS if "interactions" in data else keys.FILES, "this [data]")
            require_keys(audit, keys.LIST_AUDIT, "the [audit] of lists")
        for name, entry in models.items():
            with at(f"{self.place}, model {name!r}"):
                require_entry(entry)

    def require_runnable(self, rule: PolicyRule) -> None:
        if not (rule.situation or "by" in rule.audit or "providers" in rule.audit):
            raise InputError('it compares groups, so [audit] needs by, as in by = ["gender"], or providers.')
        if self.is_of_log:
            if rule.situation:
                raise InputError("a log has no model to ask again, so nothing can be flipped.")
            return
        models = self.file.models
        saved = [name for name in self._models_of(rule) if is_saved(models[name])]
        if rule.situation and saved:
            raise InputError(
                f"{saved[0]!r} is saved lists, which cannot answer for a flipped user. Give the model as "
                '"module:attribute" or as a server.'
            )
        against = rule.rule.against
        if against and rule.rule.baseline is None:
            for name in rule.models_among(models):
                if models[name] == models[against]:
                    raise InputError(
                        f"{name!r} and {against!r} are one model, so this rule could not fail. Give each its "
                        "own entry under [models]."
                    )

    def _models_of(self, rule: PolicyRule) -> list[str]:
        names = rule.models_among(self.file.models)
        return [*names, rule.rule.against] if rule.rule.against and rule.rule.baseline is None else names

    @cached_property
    def data(self) -> Dataset:
        """The data set of a policy that has models."""
        with at(f"{self.place}, [data]"):
            if "interactions" in self.file.data:
                return Dataset.from_interactions(**self.file.data)
            arguments: dict[str, Any] = {"test": None, **self.file.data}
            return Dataset.from_files(**arguments)

    def model(self, name: str) -> Any:
        if name not in self._models:
            data = self.data
            of_lists = keys.SAVED_LISTS.keys() - {"missing_values"}
            file_options = {key: value for key, value in self.file.data.items() if key in of_lists}
            with at(f"{self.place}, model {name!r}"):
                self._models[name] = load_model(name, self.file.models[name], data, file_options)
        return self._models[name]

    def result(self, rule: PolicyRule) -> AuditResult:
        """The audit or the situation test that the rule is checked on. Rules that ask alike share one."""
        key = repr(sorted(rule.arguments.items()))
        if key not in self._results:
            self._results[key] = self._run(rule)
        return self._results[key]

    def _run(self, rule: PolicyRule) -> AuditResult:
        if self.is_of_log:
            data = dict(self.file.data)
            with at(self.place):
                return log_audit(
                    data.pop("log"), **data, **rule.audit, scheduler=self.resources.get("scheduler")
                )
        if not rule.situation:
            return self.group_audit(rule.audit, {name: self.model(name) for name in self.file.models})
        alike = [other for other in self.file.rules if other.situation == rule.situation]
        models = {name: self.model(name) for other in alike for name in self._models_of(other)}
        return self.situation_test(rule, models)

    def group_audit(self, arguments: Mapping[str, Any], models: Mapping[str, Any]) -> AuditResult:
        resources = {key: value for key, value in self.resources.items() if key != "device"}
        with at(f"{self.place}, [audit]"):
            return group_audit(models, self.data, **arguments, **resources)

    def situation_test(self, rule: PolicyRule, models: Mapping[str, Any]) -> AuditResult:
        arguments = {**rule.arguments, **self.resources}
        with at(self.place):
            flip = dict(arguments["flip"])
            if "then" in flip:
                flip["then"] = imported(flip["then"])
            arguments["flip"] = Flip(*flip.pop("attributes"), **flip)
            return situation_test(models, self.data, **arguments)

    def by_model(self, rule: PolicyRule) -> Iterator[Rule]:
        """The rule once for each model that it covers. A log's models are known only once it is read."""
        names = self.result(rule).outcomes.models if self.is_of_log else self.file.models
        with at(rule.place):
            return (replace(rule.rule, model=name) for name in rule.models_among(names))
