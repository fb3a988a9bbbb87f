"""Who is served worse: utility by demographic group, after Ekstrand et al. (2018)."""

from typing import TYPE_CHECKING

from sirea_audit.data.estimated import Estimated
from sirea_audit.groups.result import GroupResult
from sirea_audit.groups.run import group_audit
from sirea_audit.models.lists import load_lists
from sirea_audit.runtime.extras import lazy_export

if TYPE_CHECKING:
    from sirea_audit.papers.protocols import Splits
else:
    __getattr__ = lazy_export(__name__, "Splits", "sirea_audit.papers.protocols")

__all__ = ["Estimated", "GroupResult", "Splits", "group_audit", "load_lists"]
