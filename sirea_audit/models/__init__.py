"""Adapters for other libraries' models, and the two papers' own models."""

from sirea_audit.models.estimator import from_estimator
from sirea_audit.models.http import from_http
from sirea_audit.models.lenskit import Classical, from_lenskit
from sirea_audit.models.recbole.checkpoint import from_recbole
from sirea_audit.models.recbole.trained import train_knowledge_aware

__all__ = [
    "Classical",
    "from_estimator",
    "from_http",
    "from_lenskit",
    "from_recbole",
    "train_knowledge_aware",
]
