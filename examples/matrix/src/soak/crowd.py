"""People who post, ask, edit and redact at random, and the journal of what they sent."""

from dataclasses import dataclass, replace
from random import Random

from stage.stage import Stage
from stage.user import Place, User

YEAR_2001_MS = 1_000_000_000_000
DAY_MS = 86_400_000
BUSY_THREADS = 4


@dataclass(frozen=True)
class Sent:
    """A redaction wipes an event on the server, so its text and place are noted here."""

    place: Place
    # No two messages or edits have the same.
    text: str
    is_question: bool = False
    is_backdated: bool = False
    # Another bot's post in a thread, which no conversation may have.
    is_noise: bool = False
    edit_of: str | None = None


class Crowd:
    def __init__(self, stage: Stage, random: Random) -> None:
        self.journal: dict[str, Sent] = {}
        self.threads: list[Place] = []
        self._stage = stage
        self._random = random
        # Who wrote each of people's messages and edits that is not redacted.
        self._authors: dict[str, User] = {}

        lena, self._other_bot = (stage.synapse.register(name) for name in ("Lena", "Builder"))
        bridged = stage.synapse.register_bridged("Omar")
        for user in (lena, bridged, self._other_bot):
            stage.ines.request("POST", f"rooms/{stage.room.room}/invite", {"user_id": user.id})
            user.request("POST", f"join/{stage.room.room}", {})
        self._people = [stage.ines, stage.kofi, lena, bridged]
        for _ in range(BUSY_THREADS):
            self._start_thread()

    def act(self) -> None:
        weights = {
            self._post: 48,
            self._ask: 16,
            self._edit: 15,
            self._redact: 9,
            self._start_thread: 2,
            self._post_as_another_bot: 4,
            self._react: 4,
            self._edit_anothers_message: 2,
        }
        [action] = self._random.choices(list(weights), list(weights.values()))
        action()

    def ask_in(self, place: Place) -> str:
        return self._say(self._stage.ines, place, is_question=True)

    def _post(self) -> None:
        self._say(self._random.choice(self._people), self._some_place())

    def _ask(self) -> None:
        self._say(self._random.choice(self._people), self._some_place(), is_question=True)

    def _start_thread(self) -> None:
        """Some roots are the bot's own, as from a scheduled job."""
        author = self._random.choice([*self._people, self._stage.mender])
        self.threads.append(self._stage.room.thread(self._say(author, self._stage.room)))

    def _edit(self) -> None:
        if target := self._some_message():
            self._send_edit(self._authors[target], target)

    def _edit_anothers_message(self) -> None:
        """The server accepts such an edit, and every reader must ignore it."""
        if target := self._some_message():
            others = [person for person in self._people if person != self._authors[target]]
            self._send_edit(self._random.choice(others), target)

    def _redact(self) -> None:
        """Redacting an edit brings the text before it back."""
        if target := self._recent(list(self._authors)):
            self._authors.pop(target).redact(self._stage.room, target)

    def _post_as_another_bot(self) -> None:
        sent = Sent(self._random.choice(self._busy_threads()), self._new_text(), is_noise=True)
        self.journal[self._other_bot.say(sent.place, sent.text, msgtype="m.notice")] = sent

    def _react(self) -> None:
        if target := self._some_message():
            # The server refuses the same reaction twice.
            key = str(self._random.random())
            relation = {"rel_type": "m.annotation", "event_id": target, "key": key}
            self._stage.kofi.send(self._stage.room.room, "m.reaction", {"m.relates_to": relation})

    def _say(self, author: User, place: Place, *, is_question: bool = False) -> str:
        # The word makes the stand-in model call its tool.
        text = self._new_text() + (" time" if is_question and self._random.random() < 0.2 else "")
        dated = YEAR_2001_MS + self._random.randrange(DAY_MS) if author.is_bridged else None
        to = self._stage.mender if is_question else None
        event_id = author.say(place, text, to=to, dated=dated)
        self.journal[event_id] = Sent(place, text, is_question, is_backdated=dated is not None)
        if author in self._people:
            self._authors[event_id] = author
        return event_id

    def _send_edit(self, editor: User, target: str) -> None:
        sent = replace(self.journal[target], text=self._new_text(), edit_of=target)
        to = self._stage.mender if sent.is_question else None
        event_id = editor.edit(sent.place, target, sent.text, to=to)
        self.journal[event_id] = sent
        self._authors[event_id] = editor

    def _new_text(self) -> str:
        return f"text{len(self.journal)}"

    def _some_place(self) -> Place:
        if self._random.random() < 0.05:
            return self._random.choice(self.threads)
        return self._random.choice([self._stage.room, *self._busy_threads()])

    def _busy_threads(self) -> list[Place]:
        """The first thread stays busy, so that one grows to several pages."""
        return [self.threads[0], *self.threads[1:][-(BUSY_THREADS - 1) :]]

    def _some_message(self) -> str | None:
        return self._recent([each for each in self._authors if not self.journal[each].edit_of])

    def _recent(self, event_ids: list[str]) -> str | None:
        """Mostly one of the newest, and sometimes one of any age."""
        choices = event_ids if self._random.random() < 0.2 else event_ids[-20:]
        return self._random.choice(choices) if choices else None
