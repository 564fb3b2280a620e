"""Passes the bot's events on in the background, in the order in which they came."""

import asyncio
import logging
import threading
import time
from collections import deque
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

from .connection import Connection

log = logging.getLogger("threadmend")

MAX_WAITING = 10_000
# A push only hands the event over, so a daemon that needs longer is in trouble.
PUSH_TIMEOUT_MS = 1000
# The longest that a turn waits for the events before it.
CATCH_UP_SECONDS = 2
# An outage loses many events, and a warning for each would flood the log.
WARN_EVERY_SECONDS = 60


class QueuedEvent(NamedTuple):
    params: dict[str, Any]
    # Resolved once the event is sent or given up.
    done: Future[None]


class EventQueue:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outage = connection.endpoint.outage
        self._waiting: deque[QueuedEvent] = deque()
        self._newest: Future[None] | None = None
        self._lock = threading.Lock()
        self._is_sending = False
        self._quiet_until = 0.0

    def put(self, params: dict[str, Any]) -> None:
        """Takes the parameters of events.push, and returns at once."""
        done: Future[None] = Future()
        # A running future cannot be cancelled, so a turn that stops waiting disturbs no other.
        done.set_running_or_notify_cancel()
        with self._lock:
            self._waiting.append(QueuedEvent(params, done))
            self._newest = done
            if len(self._waiting) > MAX_WAITING:
                self._waiting.popleft().done.set_result(None)
                self.note_loss(f"more than {MAX_WAITING} events wait")
            if not self._is_sending:
                threading.Thread(target=self._drain, name="threadmend-events", daemon=True).start()
                self._is_sending = True

    def catch_up(self) -> None:
        """Waits briefly until the daemon has all events that were put before this call."""
        if newest := self._worth_waiting_for():
            wait([newest], CATCH_UP_SECONDS)

    async def catch_up_async(self) -> None:
        if newest := self._worth_waiting_for():
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(newest), CATCH_UP_SECONDS)

    def note_loss(self, cause: object) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + WARN_EVERY_SECONDS
            log.warning("an event was not passed on, and more may follow: %s", cause)

    def _worth_waiting_for(self) -> Future[None] | None:
        newest = self._newest
        return None if newest is None or newest.done() or self._outage.is_hanging else newest

    def _drain(self) -> None:
        while event := self._take():
            try:
                self._connection.call_through_restart("events.push", event.params, PUSH_TIMEOUT_MS)
            # Whatever is wrong with one event, the others must still go out.
            except Exception as error:
                self.note_loss(error)
            event.done.set_result(None)

    def _take(self) -> QueuedEvent | None:
        with self._lock:
            self._is_sending = bool(self._waiting)
            return self._waiting.popleft() if self._waiting else None
