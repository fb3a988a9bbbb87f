"""What an audit of lists adds to the chapter on groups: the figures of Ekstrand et al. (2018)."""

from sirea_audit.report.pages.lists.utility import (
    ListKeys,
    across_protocols,
    details,
    introduction,
    table_notes,
)

__all__ = ["ListKeys", "across_protocols", "details", "introduction", "table_notes"]
