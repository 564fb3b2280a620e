"""The client whose calls block."""

import inspect
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar, Unpack

from . import types
from .backlog import Backlog
from .base_client import PROBE_TIMEOUT_MS, BaseClient, post_commit, push_params
from .claim import claim_params
from .connection import DEFAULT_TIMEOUT_MS, Endpoint
from .errors import ThreadmendError, Unavailable
from .event_queue import PUSH_TIMEOUT_MS
from .methods import Methods
from .missed import POLL_PAUSE_SECONDS, MissedRequest, MissedTurn, Question, Search
from .options import TurnOptions, TurnRequest
from .services import Services
from .summaries import SUMMARY_INSTRUCTION
from .turn import Turn

log = logging.getLogger("threadmend")

# The executor starts threads only as it needs them, so a high limit costs nothing.
MAX_LISTENERS = 1000

T = TypeVar("T")


class Threadmend(Methods, BaseClient):
    """A client of the daemon. Make one, and share it: it is thread-safe.

    `url` and `token` default to $THREADMEND_URL and $THREADMEND_TOKEN, and `url` may be a list.
    With neither, it uses the daemon that holds the data folder, and starts one if there is none.
    `timeout_ms` is how long the daemon may take beyond a call's own deadline, or to restart.

    `summarize` takes a prompt that starts with `summary_instruction`, and returns the model's text.
    With it, conversations have a summary in the place of what their budget cuts.
    """

    executor: ClassVar = ThreadPoolExecutor(MAX_LISTENERS, thread_name_prefix="threadmend-listener")
    """Pass this as Bolt's `listener_executor`.

    Bolt's own pool has five workers, so five turns that wait for a claim would stall the bot.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        summarize: Callable[[str], str] | None = None,
        summary_instruction: str = SUMMARY_INSTRUCTION,
    ) -> None:
        if inspect.iscoroutinefunction(summarize):
            raise TypeError("an async summarize needs AsyncThreadmend")
        endpoint = Endpoint.resolve(url, token, timeout_ms)
        self._services = Services(endpoint, summarize, summary_instruction)
        self._connection = self._services.connection

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Calls any method by its name. Each also has a typed function, such as chat_history."""
        return self._connection.call(method, params or {})

    @contextmanager
    def turn(self, platform: str, event: Any, **options: Unpack[TurnOptions]) -> Iterator[Turn]:
        """Claims the event's message or action, and marks it as answered when the block ends."""
        request = TurnRequest.for_event(platform, event, options, self._services.outage)
        with self._run(request) as turn:
            yield turn

    def missed_turns(
        self,
        *,
        platform: str | None = None,
        max_age_ms: int | None = None,
        **options: Unpack[TurnOptions],
    ) -> Iterator[MissedTurn]:
        """One turn for each asker and conversation whose mentions no turn has answered.

        It ends once the daemon has checked all that it can. `max_age_ms` is a day by default.
        """
        search = Search(platform, max_age_ms, options)
        while True:
            listing = self._connection.call_through_restart("threads.missed", search.params)
            for question in search.new_questions(listing):
                yield MissedTurn(question.trigger, self._missed_turn(question))
            if listing["finished"]:
                for line in search.gaps_in(listing):
                    self._services.warn_once(line)
                return
            time.sleep(POLL_PAUSE_SECONDS)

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
        commit = post_commit(platform, sent, text, account, thread, session_key)
        self._services.outbox.send(Backlog(self._connection, commit.thread), commit)

    def bolt_middleware(self, body: Any, next: Callable[[], T]) -> T:
        """Passes Bolt's events on: `app.use(tm.bolt_middleware)`."""
        self.pass_on("slack", body)
        return next()

    def push(self, platform: str, event: Any, *, account: str | None = None) -> bool:
        """Like `pass_on`, but waits up to a second, and says whether the thread is followed."""
        params = push_params(platform, event, account)
        if params is None:
            return False
        try:
            return bool(self._connection.call("events.push", params, PUSH_TIMEOUT_MS)["accepted"])
        except ThreadmendError as error:
            log.warning("an event was not passed on: %s", error)
            return False

    def flush(self, wait_ms: int = 0) -> bool:
        """Sends the writes that wait for the daemon, and says whether none is left."""
        return self._services.outbox.flush(wait_ms)

    def close(self) -> None:
        """Sends the writes that wait, and gives them up if the daemon stays away for `timeout_ms`.

        The same happens to them when the program exits.
        """
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _missed_turn(self, question: Question) -> Iterator[Turn]:
        with self._run(MissedRequest(question, self._services.outage)) as turn:
            yield turn

    @contextmanager
    def _run(self, request: TurnRequest) -> Iterator[Turn]:
        turn = Turn(request, self._begin(request), self._services)
        has_failed = True
        try:
            yield turn
            has_failed = False
        finally:
            turn._end(has_failed=has_failed)

    def _begin(self, request: TurnRequest) -> types.Begun | None:
        if request.trigger.kind == "notice":
            return None
        self._services.events.catch_up()
        while True:
            try:
                if self._services.outage.is_hanging:
                    self._connection.call("accounts.list", {}, PROBE_TIMEOUT_MS)
                # The turns taken during an outage belong in this one's conversation.
                self._services.outbox.retry(request.thread)
                begun: types.Begun = self.call("turn.begin", request.params)
                if request.was_answered_unrecorded(begun):
                    self.call("turn.claim", claim_params(begun, claim_ms=0))
                    return {**begun, "claim": "answered"}
                if not request.must_wait(begun):
                    return begun
            except Unavailable as error:
                if not request.may_repeat(error):
                    request.do_without_daemon(error)
                    return None
            time.sleep(request.pause_seconds)
