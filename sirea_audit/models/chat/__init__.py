"""Language models behind an OpenAI-compatible server."""

from sirea_audit.models.chat.adapter import from_chat

__all__ = ["from_chat"]
