"""What stands in for the daemon's answer while it is away."""

from html import escape
from typing import Any

from . import platforms
from .options import TurnRequest
from .platforms.base import Trigger

NOTICE = "The rest of this conversation could not be loaded. This is only its newest message."


def conversation_from(trigger: Trigger) -> list[Any]:
    """A user message whose content is a string is valid in all four formats."""
    # Escaped, so that the text cannot pass for another person's message.
    text = escape(trigger.text, quote=False)
    message = f'<message author-id="{escape(trigger.author_id)}">{text}</message>'
    return [{"role": "user", "content": f"{NOTICE}\n{message}"}]


def path_of(request: TurnRequest) -> str:
    # Only the daemon can resolve a link, so an offline turn posts in the event's own thread.
    is_link = request.thread.startswith("https:")
    return request.trigger.path if is_link else platforms.path_of(request.thread)
