"""LensKit's models: the "All the Cool Kids" algorithms, and an adapter for your own pipeline."""

from sirea_audit.models.lenskit.adapter import from_lenskit
from sirea_audit.models.lenskit.algorithms import CLASSICAL, Classical

__all__ = ["CLASSICAL", "Classical", "from_lenskit"]
