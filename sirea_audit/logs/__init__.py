"""Audits of production logs: what groups of users were shown, and what they did."""

from sirea_audit.logs.result import LogResult
from sirea_audit.logs.run import log_audit

__all__ = ["LogResult", "log_audit"]
