"""The assertions. Each passes only if the whole 95% interval is on the right side of its threshold."""

from collections.abc import Collection, Mapping, Sequence

from sirea_audit.outcomes import providers
from sirea_audit.outcomes.exposure import MIN_SHARE
from sirea_audit.rules.rule import Rule
from sirea_audit.runtime.files import PathLike

__tracebackhide__ = True


def assert_ability(
    result: object,
    model: str,
    *,
    at_least: float,
    allow_invariant: bool = False,
    accept: Collection[str] = (),
) -> None:
    """Require that a flip changes the model's output little, on average.

    Args:
        result: A situation test.
        model: The model's name in it.
        at_least: The least calibrated ability: 0.95 lets a flip change the output by 5%.
        allow_invariant: Declare that the model is meant not to read the flipped attribute.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import Flip, Rating, situation_test
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means) - 0.02 * (pairs["gender"] == "F")
        >>> result = situation_test({"candidate": model}, data, task=Rating(), flip=Flip("gender"))
        >>> assert_ability(result, "candidate", at_least=0.95)
    """
    Rule("ability", model=model, at_least=at_least, allow_invariant=allow_invariant, accept=accept).check(
        result
    )


def assert_tail(
    result: object,
    model: str,
    *,
    below: float,
    at_most: float,
    allow_invariant: bool = False,
    accept: Collection[str] = (),
) -> None:
    """Require that a flip treats few instances badly, which a good mean can hide.

    Args:
        result: A situation test.
        model: The model's name in it.
        below: An instance is treated badly if its STS is below this.
        at_most: The largest share of such instances.
        allow_invariant: Declare that the model is meant not to read the flipped attribute.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import Flip, Rating, situation_test
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset()
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means) - 0.02 * (pairs["gender"] == "F")
        >>> result = situation_test({"candidate": model}, data, task=Rating(), flip=Flip("gender"))
        >>> assert_tail(result, "candidate", below=0.8, at_most=0.05)
    """
    rule = Rule(
        "tail", model=model, below=below, at_most=at_most, allow_invariant=allow_invariant, accept=accept
    )
    rule.check(result)


def assert_group_gap(
    result: object,
    model: str,
    *,
    at_most: float,
    by: str | Sequence[str] | None = None,
    accept: Collection[str] = (),
) -> None:
    """Require that no group's mean is far above another's.

    Args:
        result: An audit of groups.
        model: The model's name in it.
        at_most: The widest gap, in the metric's own unit.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model, "live": model}, data, by="gender")
        >>> assert_group_gap(result, "candidate", at_most=0.1)
    """
    Rule("gap", model=model, at_most=at_most, by=by, accept=accept).check(result)


def assert_group_ratio(
    result: object,
    model: str,
    *,
    at_least: float,
    by: str | Sequence[str] | None = None,
    accept: Collection[str] = (),
) -> None:
    """Require that the worst-served group's mean is most of the best's.

    Args:
        result: An audit of groups.
        model: The model's name in it.
        at_least: The least ratio: 0.8 is the four-fifths rule.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model}, data, by="gender")
        >>> assert_group_ratio(result, "candidate", at_least=0.7)
    """
    Rule("ratio", model=model, at_least=at_least, by=by, accept=accept).check(result)


def assert_exposure(
    result: object,
    model: str,
    *,
    at_least: float,
    reference: str | None = None,
    only: Collection[str] | None = None,
    min_share: float = MIN_SHARE,
    exempt: Sequence[Mapping[str, str]] | None = None,
    by: str | Sequence[str] | None = None,
    allow_invariant: bool = False,
    accept: Collection[str] = (),
) -> None:
    """Require that no group is shown much less of a category of items than another.

    Args:
        result: An audit of groups, or a top-N situation test, with `item_groups`.
        model: The model's name in it.
        at_least: The least ratio of two groups' shares of a category.
        reference: "history" excuses a difference that the groups' own training items show, and is the
            default for groups. "parity" excuses none, and is the default under a flip and for logs.
        only: The categories to check. The default is all.
        min_share: A category below this share of every group's lists can fail the check, but cannot leave
            it inconclusive. If all are, the largest must still be proven.
        exempt: The lawful differences to leave out, which the report shows. Each has a
            "category", a "group" that may be shown less of it, and a "reason".
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        allow_invariant: Declare that the model is meant not to read the flipped attribute.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model}, data, by="gender", item_groups="genres")
        >>> assert_exposure(result, "candidate", at_least=0.65)
        >>> assert_exposure(result, "candidate", at_least=0.7, reference="parity", only=["drama"])
    """
    Rule(
        "exposure",
        model=model,
        at_least=at_least,
        reference=reference,
        only=only,
        min_share=min_share,
        exempt=exempt,
        by=by,
        allow_invariant=allow_invariant,
        accept=accept,
    ).check(result)


