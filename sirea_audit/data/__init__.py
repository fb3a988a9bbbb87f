"""From files and frames to typed tables. Nothing here knows of models.

`tables` reads any table, through the steps in `reading/`. `attributes`, `interactions` and `responses` each
know one kind of table, `assembly` makes the tables agree, and `dataset` holds the result.
"""

from typing import TYPE_CHECKING

from sirea_audit.data.dataset import Dataset, KnowledgeGraph
from sirea_audit.data.example import example_dataset
from sirea_audit.data.history import with_history
from sirea_audit.data.impressions import example_log
from sirea_audit.runtime.extras import lazy_export

if TYPE_CHECKING:
    from sirea_audit.papers.datasets import load_dataset
else:
    __getattr__ = lazy_export(__name__, "load_dataset", "sirea_audit.papers.datasets")

__all__ = ["Dataset", "KnowledgeGraph", "example_dataset", "example_log", "load_dataset", "with_history"]
