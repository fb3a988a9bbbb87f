"""Which doubts stop a check."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError

#: Documented codes that name one case of a wider doubt. Accepting one accepts that doubt.
WIDER_CODES = {
    "clickers_only": "clicks_only",
    "empty_lists": "few_lists",
    "hardly_agrees": "noise_hides_harm",
    "harms_not_planted": "not_challenged",
    "noisy_instances": "noise_hides_harm",
    "small_rates": "small_output",
    "mostly_untested": "unevenly_tested",
    "no_outcomes": "no_hits",
    "thin_baseline": "too_few_users",
    "uneven_coverage": "unevenly_tested",
}


@dataclass(frozen=True)
class Acceptance:
    """An accepted doubt is let through and reported. With `allow_invariant`, that one does not apply."""

    accepted: frozenset[str]
    allow_invariant: bool
    strict: bool

    def applied(self, doubts: Iterable[Doubt]) -> list[Doubt]:
        return [
            replace(
                doubt,
                blocks=doubt.blocks or self.strict,
                accepted=doubt.code in self.accepted and not doubt.is_final,
            )
            for doubt in dict.fromkeys(doubts)
            if not (self.allow_invariant and doubt.code == "invariant")
        ]


def doubt_codes(accept: Collection[str] | None) -> frozenset[str]:
    """From one code, a list of them, or several with commas between."""
    given = [accept] if isinstance(accept, str) else accept or ()
    if not isinstance(given, Collection) or not all(isinstance(text, str) for text in given):
        raise InputError(f"accept is {accept!r}. Name the doubts by their codes, as in ['small_groups'].")
    codes = {code.strip() for text in given for code in text.split(",")}
    return frozenset(codes | {WIDER_CODES.get(code, code) for code in codes})
