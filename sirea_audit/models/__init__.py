"""Adapters for other libraries' models, and the two papers' own models."""

from sirea_audit.models.recbole.trained import KNOWLEDGE_AWARE, train_knowledge_aware

__all__ = ["KNOWLEDGE_AWARE", "train_knowledge_aware"]
