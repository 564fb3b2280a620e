"""Gives a chat bot its whole conversation, through the threadmend daemon."""

from .async_client import AsyncThreadmend
from .async_turn import AsyncTurn
from .client import Threadmend
from .errors import ThreadmendError, Unavailable
from .missed import AsyncMissedTurn, MissedTurn
from .options import TurnOptions
from .turn import Turn

__all__ = [
    "AsyncMissedTurn",
    "AsyncThreadmend",
    "AsyncTurn",
    "MissedTurn",
    "Threadmend",
    "ThreadmendError",
    "Turn",
    "TurnOptions",
    "Unavailable",
]
