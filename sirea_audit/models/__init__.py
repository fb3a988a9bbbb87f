"""Adapters for other libraries' models, and the two papers' own models. Each is imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sirea_audit.models.chat import from_chat
    from sirea_audit.models.estimator import from_estimator
    from sirea_audit.models.http import from_http
    from sirea_audit.models.implicit import from_implicit
    from sirea_audit.models.lenskit import Classical, from_lenskit
    from sirea_audit.models.recbole.checkpoint import from_recbole
    from sirea_audit.models.recbole.trained import train_knowledge_aware

__all__ = [
    "Classical",
    "from_chat",
    "from_estimator",
    "from_http",
    "from_implicit",
    "from_lenskit",
    "from_recbole",
    "train_knowledge_aware",
]

_HOMES = {
    "Classical": "lenskit",
    "from_chat": "chat",
    "from_estimator": "estimator",
    "from_http": "http",
    "from_implicit": "implicit",
    "from_lenskit": "lenskit",
    "from_recbole": "recbole.checkpoint",
    "train_knowledge_aware": "recbole.trained",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
