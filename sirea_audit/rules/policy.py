"""Which doubts stop a check."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from sirea_audit.doubts import Doubt
from sirea_audit.errors import InputError
from sirea_audit.runtime import journal


@dataclass(frozen=True)
class Policy:
    """An accepted doubt is let through and reported. An ignored one was declared not to apply."""

    accept: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    strict: bool = False

    @classmethod
    def of(
        cls, accept: Collection[str] | None = (), *, allow_invariant: bool = False, strict: bool = False
    ) -> Self:
        """From an assertion's arguments. Under pytest, the running test may also be strict."""
        codes = [accept] if isinstance(accept, str) else accept or ()
        if not isinstance(codes, Collection) or not all(isinstance(code, str) for code in codes):
            raise InputError(
                f"accept is {accept!r}. Name the doubts by their codes, as in ['mostly_untested']."
            )
        named = frozenset(code.strip() for given in codes for code in given.split(","))
        return cls(named, frozenset(["invariant"] * allow_invariant), strict or journal.is_strict())

    def applied(self, doubts: Iterable[Doubt]) -> list[Doubt]:
        return [
            replace(doubt, blocks=doubt.blocks or self.strict, accepted=doubt.code in self.accept)
            for doubt in dict.fromkeys(doubts)
            if doubt.code not in self.ignore
        ]
