"""What a model is, how it is called, and adapters for other libraries' models.

`protocol` says what a model must offer. Every call goes through `checked`, which batches it and checks the
answer, and `metered` counts and stores a costly model's answers. `ranking` turns any model's answers into
ranked lists, and `lists` does the same for saved ones. The other modules are adapters, each imported when it
is first used. Nothing here knows of groups.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
