"""One answer of the bot, from the claim to the commit."""

import logging
from typing import Any, Literal, TypeVar, cast

from . import offline, platforms, recall, types
from .backlog import Backlog
from .claim import Claim
from .commit import Commit
from .errors import ThreadmendError, Unavailable
from .messages import as_json, read_message
from .options import TurnRequest
from .recorder import Recorder
from .services import Services

log = logging.getLogger("threadmend")

Sent = TypeVar("Sent")


class BaseTurn:
    result: types.Begun | None
    """All that turn.begin or the last refresh gave, or None if offline or for a notice."""
    thread: str
    trigger: str
    """The id of the message to answer. An action has none while the turn is offline."""
    channel: str
    """The id of the channel, DM or room. On Discord, a thread is a channel of its own."""
    where: dict[str, Any]
    """Keyword arguments that send a post to this turn's thread."""
    offline: bool
    """The daemon is away: the conversation holds the event alone, and nothing is claimed."""
    skip: bool
    """Do not answer: that is done, a replica is doing it, or the event is only a notice."""
    resumed: bool
    """An earlier try at this trigger broke off. The conversation has what it recorded."""
    trigger_change: Literal["edited", "deleted"] | None
    """Set once a refresh finds that the trigger was edited or deleted."""
    meta: dict[str, Any]
    """Up to 4 KiB of the bot's own notes on this turn, which turns.list shows."""

    def __init__(
        self, request: TurnRequest, result: types.Begun | None, services: Services
    ) -> None:
        self.result = result
        self.thread = result["thread"] if result else request.thread
        self.trigger = (result.get("trigger") if result else None) or request.trigger.id
        adapter = platforms.adapter_for(request.platform)
        path = platforms.path_of(self.thread) if result else offline.path_of(request)
        self.channel = adapter.channel_of(path)
        self.where = request.new_thread | (result["where"] if result else adapter.where(path))
        self.offline = result is None and request.trigger.kind != "notice"
        # An offline turn skips an edit: only the daemon knows whether that message was answered.
        is_new_trigger = request.trigger.kind in ("new", "action")
        self.skip = result.get("claim") != "granted" if result else not is_new_trigger
        self.resumed = result is not None and result["resumed"]
        self.trigger_change = None
        self.meta = {}

        self._request = request
        self._services = services
        batch_id = result["batchId"] if result else None
        self._backlog = Backlog(services.connection, self.thread, batch_id, self._on_committed)
        self._recorder = Recorder(request, self.thread, is_offline=result is None)
        self._is_abandoned = False
        self._has_ended = False
        self._claim: Claim | None = None
        if result and not self.skip:
            self._claim = Claim(services.connection, result, request.claim_ms)
            # The daemon's reason tells the operator what to do about a read that was not complete.
            if reason := result.get("reason"):
                status = result["status"]
                log.warning("the read of %s is %s: %s", self.thread, status, reason["message"])
        self._offline_conversation = offline.conversation_from(request.trigger)

    @property
    def conversation(self) -> list[Any]:
        """The session so far, to pass to the model as it is."""
        self._check_not_skipped()
        self._need_format("conversation")
        if self.result is None:
            return self._offline_conversation
        return self.result.get("conversation") or []

    @property
    def text(self) -> str:
        """What the bot has not seen, for a bot that keeps its own history."""
        self._check_not_skipped()
        return self.result["text"] if self.result else ""

    @property
    def pending(self) -> list[types.PendingCall]:
        """The calls that earlier turns left without a result, as for an approval."""
        return self.result["pending"] if self.result else []

    @property
    def recall_tool(self) -> Any:
        """The definition of the tool `recall`, for the model's `tools` in the turn's format."""
        return recall.definition(self._need_format("recall tool"))

    @property
    def lost(self) -> bool:
        """At the last renewal or refresh, another turn had taken over. Do not post then."""
        return self._claim is not None and self._claim.lost

    def abandon(self) -> None:
        """Leaves the trigger unanswered when the turn ends, as an exception would."""
        self._is_abandoned = True

    def _add(self, messages: tuple[Any, ...]) -> Commit | None:
        self._check_open()
        return self._recorder.add([read_message(message) for message in messages])

    def _post(self, sent: Any, text: str | None) -> Commit | None:
        self._check_open()
        post = platforms.read_post(self._request.platform, sent)
        return self._recorder.post(post.id, platforms.text_of(post, text))

    def _see(self, sent: Any) -> Commit | None:
        self._check_open()
        return self._recorder.see(platforms.read_post(self._request.platform, sent).id)

    def _write(self, commit: Commit | None) -> None:
        if commit:
            self._services.outbox.send(self._backlog, commit)

    def _on_committed(self, committed: types.Committed) -> None:
        summaries = self._services.summaries
        if summaries and committed["summaryDue"]:
            summaries.note_due(committed["sessionKey"], self._request.max_chars)

    def _recall(self, query: str, limit: int | None = None) -> types.Recalled:
        params = {"thread": self.thread, "query": query, "limit": limit}
        return cast(types.Recalled, self._services.connection.call("turn.recall", params))

    def _recall_result(self, call: Any) -> Any:
        format = self._need_format("recall tool")
        call_id, query = recall.read_call(format, call)
        return recall.result(format, call_id, self._search(query) if query else recall.NO_QUERY)

    def _search(self, query: str) -> str:
        """The recall tool's text. A failure is not raised, so that the model can still answer."""
        if self._services.outage.is_hanging:
            return recall.FAILED
        try:
            found = self._recall(query)
        except ThreadmendError as error:
            log.warning("a search in %s failed: %s", self.thread, error)
            return recall.FAILED
        return found["text"] if found["matches"] else recall.NOTHING_FOUND

    def _need_format(self, what: str) -> str:
        if self._request.format is None:
            raise RuntimeError(f"this turn has no {what}; pass format= to turn()")
        return self._request.format

    def _check_not_skipped(self) -> None:
        if self.skip:
            raise RuntimeError("this turn must not answer; begin it with `if turn.skip: return`")

    def _check_open(self) -> None:
        self._check_not_skipped()
        if self._has_ended:
            raise RuntimeError("this turn has ended; record its posts inside the `with` block")

    def _renew(self) -> bool:
        if self._claim:
            self._claim.renew()
        return not self.lost

    def _refresh(self, *, read: bool) -> bool:
        self._check_open()
        if self._claim is None:
            return False
        self._services.events.catch_up()
        news = self._ask_for_news(read=read)
        if not news["changed"]:
            return False
        self._claim.follow(cast(types.Begun, news))
        if not self.lost:
            self.result = cast(types.Begun, news)
        change = news.get("triggerChange")
        if change in ("edited", "deleted"):
            self.trigger_change = change
        # The model wrote any answer that is still held before it saw the news, so drop it.
        self._recorder.draft.drop_answer()
        return True

    def _ask_for_news(self, *, read: bool) -> types.Refreshed:
        if self._services.outage.is_hanging:
            return {"changed": False}
        connection = self._services.connection
        params = {"sessionKey": self._request.session_key, "read": read}
        # The daemon gives a refresh the same deadline as this turn's turn.begin.
        timeout_ms = connection.endpoint.limit_ms("turn.begin", self._request.params)
        try:
            return connection.through_restart(lambda: self._backlog.refresh(params, timeout_ms))
        except ThreadmendError as error:
            # A conflict means a reset, after which this turn's session has no more news.
            if not isinstance(error, Unavailable) and error.code != "conflict":
                raise
            log.warning("the turn in %s was not refreshed: %s", self.thread, error)
            return {"changed": False}

    def _end(self, *, has_failed: bool) -> None:
        self._has_ended = True
        if self.skip:
            return
        if self._claim:
            self._claim.stop()
        # A turn that posted nothing counts as the answer only if it holds the claim.
        may_count_as_answered = bool(self._recorder.draft.posts) or not (self.offline or self.lost)
        try:
            if may_count_as_answered and not has_failed and not self._is_abandoned:
                self._mark_answered()
            else:
                self._leave_open()
        finally:
            # Keep the claim while a write waits, so that no replica does the work again.
            if self._claim and not self._backlog.commits:
                self._claim.release()

    def _mark_answered(self) -> None:
        meta = None
        try:
            meta = as_json(self.meta) or None
        finally:
            # Commit even if `meta` is not JSON, or the message would be answered a second time.
            self._write(self._recorder.finish(self.trigger, meta))

    def _leave_open(self) -> None:
        try:
            self._write(self._recorder.give_up())
        except ThreadmendError as error:
            # Raising here would hide the bot's own exception.
            log.error("a failed turn in %s was not recorded whole: %s", self.thread, error)


