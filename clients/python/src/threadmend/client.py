"""The two clients. They differ only in how they wait."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any, ClassVar, Self, Unpack

from . import platforms, types
from .async_turn import AsyncTurn
from .backlog import Backlog
from .commit import Commit
from .connection import (
    DEFAULT_TIMEOUT_MS,
    REPEAT_PAUSE_SECONDS,
    AsyncConnection,
    Connection,
    Endpoint,
)
from .errors import ThreadmendError, Unavailable
from .messages import post_turn
from .methods import AsyncMethods, Methods
from .options import TurnOptions, TurnRequest
from .outbox import Outbox
from .turn import Turn

log = logging.getLogger("threadmend")

# Slack wants its acknowledgement within three seconds, and a push may come before that.
PUSH_TIMEOUT_MS = 1000
# A daemon that hung must answer a cheap call this soon before a turn waits for it again.
PROBE_TIMEOUT_MS = 1000
# Threads start only when they are needed, so this is merely a bound.
MAX_LISTENERS = 1000


class Threadmend(Methods):
    """A client of the daemon, which threads may share.

    `url` and `token` default to $THREADMEND_URL and $THREADMEND_TOKEN. `timeout_ms` is how long
    the daemon may take beyond a call's own deadline, or to restart.
    """

    executor: ClassVar = ThreadPoolExecutor(MAX_LISTENERS, thread_name_prefix="threadmend-listener")
    """For Bolt's `listener_executor`. Its own has five workers, which one busy thread can fill."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
    ) -> None:
        endpoint = Endpoint.resolve(url, token, timeout_ms)
        self._outage = endpoint.outage
        self._connection = Connection(endpoint)
        self._outbox = Outbox(self._outage)

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Calls any method by its name. Each also has a typed function, such as chat_history."""
        return self._connection.call(method, params or {})

    @contextmanager
    def turn(self, platform: str, event: Any, **options: Unpack[TurnOptions]) -> Iterator[Turn]:
        """Claims the event's message or action, and marks it as answered when the block ends."""
        request = TurnRequest(platform, event, options, self._outage)
        turn = Turn(request, self._begin(request), self._connection, self._outbox)
        has_failed = True
        try:
            yield turn
            has_failed = False
        finally:
            turn._end(has_failed=has_failed)

    def record_post(
        self,
        platform: str,
        sent: Any,
        text: str | None = None,
        *,
        account: str | None = None,
        thread: str | None = None,
        session_key: str | None = None,
    ) -> None:
        """Records a post made outside a turn, from what the library returned for it."""
        commit = _post_commit(platform, sent, text, account, thread, session_key)
        self._outbox.send(Backlog(self._connection, commit.thread), commit)

    def push(self, platform: str, event: Any, *, account: str | None = None) -> bool:
        """Passes an event on, and says whether its thread is followed. A failure is only logged."""
        params = _push_params(platform, event, account)
        if params is None:
            return False
        try:
            return bool(self._connection.call("events.push", params, PUSH_TIMEOUT_MS)["accepted"])
        except ThreadmendError as error:
            log.warning("an event was not passed on: %s", error)
            return False

    def flush(self, wait_ms: int = 0) -> bool:
        """Sends the writes that wait for the daemon, and says whether none is left."""
        return self._outbox.flush(wait_ms)

    def close(self) -> None:
        """Waits out a restart for the writes that wait, and gives up the rest. So does an exit."""
        self._outbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begin(self, request: TurnRequest) -> types.Begun | None:
        if request.trigger.kind == "notice":
            return None
        while True:
            try:
                if self._outage.is_hanging:
                    self._connection.call("accounts.list", {}, PROBE_TIMEOUT_MS)
                # The turns taken during an outage belong in this one's conversation.
                self._outbox.retry(request.thread)
                begun = self.call("turn.begin", request.params)
                if not request.must_wait(begun):
                    return _reported(begun)
            except Unavailable as error:
                if not request.may_repeat(error):
                    log.warning("the turn in %s has only its event: %s", request.thread, error)
                    return None
            time.sleep(REPEAT_PAUSE_SECONDS)


