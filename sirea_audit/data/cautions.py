"""What reading found that changes the meaning of a result."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Caution:
    """An audit shows it as a warning or, if it has a `code`, as a doubt.

    It concerns only audits of the users' `attribute`, or those that count `hits`, if either is set.
    """

    message: str
    _: KW_ONLY
    code: str | None = None
    remedy: str = ""
    blocks: bool = False
    attribute: str | None = None
    hits: bool = False
    model: str | None = None
    #: Whether a word that was read as missing may be one of the attribute's values.
    may_hide_a_value: bool = False
    #: The attribute's rarer spellings, each with the one that it was read as.
    respellings: tuple[tuple[str, str], ...] = ()
