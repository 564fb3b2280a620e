"""Gives a chat bot its whole conversation, through the threadmend daemon."""

from .client import AsyncThreadmend, Threadmend
from .errors import ThreadmendError, Unavailable
from .options import TurnOptions
from .turn import AsyncTurn, Turn

__all__ = [
    "AsyncThreadmend",
    "AsyncTurn",
    "Threadmend",
    "ThreadmendError",
    "Turn",
    "TurnOptions",
    "Unavailable",
]
