"""An adapter for your own RecBole checkpoint.

`checkpoint` is the entry point. `rebuilt` repeats the run's data, split and network, `split_check` confirms
that split, and `served` offers the network through the model protocol.
"""

from typing import TYPE_CHECKING

from sirea_audit.runtime.extras import lazy_export

if TYPE_CHECKING:
    from sirea_audit.papers.knowledge_aware.trained import train_knowledge_aware
else:
    __getattr__ = lazy_export(__name__, "train_knowledge_aware", "sirea_audit.papers.knowledge_aware.trained")

__all__ = ["train_knowledge_aware"]
