"""Makes writes out of the bot's calls of `add`, `posted` and `seen`."""

from dataclasses import replace
from typing import Any

from .commit import Commit
from .draft import Draft
from .messages import Message, post_turn
from .options import TurnRequest


class Recorder:
    """Each method gives the write to send now, if there is one.

    An offline turn has no batch to record under, so its writes are held for one commit at its end.
    """

    def __init__(self, request: TurnRequest, thread: str, *, is_offline: bool) -> None:
        self.draft = Draft()
        self._request = request
        self._thread = thread
        self._is_offline = is_offline
        self._held_turns: list[Message] = []
        self._held_seen: list[str] = []

    def add(self, messages: list[Message]) -> Commit | None:
        turns = self.draft.add(messages)
        return self._record(self._commit(turns, posts=[], seen=[])) if turns else None

    def post(self, message_id: str, text: str) -> Commit | None:
        # Drop what is held for this id, so that an edited post is recorded with its last text.
        self._held_turns = [
            turn for turn in self._held_turns if turn.get("messageId") != message_id
        ]
        self._held_seen = [seen for seen in self._held_seen if seen != message_id]
        turns, posts = [self.draft.post(message_id, text)], [post_turn(message_id, text)]
        return self._record(self._commit(turns, posts, seen=[]))

    def see(self, message_id: str) -> Commit | None:
        return self._record(self._commit(turns=[], posts=[], seen=[message_id]))

    def finish(self, trigger: str | None, meta: dict[str, Any] | None) -> Commit:
        """The commit that answers the trigger."""
        turns = [*self._held_turns, *self.draft.take_answer()]
        commit = self._commit(turns, self.draft.posts, self._held_seen)
        return replace(commit, trigger=trigger, meta=meta)

    def give_up(self) -> Commit | None:
        """The writes that an offline turn has held, as a commit that answers nothing."""
        if not self._held_turns and not self._held_seen:
            return None
        return self._commit(self._held_turns, self.draft.posts, self._held_seen)

    def _commit(self, turns: list[Message], posts: list[Message], seen: list[str]) -> Commit:
        request = self._request
        return Commit(
            self._thread, request.session_key, turns, posts, seen, request.format, request.share
        )

    def _record(self, commit: Commit) -> Commit | None:
        if not self._is_offline:
            return replace(commit, is_interim=True)
        self._held_turns += commit.turns
        self._held_seen += commit.seen
        return None
