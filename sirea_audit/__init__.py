"""Fairness audits for recommender systems. Importing this loads nothing heavy until a name is used."""

import lazy_loader

from sirea_audit.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
