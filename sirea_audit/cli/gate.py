"""The options of every command that gates, and the checks that they ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sirea_audit.cli.options import gating, limit, option
from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.rules.check import Check


@dataclass
class Recording:
    save_baseline: Annotated[Path | None, gating("Add this run's figures to a baseline.", "FILE")] = None
    history: Annotated[
        Path | None, gating("Add this run's figures to a history, and draw their trend.", "FILE")
    ] = None
    label: Annotated[str, gating("What to call this run, such as a version.", "TEXT")] = ""
    strict: Annotated[bool, gating("Make every doubt block its check.", flag="--strict")] = False


@dataclass
class Gate(Recording):
    """A flag that would have no effect, or that lacks its input, is refused before any file is read."""

    items: Annotated[Path | None, option("item_id and the column for --item-groups.", "FILE")] = None
    item_groups: Annotated[
        str | None, option("The column of --items with their categories, as a|b.", "COLUMN")
    ] = None
    attention: Annotated[
        str, option("Weigh exposure by rank, or all ranks alike as in a grid.", "rank|flat")
    ] = "rank"
    min_exposure: Annotated[float | None, limit("The least ratio of two groups' shares of a category.")] = (
        None
    )
    only: Annotated[
        list[str] | None, gating("Check the exposure of this category alone; repeatable.", "CATEGORY")
    ] = None
    exempt: Annotated[
        list[str] | None,
        gating("Let a group be shown less of a category; repeatable.", "CATEGORY:GROUP:REASON"),
    ] = None
    model: Annotated[str | None, gating("Gate this model only. The default is every model.", "NAME")] = None
    baseline: Annotated[Path | None, gating("Compare with this baseline.", "FILE")] = None
    against: Annotated[
        str | None, gating("Compare with this model: the baseline's, or else the file's.", "NAME")
    ] = None
    max_drop: Annotated[float | None, limit("The most that a model may worsen.")] = None
    measure: Annotated[str | None, gating("What --max-drop compares, such as utility.", "NAME")] = None
    accept: Annotated[list[str] | None, gating("Let this doubt through, and say so; repeatable.", "CODE")] = (
        None
    )

    def __post_init__(self) -> None:
        if (self.max_drop is None) != (self.baseline is None and self.against is None):
            raise InputError("--max-drop goes together with --baseline or --against. Give both, or neither.")
        if self.measure is not None and self.max_drop is None:
            raise InputError("--measure says what --max-drop compares. Add --max-drop, or leave it out.")
        self.require_exposure("--only", self.only)
        self.require_exposure("--exempt", self.exemptions)
        if self.baseline is not None:
            from sirea_audit.rules.baseline import Baseline

            Baseline.load(self.baseline)

    def require_exposure(self, flag: str, given: object) -> None:
        gated = self.min_exposure is not None or self.measure == "exposure"
        if (gated or self.item_groups is not None) and None in (self.items, self.item_groups):
            raise InputError(
                "exposure needs the items' categories. Give --items FILE and --item-groups COLUMN."
            )
        if given and not gated:
            raise InputError(f"{flag} is for a check of exposure. Add --min-exposure, or leave it out.")

    @property
    def exemptions(self) -> list[dict[str, str]] | None:
        exemptions = []
        for text in self.exempt or ():
            parts = [part.strip() for part in text.split(":", 2)]
            if len(parts) < 3 or not all(parts):
                raise InputError(f"--exempt is {text!r}. Write it as 'Horror:under 18:age rating'.")
            exemptions.append(dict(zip(("category", "group", "reason"), parts, strict=True)))
        return exemptions or None

    @property
    def exposure_options(self) -> dict[str, Any]:
        return {"item_groups": self.item_groups, "attention": self.attention}

    @property
    def live(self) -> str | None:
        """The file's own model that the others are compared with."""
        return self.against if self.baseline is None else None

    def checks(
        self, result: object, thresholds: Mapping[str, Mapping[str, Any]], **shared: Any
    ) -> list["Check"]:
        """The checks of the `thresholds` whose limit is given, and then those of `--max-drop`.

        `thresholds` has each measure's arguments for a `Rule`, and `shared` those of all the rules.
        """
        from sirea_audit.measures.result import outcomes_of
        from sirea_audit.rules.rule import Rule

        if self.model is not None:
            outcomes_of(result).of(self.model)
        shared |= {"model": self.model, "accept": self.accept or ()}
        of_exposure = {
            "only": self.only or None,
            "exempt": self.exemptions,
            "reference": shared.pop("reference", None),
        }
        wanted = {**thresholds, "exposure": {"at_least": self.min_exposure, **of_exposure}}
        rules = [
            Rule(measure, **arguments, **shared)
            for measure, arguments in wanted.items()
            if (arguments.get("at_least"), arguments.get("at_most")) != (None, None)
        ]
        if self.max_drop is not None:
            comparison: dict[str, Any] = {
                "max_drop": self.max_drop,
                "against": self.against,
                "baseline": self.baseline,
            }
            of_measure = wanted.get(self.measure or "", {})
            options = {key: value for key, value in of_measure.items() if key not in ("at_least", "at_most")}
            rules.append(Rule(self.measure, **comparison, **options, **shared))
        checks = [check for rule in rules for check in rule.evaluate(result, strict=self.strict)]
        # A reference is not gated, unless --model names it.
        return [check for check in checks if self.model is not None or check.model != self.live]
