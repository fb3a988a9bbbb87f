"""The group audits' part of the page."""

from sirea_audit.report.pages.groups.utility import Stored, chapters

__all__ = ["Stored", "chapters"]
