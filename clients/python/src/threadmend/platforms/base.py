"""What the client must know of a platform."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Trigger:
    """As much of the message that woke the bot as a turn needs while the daemon is away.

    `path` is its thread's name without the platform.
    """

    event: Mapping[str, Any]
    path: str
    id: str
    author_id: str
    text: str
    # A notice, such as that of a deletion, has no message to answer. A missed mention has no event.
    kind: Literal["new", "edit", "notice", "action", "missed"] = "new"

    @classmethod
    def of_action(cls, event: Mapping[str, Any], path: str, author_id: str, text: str) -> "Trigger":
        """A click, a command or a reaction. Only the daemon can give it an id."""
        return cls(event, path, id="", author_id=author_id, text=text, kind="action")


@dataclass(frozen=True)
class Post:
    """A message that the bot posted. A bare id tells neither its thread nor its text."""

    id: str
    path: str | None = None
    text: str | None = None


class Adapter(Protocol):
    """The functions that each platform's module in this package has."""

    def read_trigger(self, event: Any) -> Trigger:
        """Raises ValueError if the event is neither about a message nor an action with a place."""

    def read_post(self, sent: Any) -> Post | None:
        """Takes what the platform's library returned for a post."""

    def read_for_push(self, event: Any) -> Mapping[str, Any] | None:
        """The event as events.push takes it, or None if it says nothing about a thread."""

    def channel_of(self, path: str) -> str:
        """The id that the platform's library posts to."""

    def where(self, path: str) -> dict[str, Any]:
        """The arguments that send an offline turn's post to this thread."""

    def thread_under(self, message_id: str) -> dict[str, Any]:
        """The arguments that open a thread under this message."""
