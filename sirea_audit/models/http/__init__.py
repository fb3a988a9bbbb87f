"""Models behind an HTTP endpoint."""

from sirea_audit.models.http.adapter import from_http

__all__ = ["from_http"]
