"""Who is served worse: utility by demographic group, after Ekstrand et al. (2018)."""

from sirea_audit.groups.result import GroupResult
from sirea_audit.groups.run import group_audit
from sirea_audit.groups.splits import Splits

__all__ = ["GroupResult", "Splits", "group_audit"]
