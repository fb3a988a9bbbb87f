"""Who is served worse: utility by demographic group, after Ekstrand et al. (2018)."""

from sirea_audit.groups.result import GroupResult
from sirea_audit.groups.run import group_audit
from sirea_audit.models.lists import load_lists
from sirea_audit.outcomes.lists.splits import Splits

__all__ = ["GroupResult", "Splits", "group_audit", "load_lists"]
