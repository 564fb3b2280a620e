"""The client for asyncio. It mirrors client.py, and differs only in how it waits."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from . import types
from .async_turn import AsyncTurn
from .backlog import Backlog
from .base_client import PROBE_TIMEOUT_MS, BaseClient, post_commit, push_params
from .claim import claim_params
from .connection import DEFAULT_TIMEOUT_MS, AsyncConnection, Endpoint
from .errors import ThreadmendError, Unavailable
from .event_queue import PUSH_TIMEOUT_MS
from .methods import AsyncMethods
from .missed import POLL_PAUSE_SECONDS, AsyncMissedTurn, MissedRequest, Question, Search
from .options import TurnOptions, TurnRequest
from .services import Services
from .summaries import SUMMARY_INSTRUCTION

log = logging.getLogger("threadmend")

T = TypeVar("T")
Summarize = Callable[[str], Awaitable[str] | str]


class AsyncThreadmend(AsyncMethods, BaseClient):
    """Threadmend for asyncio. Writes run in threads, so that cancelling a task loses none."""

    # The newest turn's loop. `summarize` runs on it, because a model's client may be tied to it.
    _loop: asyncio.AbstractEventLoop

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        summarize: Summarize | None = None,
        summary_instruction: str = SUMMARY_INSTRUCTION,
    ) -> None:
        endpoint = Endpoint.resolve(url, token, timeout_ms)
        self._connection = AsyncConnection(endpoint)
        blocking = partial(self._summarize_from_thread, summarize) if summarize else None
        self._services = Services(endpoint, blocking, summary_instruction)

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Calls any method by its name. Each also has a typed function, such as chat_history."""
        return await self._connection.call(method, params or {})

    @asynccontextmanager
    async def turn(
        self, platform: str, event: Any, **options: Unpack[TurnOptions]
    ) -> AsyncIterator[AsyncTurn]:
        """Claims the event's message or action, and marks it as answered when the block ends."""
        request = TurnRequest.for_event(platform, event, options, self._services.outage)
        async with self._run(request) as turn:
            yield turn

    async def missed_turns(
        self,
        *,
        platform: str | None = None,
        max_age_ms: int | None = None,
        **options: Unpack[TurnOptions],
    ) -> AsyncIterator[AsyncMissedTurn]:
        """One turn for each asker and conversation whose mentions no turn has answered.

        It ends once the daemon has checked all that it can. `max_age_ms` is a day by default.
        """
        search = Search(platform, max_age_ms, options)
        while True:
            listing = await self._connection.call_through_restart("threads.missed", search.params)
            for question in search.new_questions(listing):
                yield AsyncMissedTurn(question.trigger, self._missed_turn(question))
            if listing["finished"]:
                for line in search.gaps_in(listing):
                    self._services.warn_once(line)
                return
            await asyncio.sleep(POLL_PAUSE_SECONDS)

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
        commit = post_commit(platform, sent, text, account, thread, session_key)
        backlog = Backlog(self._services.connection, commit.thread)
        await asyncio.shield(asyncio.to_thread(self._services.outbox.send, backlog, commit))

    async def bolt_middleware(self, body: Any, next: Callable[[], Awaitable[T]]) -> T:
        """Passes the events of Bolt's AsyncApp on: `app.use(tm.bolt_middleware)`."""
        self.pass_on("slack", body)
        return await next()

    async def on_socket_raw_receive(self, frame: str) -> None:
        """Passes discord.py's events on: `client.event(tm.on_socket_raw_receive)`.

        discord.py calls it only if its client was made with `enable_debug_events=True`.
        """
        self.pass_on("discord", frame)

    async def push(self, platform: str, event: Any, *, account: str | None = None) -> bool:
        """Like `pass_on`, but waits up to a second, and says whether the thread is followed."""
        params = push_params(platform, event, account)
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
        return await asyncio.to_thread(self._services.outbox.flush, wait_ms)

    async def close(self) -> None:
        """Sends the writes that wait, and gives them up if the daemon stays away for `timeout_ms`.

        The same happens to them when the program exits.
        """
        await asyncio.to_thread(self._services.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _summarize_from_thread(self, summarize: Summarize, prompt: str) -> str:
        summary = summarize(prompt)
        if not inspect.isawaitable(summary):
            return summary

        async def wait_for_summary() -> str:
            return await summary

        return asyncio.run_coroutine_threadsafe(wait_for_summary(), self._loop).result()

    @asynccontextmanager
    async def _missed_turn(self, question: Question) -> AsyncIterator[AsyncTurn]:
        async with self._run(MissedRequest(question, self._services.outage)) as turn:
            yield turn

    @asynccontextmanager
    async def _run(self, request: TurnRequest) -> AsyncIterator[AsyncTurn]:
        self._loop = asyncio.get_running_loop()
        turn = AsyncTurn(request, await self._begin(request), self._services)
        has_failed = True
        try:
            yield turn
            has_failed = False
        finally:
            await turn._end_after_writes(has_failed=has_failed)

    async def _begin(self, request: TurnRequest) -> types.Begun | None:
        if request.trigger.kind == "notice":
            return None
        await self._services.events.catch_up_async()
        while True:
            try:
                if self._services.outage.is_hanging:
                    await self._connection.call("accounts.list", {}, PROBE_TIMEOUT_MS)
                # The turns taken during an outage belong in this one's conversation.
                if self._services.outbox.holds(request.thread):
                    await asyncio.to_thread(self._services.outbox.retry, request.thread)
                begun: types.Begun = await self.call("turn.begin", request.params)
                if request.was_answered_unrecorded(begun):
                    await self.call("turn.claim", claim_params(begun, claim_ms=0))
                    return {**begun, "claim": "answered"}
                if not request.must_wait(begun):
                    return begun
            except Unavailable as error:
                if not request.may_repeat(error):
                    request.do_without_daemon(error)
                    return None
            await asyncio.sleep(request.pause_seconds)
