"""The conversation that a turn gets while the daemon is away."""

from html import escape
from typing import Any

from .platforms.base import Trigger

NOTICE = "The rest of this conversation could not be loaded. This is only its newest message."


def conversation_from(trigger: Trigger) -> list[Any]:
    """A user message whose content is a string is valid in all four formats."""
    # Escaped, so that the text cannot pass for another person's message.
    text = escape(trigger.text, quote=False)
    message = f'<message author-id="{escape(trigger.author_id)}">{text}</message>'
    return [{"role": "user", "content": f"{NOTICE}\n{message}"}]
