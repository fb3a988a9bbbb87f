"""The options of the commands that compare groups of users, and providers."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sirea_audit.cli.gate import Gate
from sirea_audit.cli.options import gating, limit, option, reading
from sirea_audit.errors import InputError

if TYPE_CHECKING:
    from sirea_audit.data.estimated import Attributes
    from sirea_audit.data.tables import FileOptions

estimating = partial(option, rich_help_panel="If the first attribute of --by is estimated")


@dataclass
class Grouped:
    users: Annotated[Path, option("user_id and the users' attributes.", "FILE")]
    by: Annotated[
        list[str] | None, option("Attributes to group by; age_band is made from age.", "COLUMN[,COLUMN]")
    ] = None
    max_gap: Annotated[float | None, limit("The widest gap allowed between two groups.")] = None
    min_ratio: Annotated[float | None, limit("The least ratio of the worst group's mean to the best's.")] = (
        None
    )
    min_group_size: Annotated[int, gating("A smaller group is inconclusive.", "N")] = 20
    population: Annotated[
        str | None, gating("The tested users are a sample of just so many, or are everyone.", "N|all")
    ] = None
    providers: Annotated[
        str | None, option("The column of --items with their sellers or creators.", "COLUMN")
    ] = None
    min_provider_exposure: Annotated[
        float | None, limit("The least ratio of a provider's attention to what it deserves.")
    ] = None
    provider_reference: Annotated[
        str | None, gating("What a provider deserves. The default is merit.", "merit|peers|catalogue")
    ] = None
    probability: Annotated[
        list[str] | None,
        estimating("The users' column with a proxy's chance of a value; one for each value.", "VALUE=COLUMN"),
    ] = None
    random_sample: Annotated[
        bool, estimating("The users who have a value were surveyed at random.", flag="--random-sample")
    ] = False
    survey_weight: Annotated[
        str | None, estimating("1 over each user's chance of being surveyed.", "COLUMN")
    ] = None
    missing: Annotated[
        list[str] | None,
        reading("A word that means a missing attribute, in place of the usual ones; repeatable.", "TEXT"),
    ] = None
    day_first: Annotated[
        bool | None, reading("How to read 01/02/2024.", flag="--day-first/--month-first")
    ] = None

    def __post_init__(self) -> None:
        self.by = [name.strip() for listed in self.by or () for name in listed.split(",")] or None

    @property
    def attributes(self) -> "Attributes | None":
        from sirea_audit.data.estimated import Estimated

        if not (self.probability or self.random_sample or self.survey_weight):
            return self.by
        if self.by is None:
            raise InputError("an attribute is estimated, but not named. Give it first in --by.")
        pairs = [given.rpartition("=") for given in self.probability or ()]
        columns = {(value or column).strip(): column.strip() for value, _, column in pairs}
        if len(columns) < len(pairs):
            raise InputError("--probability names a value twice. Give it once for each, as in F=p_f.")
        first, *others = self.by
        estimated = Estimated(
            first, probabilities=columns or None, random_sample=self.random_sample, weight=self.survey_weight
        )
        return [estimated, *others]

    @property
    def file_options(self) -> "FileOptions":
        return {"missing_values": self.missing or None, "day_first": self.day_first}

    def audit_options(self, gate: Gate) -> dict[str, Any]:
        """For `group_audit` or `log_audit`. It refuses a flag that has no effect, or lacks its input."""
        from sirea_audit.outcomes.finite import require_population
        from sirea_audit.outcomes.grouping import require_by

        is_gated = self.min_provider_exposure is not None or gate.measure == "provider_exposure"
        if (is_gated or self.providers is not None) and None in (gate.items, self.providers):
            raise InputError("provider exposure needs --items FILE and --providers COLUMN. Give both.")
        if self.provider_reference is not None and not is_gated:
            raise InputError(
                "--provider-reference is for a check. Add --min-provider-exposure, or leave it out."
            )
        size = self.population
        return {
            "by": require_by(self.attributes, self.providers),
            "min_group_size": self.min_group_size,
            "population": require_population(int(size) if size and size.isdecimal() else size),
            "providers": self.providers,
            **gate.exposure_options,
        }

    @property
    def thresholds(self) -> dict[str, dict[str, Any]]:
        """For `Gate.checks`."""
        of_providers = {"at_least": self.min_provider_exposure, "reference": self.provider_reference}
        return {
            "gap": {"at_most": self.max_gap},
            "ratio": {"at_least": self.min_ratio},
            "provider_exposure": of_providers,
        }