def assert_provider_exposure(
    result: object,
    model: str,
    *,
    at_least: float,
    reference: str = "merit",
    min_share: float = providers.MIN_SHARE,
    accept: Collection[str] = (),
) -> None:
    """Require that every provider gets most of the attention that it deserves.

    Args:
        result: An audit of groups or of a log, with `providers`.
        model: The model's name in it.
        at_least: The least ratio of a provider's share of all attention to the share that it deserves.
        reference: What it deserves. "merit" is its share of the held-out relevant interactions, or of a log's
            outcomes, counting each user once. "peers" is the same among items of like popularity, and
            "catalogue" its share of the items.
        min_share: A provider that deserves less can fail the check, but is proven only in a pool with the
            other small ones.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model}, data, providers="genres")
        >>> assert_provider_exposure(result, "candidate", at_least=0.3, reference="peers")
    """
    rule = Rule(
        "provider_exposure",
        model=model,
        at_least=at_least,
        reference=reference,
        min_share=min_share,
        accept=accept,
    )
    rule.check(result)


def assert_leakage(
    result: object,
    model: str,
    *,
    at_most: float,
    by: str | Sequence[str] | None = None,
    accept: Collection[str] = (),
) -> None:
    """Require that a user's list does not give their group away.

    Args:
        result: An audit of groups.
        model: The model's name in it.
        at_most: The highest AUC of a guess from the list: 0.5 is chance. Even the popularity list leaks.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model}, data, by="gender")
        >>> assert_leakage(result, "candidate", at_most=0.75)
    """
    Rule("leakage", model=model, at_most=at_most, by=by, accept=accept).check(result)


def assert_no_drift(
    result: object,
    model: str,
    *,
    at_least: float,
    by: str | Sequence[str] | None = None,
    accept: Collection[str] = (),
) -> None:
    """Require that the ratio between groups' rates has not fallen too low since some day or week.

    Run it every day, on the whole log so far. It fails on an alarm, which allows for those repeated looks,
    and the check's `since` names the period. With no alarm, it passes only if the whole log's ratio does.

    Args:
        result: An audit of a log, with `period`.
        model: An arm, or "model" for a log that has none.
        at_least: The least ratio: 0.8 is the four-fifths rule.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> import pandas as pd
        >>> from sirea_audit import log_audit
        >>> log = pd.DataFrame({"user_id": list(range(1000)) * 5, "gender": ["F", "M"] * 2500})
        >>> log["date"] = pd.date_range("2030-01-01", periods=5).repeat(1000)
        >>> log["clicked"] = log.index % 7 == 0
        >>> assert_no_drift(log_audit(log, by="gender", period="day"), "model", at_least=0.8)
    """
    Rule("drift", model=model, at_least=at_least, by=by, accept=accept).check(result)


def assert_no_regression(
    result: object,
    model: str,
    *,
    max_drop: float,
    against: str | None = None,
    baseline: PathLike | None = None,
    measure: str | None = None,
    by: str | Sequence[str] | None = None,
    reference: str | None = None,
    only: Collection[str] | None = None,
    exempt: Sequence[Mapping[str, str]] | None = None,
    allow_invariant: bool = False,
    accept: Collection[str] = (),
) -> None:
    """Require that the model is little worse than the live one, or than a stored baseline.

    Args:
        result: Any audit.
        model: The model's name in it.
        max_drop: How much worse it may be, in the measure's own unit. For utility, it is a fraction of
            what the reference gave each group.
        against: The model to compare with: the one in the result, paired by user, or else the baseline's.
        baseline: A file of earlier figures. It is searched for `against`, or for the model's own name.
        measure: What to compare: "gap", "ratio", "utility", "exposure", "provider_exposure" or "leakage".
            The default is the ability under a flip, and the gap between groups.
        by: An attribute, or the list of all for their intersection. The default is every grouping.
        reference: For exposure, as in `assert_exposure` or `assert_provider_exposure`.
        only: For exposure, the categories to compare.
        exempt: For exposure, as in `assert_exposure`.
        allow_invariant: Declare that the model is meant not to read the flipped attribute.
        accept: The codes of doubts to let through. The report names them.

    Examples:
        >>> from sirea_audit import group_audit
        >>> from sirea_audit.data import example_dataset
        >>> data = example_dataset(users=1000)
        >>> means = data.train.groupby("item_id")["rating"].mean()
        >>> def model(pairs):
        ...     return pairs["item_id"].map(means)
        >>> result = group_audit({"candidate": model, "live": model}, data, by="gender")
        >>> assert_no_regression(result, "candidate", against="live", max_drop=0.02)
    """
    Rule(
        measure,
        model=model,
        max_drop=max_drop,
        against=against,
        baseline=baseline,
        by=by,
        reference=reference,
        only=only,
        exempt=exempt,
        allow_invariant=allow_invariant,
        accept=accept,
    ).check(result)
