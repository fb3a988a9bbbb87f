"""The group audits' part of the page."""

from sirea_audit.groups.page.utility import Stored, chapters

__all__ = ["Stored", "chapters"]
