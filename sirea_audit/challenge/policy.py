"""A fairness policy as it ran: each check that passed, and the calls that led to it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sirea_audit.challenge.planting import HarmInjector, HarmSpec
from sirea_audit.data.estimated import known_only
from sirea_audit.measures.audit import audit_of
from sirea_audit.measures.result import AuditResult
from sirea_audit.metrics.ranking import Metric
from sirea_audit.models.lists import with_lists_loaded
from sirea_audit.outcomes.flip.source import FlipOutcomes
from sirea_audit.rules.check import Check
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.calls import Call

_USUAL_LENGTH = 10


@dataclass(frozen=True, eq=False)
class PassedRule:
    """A rule that one model passed in a test.

    `audit` is `None` where no model in this process made the result.
    """

    test: str
    rule: Rule
    result: AuditResult
    audit: Call | None
    strict: bool = False

    @property
    def is_of_policy_file(self) -> bool:
        return self.test.partition("::")[0].endswith(".toml")

    def on(self, result: object) -> Check:
        """What the rule makes of a result. No report hears of it."""
        return self.rule.evaluate(result, strict=self.strict)[0]

    @cached_property
    def check(self) -> Check:
        return self.on(self.result)


class Replay:
    """One audit, as far as some rules of one model need it."""

    def __init__(self, name: str, rules: Sequence[PassedRule]) -> None:
        assert rules[0].audit is not None
        self.name = name
        self.rules = list(rules)
        self._audit = rules[0].audit
        self.data = self._audit.arguments["data"]

    @cached_property
    def _models(self) -> Mapping[str, Any]:
        return with_lists_loaded(self._audit.arguments["models"], self.data)[0]

    @property
    def model(self) -> Any:
        return self._models[self.name]

    @property
    def makes_lists(self) -> bool:
        return "by" in self._audit.arguments or hasattr(self._audit.arguments["task"], "k")

    @property
    def samples(self) -> bool:
        outcomes = self.rules[0].result.outcomes
        responses = outcomes.evidence.responses.values() if isinstance(outcomes, FlipOutcomes) else ()
        return any(response.sampling is not None for response in responses)

    def run(self, injector: HarmInjector, spec: HarmSpec) -> Iterator[tuple[PassedRule, Check]]:
        """Each rule's check, once the harm is in the model."""
        arguments = self._audit.arguments
        needed = {self.name, *(passed.rule.against for passed in self.rules)}
        models = {
            name: injector.unharmed(name, model, self.data)
            for name, model in self._models.items()
            if name in needed
        }
        models[self.name] = injector.plant(spec, self.name, self.model, self.data)
        changed: dict[str, object] = {"models": models}
        # A harmed trainer keeps its trained models in this process.
        changed["scheduler"] = None
        if raters := arguments.get("predicts_ratings"):
            changed["predicts_ratings"] = needed & ({raters} if isinstance(raters, str) else set(raters))
        result = self._audit.again(**changed)
        audit_of(result.outcomes).diagnoses = False
        return ((rule, rule.on(result)) for rule in self.rules)


def replays(name: str, rules: Sequence[PassedRule]) -> list[Replay]:
    """Tests that each ran the same audit share one."""
    alike: dict[Hashable, list[PassedRule]] = {}
    for rule in rules:
        assert rule.audit is not None
        options = dict(rule.audit.arguments)
        given = options.pop("models")
        models = (
            tuple((other, id(model)) for other, model in given.items())
            if isinstance(given, dict)
            else id(given)
        )
        plain = {
            key: repr(value) if key in ("task", "flip") or _is_plain(value) else id(value)
            for key, value in options.items()
        }
        alike.setdefault((rule.audit.function, models, *plain.items()), []).append(rule)
    return [Replay(name, sharing) for sharing in alike.values()]


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, str | int | float | list | tuple)


@dataclass(frozen=True)
class PolicyScope:
    """What a model's audits name: attributes, the most used first; categories; the least k; providers."""

    attributes: list[str]
    item_groups: str | None
    k: int
    providers: str | None = None

    @classmethod
    def of(cls, rules: Sequence[PassedRule]) -> "PolicyScope":
        attributes, columns, lengths = Counter[str](), Counter[str](), []
        providers = None
        for arguments in (rule.audit.arguments for rule in rules if rule.audit):
            providers = providers or arguments.get("providers")
            by = arguments["flip"].attributes if "flip" in arguments else arguments["by"]
            attributes.update(known_only(by, "the challenge"))
            columns.update(filter(None, [arguments.get("item_groups")]))
            ranked = Metric.parse(arguments["metric"]) if "metric" in arguments else arguments["task"]
            lengths.append(getattr(ranked, "k", None))
        return cls(
            [name for name, _ in attributes.most_common()],
            next((name for name, _ in columns.most_common()), None),
            min(filter(None, lengths), default=_USUAL_LENGTH),
            providers,
        )
