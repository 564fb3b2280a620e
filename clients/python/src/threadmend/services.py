"""What a client and all its turns share."""

import logging
from collections.abc import Callable
from functools import lru_cache

from .connection import Connection, Endpoint
from .event_queue import EventQueue
from .forks import after_fork
from .outbox import Outbox
from .summaries import Summaries

MAX_REMEMBERED_WARNINGS = 1000


class Services:
    """These block or run in threads of their own, even when the client is async."""

    def __init__(
        self, endpoint: Endpoint, summarize: Callable[[str], str] | None, instruction: str
    ) -> None:
        self.outage = endpoint.outage
        self.connection = Connection(endpoint)
        self._summarize, self._instruction = summarize, instruction
        self._start_with_nothing_waiting()
        # A forked child starts with empty queues, because the parent sends what was in them.
        after_fork(self, Services._start_with_nothing_waiting)
        # A bot may run missed_turns on a timer, and must not get the same warnings each time.
        self.warn_once = lru_cache(MAX_REMEMBERED_WARNINGS)(logging.getLogger("threadmend").warning)

    def close(self) -> None:
        self.events.catch_up()
        self.outbox.close()
        if self.summaries:
            self.summaries.wait(self.connection.endpoint.timeout_ms)

    def _start_with_nothing_waiting(self) -> None:
        self.outbox = Outbox(self.outage)
        self.events = EventQueue(self.connection)
        self.summaries: Summaries | None = None
        if self._summarize:
            self.summaries = Summaries(self.connection, self._summarize, self._instruction)
