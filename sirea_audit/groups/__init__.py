"""Who is served worse: utility by demographic group, after Ekstrand et al. (2018)."""

from sirea_audit.groups.result import GroupResult
from sirea_audit.groups.run import group_audit
from sirea_audit.groups.splits import Splits
from sirea_audit.scoring.lists import load_lists

__all__ = ["GroupResult", "Splits", "group_audit", "load_lists"]
