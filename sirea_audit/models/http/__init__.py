"""Models behind an HTTP endpoint.

`adapter` offers a server through the model protocol, and `protocols` words its requests. `client` posts them,
and `replies` reads a server's faults; the chat adapter shares those two.
"""

from sirea_audit.models.http.adapter import from_http

__all__ = ["from_http"]
