"""Turns what the bot does into writes."""

from dataclasses import replace
from typing import Any

from .commit import Commit
from .draft import Draft
from .messages import Message, post_turn
from .options import TurnRequest


class Recorder:
    """Each method gives the write to send now, if there is one.

    An offline turn has no batch to record under, so it collects all for one commit at its end.
    """

    def __init__(self, request: TurnRequest, thread: str, *, is_offline: bool) -> None:
        self.draft = Draft()
        self._request = request
        self._thread = thread
        self._is_offline = is_offline
        self._turns: list[Message] = []
        self._seen: list[str] = []

    def add(self, messages: list[Message]) -> Commit | None:
        turns = self.draft.add(messages)
        return self._record(self._commit(turns, posts=[], seen=[])) if turns else None

    def post(self, message_id: str, text: str) -> Commit | None:
        # A post that was edited stands once, with its last text.
        self._turns = [turn for turn in self._turns if turn.get("messageId") != message_id]
        self._seen = [seen for seen in self._seen if seen != message_id]
        turns, posts = [self.draft.post(message_id, text)], [post_turn(message_id, text)]
        return self._record(self._commit(turns, posts, seen=[]))

    def see(self, message_id: str) -> Commit | None:
        return self._record(self._commit(turns=[], posts=[], seen=[message_id]))

    def finish(self, trigger: str | None, meta: dict[str, Any] | None) -> Commit:
        """The commit that answers the trigger."""
        turns = [*self._turns, *self.draft.take_answer()]
        commit = self._commit(turns, self.draft.posts, self._seen)
        return replace(commit, trigger=trigger, meta=meta)

    def give_up(self) -> Commit | None:
        """What is still to be written of a turn that leaves its trigger open."""
        if not self._turns and not self._seen:
            return None
        return self._commit(self._turns, self.draft.posts, self._seen)

    def _commit(self, turns: list[Message], posts: list[Message], seen: list[str]) -> Commit:
        request = self._request
        return Commit(
            self._thread, request.session_key, turns, posts, seen, request.format, request.share
        )

    def _record(self, commit: Commit) -> Commit | None:
        if not self._is_offline:
            return replace(commit, is_interim=True)
        self._turns += commit.turns
        self._seen += commit.seen
        return None
