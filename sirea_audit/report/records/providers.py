"""Each provider's attention beside what it deserves, as `results.json` holds them."""

from collections.abc import Iterator

from sirea_audit.measures.audit import Audit
from sirea_audit.measures.provider_exposure import ProviderExposure
from sirea_audit.outcomes.providers import REFERENCES
from sirea_audit.stored import Count, Figure, Placed, StoredEstimate

MOST_PROVIDERS = 20


class ProviderRow(StoredEstimate):
    """The estimate is `attention` over `deserved`, and for peers over the same for all the others."""

    attention: Figure
    deserved: Figure
    pooled: bool


class ProvidersRecord(Placed):
    """`lowest` has some providers: those that decide a check, from the lowest, and then small ones."""

    model: str
    column: str
    reference: str
    providers: Count
    pooled: Count
    lowest: dict[str, ProviderRow]


def provider_records(audit: Audit) -> Iterator[dict[str, object]]:
    """One for each model and reference, since a later check may ask for any."""
    outcomes = audit.outcomes
    if outcomes.background.providers is None:
        return
    popularity = outcomes.background.popularity
    has_peers = popularity is not None and popularity.any()
    for model in outcomes.models:
        for reference in (name for name in REFERENCES if name != "peers" or has_peers):
            ratios = audit.take(ProviderExposure, model, outcomes.everyone, {"reference": reference}).ratios
            if ratios.is_measured:
                names = ratios.names
                lowest = [names[at] for at in ratios.lowest_first()[:MOST_PROVIDERS]]
                yield {
                    "model": model,
                    "column": ratios.providers.categories.column,
                    "reference": reference,
                    "providers": len(ratios.providers.categories.names),
                    "pooled": ratios.pooled.sum(),
                    "lowest": ratios.table().loc[lowest].to_dict("index"),
                }