class AsyncThreadmend(AsyncMethods):
    """Threadmend for asyncio. Commits and renewals run in threads, where no cancelling reaches."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
    ) -> None:
        endpoint = Endpoint.resolve(url, token, timeout_ms)
        self._connection = AsyncConnection(endpoint)
        self._blocking = Connection(endpoint)
        self._outage = endpoint.outage
        self._outbox = Outbox(self._outage)

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Calls any method by its name. Each also has a typed function, such as chat_history."""
        return await self._connection.call(method, params or {})

    @asynccontextmanager
    async def turn(
        self, platform: str, event: Any, **options: Unpack[TurnOptions]
    ) -> AsyncIterator[AsyncTurn]:
        """Claims the event's message or action, and marks it as answered when the block ends."""
        request = TurnRequest(platform, event, options, self._outage)
        turn = AsyncTurn(request, await self._begin(request), self._blocking, self._outbox)
        has_failed = True
        try:
            yield turn
            has_failed = False
        finally:
            await turn._end_after_writes(has_failed=has_failed)

    async def record_post(
        self,
        platform: str,
        sent: Any,
        text: str | None = None,
        *,
        account: str | None = None,
        thread: str | None = None,
        session_key: str | None = None,
    ) -> None:
        """Records a post made outside a turn, from what the library returned for it."""
        commit = _post_commit(platform, sent, text, account, thread, session_key)
        backlog = Backlog(self._blocking, commit.thread)
        await asyncio.shield(asyncio.to_thread(self._outbox.send, backlog, commit))

    async def push(self, platform: str, event: Any, *, account: str | None = None) -> bool:
        """Passes an event on, and says whether its thread is followed. A failure is only logged."""
        params = _push_params(platform, event, account)
        if params is None:
            return False
        try:
            pushed = await self._connection.call("events.push", params, PUSH_TIMEOUT_MS)
        except ThreadmendError as error:
            log.warning("an event was not passed on: %s", error)
            return False
        return bool(pushed["accepted"])

    async def flush(self, wait_ms: int = 0) -> bool:
        """Sends the writes that wait for the daemon, and says whether none is left."""
        return await asyncio.to_thread(self._outbox.flush, wait_ms)

    async def close(self) -> None:
        """Waits out a restart for the writes that wait, and gives up the rest. So does an exit."""
        await asyncio.to_thread(self._outbox.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _begin(self, request: TurnRequest) -> types.Begun | None:
        if request.trigger.kind == "notice":
            return None
        while True:
            try:
                if self._outage.is_hanging:
                    await self._connection.call("accounts.list", {}, PROBE_TIMEOUT_MS)
                if self._outbox.holds(request.thread):
                    await asyncio.to_thread(self._outbox.retry, request.thread)
                begun = await self.call("turn.begin", request.params)
                if not request.must_wait(begun):
                    return _reported(begun)
            except Unavailable as error:
                if not request.may_repeat(error):
                    log.warning("the turn in %s has only its event: %s", request.thread, error)
                    return None
            await asyncio.sleep(REPEAT_PAUSE_SECONDS)


def _reported(begun: types.Begun) -> types.Begun:
    """Logs why a thread was not read whole: the reason says how to mend it."""
    reason = begun.get("reason")
    if reason and begun.get("claim") == "granted":
        log.warning("the read of %s is %s: %s", begun["thread"], begun["status"], reason["message"])
    return begun


def _post_commit(
    platform: str,
    sent: Any,
    text: str | None,
    account: str | None,
    thread: str | None,
    session_key: str | None,
) -> Commit:
    post = platforms.read_post(platform, sent)
    if thread is None:
        if post.path is None:
            raise ValueError(f"the post {post.id} does not say where it is; pass thread=")
        thread = platforms.thread_name(platform, account, post.path)
    turns = [post_turn(post.id, platforms.text_of(post, text))]
    return Commit(thread, session_key, turns=turns, posts=turns)


def _push_params(platform: str, event: Any, account: str | None) -> dict[str, Any] | None:
    hint = platforms.adapter_for(platform).read_hint(event)
    if hint is None:
        return None
    return {"platform": platform, "event": hint} | ({"account": account} if account else {})