class Turn(BaseTurn):
    """What `add`, `posted` and `seen` record is on disk when they return, or in the outbox."""

    def add(self, *messages: Any) -> None:
        """Records the model's tool calls and their results, in the turn's format."""
        self._write(self._add(messages))

    def posted(self, sent: Sent, text: str | None = None) -> Sent:
        """Records a post, from what the library returned for it or from its id."""
        self._write(self._post(sent, text))
        return sent

    def seen(self, sent: Sent) -> Sent:
        """Names a post that is no part of the conversation, such as "Thinking..."."""
        self._write(self._see(sent))
        return sent

    def refresh(self, *, read: bool = False) -> bool:
        """Takes in what has happened meanwhile. True means that `conversation` is new.

        With `read`, the daemon asks the platform even if no event has told it of news.
        """
        return self._refresh(read=read)

    def recall(self, query: str, *, limit: int | None = None) -> types.Recalled:
        """Searches what this thread's readers may read, for a question or keywords."""
        return self._recall(query, limit)

    def recall_result(self, call: Any) -> Any:
        """Runs the model's call of `recall_tool`, and gives its result in the turn's format."""
        return self._recall_result(call)

    def renew(self) -> bool:
        """Asks the daemon now. False means that another turn has taken over."""
        return self._renew()
