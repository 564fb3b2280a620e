"""Gives a chat bot its whole conversation, through the threadmend daemon."""

from .async_client import AsyncThreadmend
from .async_turn import AsyncTurn
from .client import Threadmend
from .errors import ThreadmendError, Unavailable
from .missed import AsyncMissedTurn, MissedTurn
from .options import TurnOptions
from .summaries import SUMMARY_INSTRUCTION
from .turn import Turn

__all__ = [
    "SUMMARY_INSTRUCTION",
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
