"""A turn for asyncio."""

import asyncio
from collections.abc import Awaitable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, Generic, TypeVar

from . import types
from .commit import Commit
from .errors import ThreadmendError
from .turn import BaseTurn, Sent

T = TypeVar("T")


class Started(Generic[T]):
    """Work in a thread. It goes on if it is never awaited, or if its awaiter is cancelled."""

    def __init__(self, future: Future[T]) -> None:
        self._future = future

    def __await__(self) -> Generator[Any, None, T]:
        return asyncio.shield(asyncio.wrap_future(self._future)).__await__()


class AsyncTurn(BaseTurn):
    """What `add`, `posted` and `seen` record is on disk once they are awaited, or in the outbox."""

    _refusal: ThreadmendError | None = None

    def add(self, *messages: Any) -> Awaitable[None]:
        """Records the model's tool calls and their results, in the turn's format."""
        return self._start_writing(self._add(messages), None)

    def posted(self, sent: Sent, text: str | None = None) -> Awaitable[Sent]:
        """Records a post, from what the library returned for it or from its id."""
        return self._start_writing(self._post(sent, text), sent)

    def seen(self, sent: Sent) -> Awaitable[Sent]:
        """Names a post that is no part of the conversation, such as "Thinking..."."""
        return self._start_writing(self._see(sent), sent)

    async def refresh(self, *, read: bool = False) -> bool:
        """Takes in what has happened meanwhile. True means that `conversation` is new.

        With `read`, the daemon asks the platform even if no event has told it of news.
        """
        self._check_open()
        return await Started(self._worker.submit(self._refresh, read=read))

    async def recall(self, query: str, *, limit: int | None = None) -> types.Recalled:
        """Searches what this thread's readers may read, for a question or keywords."""
        return await asyncio.to_thread(self._recall, query, limit)

    async def recall_result(self, call: Any) -> Any:
        """Runs the model's call of `recall_tool`, and gives its result in the turn's format."""
        return await asyncio.to_thread(self._recall_result, call)

    async def renew(self) -> bool:
        """Asks the daemon now. False means that another turn has taken over."""
        return await asyncio.to_thread(self._renew)

    @cached_property
    def _worker(self) -> ThreadPoolExecutor:
        """One thread, so that writes keep their order."""
        return ThreadPoolExecutor(1, thread_name_prefix="threadmend-turn")

    def _start_writing(self, commit: Commit | None, value: T) -> Started[T]:
        def write() -> T:
            try:
                self._write(commit)
            except ThreadmendError as error:
                self._refusal = self._refusal or error
                raise
            return value

        return Started(self._worker.submit(write))

    async def _end_after_writes(self, *, has_failed: bool) -> None:
        self._has_ended = True
        if self.skip:
            return
        ending = Started(self._worker.submit(self._end, has_failed=has_failed))
        self._worker.shutdown(wait=False)
        await ending
        # The bot may not have awaited the write that was refused.
        if self._refusal and not has_failed:
            raise self._refusal
