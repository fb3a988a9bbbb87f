"""Language models behind an OpenAI-compatible server.

`adapter` asks for each user's list, `completions` takes the answer out of the reply, and `titles` finds the
catalogue's items in it.
"""

from sirea_audit.models.chat.adapter import from_chat

__all__ = ["from_chat"]
