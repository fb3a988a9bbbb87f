"""Collecting `*.fairness.toml`: one test a rule. This is imported only once such a file is met."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from sirea_audit.errors import InputError
from sirea_audit.plugin.options import PluginOptions
from sirea_audit.policy.file import PolicyRule, at
from sirea_audit.policy.loading import Policy
from sirea_audit.rules.enforce import AuditFailed, AuditInconclusive
from sirea_audit.runtime.text import printable


class PolicyCollector(pytest.File):
    def __init__(self, *, options: PluginOptions, **node: Any) -> None:
        super().__init__(**node)
        self._options = options

    def collect(self) -> Iterator[pytest.Item]:
        options = self._options
        try:
            policy = Policy.load(
                self.path, cache=options.cache, device=options.device, scheduler=options.scheduler
            )
            if not policy.is_whole:
                yield PartialPolicy.from_parent(self, name="policy", policy=policy)
                return
            for rule in policy.rules:
                yield RuleTest.from_parent(self, name=policy.name_of(rule), policy=policy, rule=rule)
        except InputError as error:
            raise self.CollectError(printable(error)) from error


class PolicyTest(pytest.Item):
    def __init__(self, *, policy: Policy, **node: Any) -> None:
        super().__init__(**node)
        self.policy = policy
        self.add_marker("sirea_policy")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class RuleTest(PolicyTest):
    def __init__(self, *, rule: PolicyRule, **node: Any) -> None:
        super().__init__(**node)
        self._rule = rule
        if self.policy.file.strict:
            self.add_marker("sirea_strict")
        if rule.waiver is not None:
            self.add_marker(pytest.mark.sirea_waiver(**asdict(rule.waiver)))

    def runtest(self) -> None:
        """Every model is checked before the gravest miss is raised."""
        result = self.policy.result(self._rule)
        misses: list[AssertionError] = []
        for rule in self.policy.by_model(self._rule):
            try:
                with at(self._rule.place):
                    rule.check(result)
            except (AuditFailed, AuditInconclusive) as miss:
                misses.append(miss)
        if misses:
            raise max(misses, key=lambda miss: isinstance(miss, AuditFailed))


class PartialPolicy(PolicyTest):
    """A file of rules alone, or of data alone. It is an error unless another policy of the run extends it."""

    def runtest(self) -> None:
        self.policy.require_whole()


def unneeded(items: Sequence[pytest.Item]) -> list[pytest.Item]:
    policies = [item.policy for item in items if isinstance(item, PolicyTest)]
    extended = {parent.resolve() for policy in policies for parent in policy.parents}
    return [item for item in items if isinstance(item, PartialPolicy) and item.path.resolve() in extended]
