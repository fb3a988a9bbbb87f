"""Tables, data sets and splits."""

from sirea_audit.data.dataset import Dataset, KnowledgeGraph
from sirea_audit.data.example import example_dataset
from sirea_audit.data.history import with_history
from sirea_audit.data.impressions import example_log
from sirea_audit.data.loaders import load_dataset

__all__ = ["Dataset", "KnowledgeGraph", "example_dataset", "example_log", "load_dataset", "with_history"]
