"""Gives a chat bot its whole conversation, through the threadmend daemon."""

from .async_turn import AsyncTurn
from .client import AsyncThreadmend, Threadmend
from .errors import ThreadmendError, Unavailable
from .options import TurnOptions
from .turn import Turn

__all__ = [
    "AsyncThreadmend",
    "AsyncTurn",
    "Threadmend",
    "ThreadmendError",
    "Turn",
    "TurnOptions",
    "Unavailable",
]
