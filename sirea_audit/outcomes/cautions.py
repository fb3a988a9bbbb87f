"""What reading the data found, as the warnings and doubts of an audit."""

from collections.abc import Collection, Iterable, Iterator

from sirea_audit.data.cautions import Caution
from sirea_audit.data.reading.headers import plain_name
from sirea_audit.doubts import Doubt


def concerning(
    cautions: Iterable[Caution], *, attributes: Collection[str] = (), hits: bool = False
) -> tuple[Caution, ...]:
    """Those that bear on an audit of these attributes, which counts test rows as `hits` or does not."""
    used = {
        None,
        *(plain_name(name).removesuffix("band") for name in attributes),
        *map(plain_name, attributes),
    }
    return tuple(
        caution
        for caution in dict.fromkeys(cautions)
        if (hits or not caution.hits) and (caution.attribute and plain_name(caution.attribute)) in used
    )


def warnings_of(cautions: Iterable[Caution]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(caution.message for caution in cautions if caution.code is None))


def doubts_of(cautions: Iterable[Caution]) -> tuple[Doubt, ...]:
    return tuple(
        Doubt(caution.code, caution.message, caution.remedy, blocks=caution.blocks, model=caution.model)
        for caution in cautions
        if caution.code is not None
    )


def never_flipped_to(cautions: Iterable[Caution]) -> Iterator[Doubt]:
    """A value that was read as missing is flipped neither from nor to, so no harm beside it could show."""
    for caution in cautions:
        if caution.may_hide_a_value:
            yield Doubt(
                "mostly_untested",
                f"{caution.message} If it is a value, nobody was flipped to it.",
                "Say which words mean missing, or that none does, as in missing_values=[].",
                blocks=True,
            )
