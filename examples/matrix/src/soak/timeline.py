"""The truth: each message as the server's timeline has it, at any position in that timeline."""

from dataclasses import dataclass, field

from stage.user import Json, Place, place_of

from .crashes import Outage
from .crowd import Sent

# How long an event may take from the server, through a bot, to the daemon.
PUSH_SECONDS = 3


@dataclass
class Version:
    """A message's first text, or an edit by its author."""

    text: str
    position: int
    redacted_at: int | None = None

    def stands_at(self, position: int) -> bool:
        is_redacted = self.redacted_at is not None and self.redacted_at <= position
        return self.position <= position and not is_redacted


@dataclass
class Message:
    id: str
    sender: str
    is_ours: bool
    sent: Sent
    versions: list[Version] = field(default_factory=list)

    @property
    def position(self) -> int:
        return self.versions[0].position

    def text_at(self, position: int) -> str | None:
        """None once it is redacted."""
        if not self.versions[0].stands_at(position):
            return None
        return [version for version in self.versions if version.stands_at(position)][-1].text

    def changes(self) -> list[int]:
        """The positions of its edits, and of the redactions of it and of them."""
        edits = [version.position for version in self.versions[1:]]
        return edits + [each.redacted_at for each in self.versions if each.redacted_at is not None]

    def texts_between(self, first: int, last: int) -> set[str | None]:
        first = max(first, self.position)
        later = [position for position in self.changes() if first < position <= last]
        return {self.text_at(position) for position in [first, *later]}


class Timeline:
    def __init__(
        self, events: list[Json], journal: dict[str, Sent], bot_id: str, outages: list[Outage]
    ) -> None:
        self.end = len(events)
        self.by_id: dict[str, Message] = {}
        # By the text of any version.
        self.by_text: dict[str, Message] = {}
        self._versions: dict[str, Version] = {}
        self._times = [event["origin_server_ts"] / 1000 for event in events]
        self._outages = outages

        if lost := journal.keys() - {event["event_id"] for event in events}:
            raise RuntimeError(f"the server's timeline lacks {lost}")
        for position, event in enumerate(events):
            if event["type"] == "m.room.message":
                # What the crowd did not send is an answer of the bot.
                sent = journal.get(event["event_id"])
                sent = sent or Sent(place_of(event), event["content"]["body"])
                self._add(event, position, sent, is_ours=event["sender"] == bot_id)
            elif event["type"] == "m.room.redaction":
                target = event["content"].get("redacts") or event["redacts"]
                if target in self._versions:
                    self._versions[target].redacted_at = position

    def conversation(self, place: Place) -> list[Message]:
        """What threadmend must know of a room or a thread, in order."""
        return [
            message
            for message in self.by_id.values()
            if (message.sent.place == place or message.id == place.root)
            and not message.sent.is_noise
        ]

    def was_pushed(self, position: int, by: float) -> bool:
        """Whether the daemon must have heard of this edit or redaction by that time."""
        start, end = self._times[position], self._times[position] + PUSH_SECONDS
        return end <= by and not any(outage.overlaps(start, end) for outage in self._outages)

    def _add(self, event: Json, position: int, sent: Sent, *, is_ours: bool) -> None:
        if sent.edit_of:
            message = self.by_id[sent.edit_of]
        else:
            message = Message(event["event_id"], event["sender"], is_ours, sent)
            self.by_id[message.id] = message
        self.by_text[sent.text] = message
        if event["sender"] == message.sender:
            self._versions[event["event_id"]] = Version(sent.text, position)
            message.versions.append(self._versions[event["event_id"]])
