"""Adapters for other libraries' models, and the two papers' own models. Each is imported when first used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
