"""What a challenge found, as `results.json` holds it."""

from typing import TypedDict


class Trial(TypedDict):
    """One harm at one strength in one model. `by` lists the checks that no longer passed."""

    harm: str
    strength: float
    model: str
    dataset: str
    caught: bool
    by: list[str]
    #: Whether one of them failed, and was not only inconclusive.
    failed: bool
    what: str
    #: Audits that raised an error with the harm in the model. An error catches nothing.
    errors: list[str]
    #: For a miss at full strength: checks that were tried, and that pass without the harm and not with it.
    would_catch: list[str]


class ChallengedCheck(TypedDict):
    """A check that passed. `left_out` says why it could not be tried on a harmed model."""

    model: str
    dataset: str
    label: str
    test: str
    name: str
    left_out: str | None
    #: A log has no model that a harm could be planted in.
    is_of_log: bool


class UnplantedHarm(TypedDict):
    harm: str
    model: str
    dataset: str
    reason: str
    #: Whether the harm could be real, and only the data keep it from being tried.
    is_gap: bool


class ChallengeRecords(TypedDict, total=False):
    challenge: list[Trial]
    challenge_checks: list[ChallengedCheck]
    challenge_not_planted: list[UnplantedHarm]
