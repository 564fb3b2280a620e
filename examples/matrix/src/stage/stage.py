"""All the parts together, and the way to ask the bot something."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .bot import Bot
from .daemon import Daemon
from .model import Model
from .process import wait_until
from .prompt import Line
from .synapse import Synapse
from .user import Place, User, place_of


@dataclass(frozen=True)
class Answer:
    text: str
    prompt: list[Line]


@dataclass(frozen=True)
class Stage:
    synapse: Synapse
    daemon: Daemon
    model: Model
    replicas: list[Bot]
    # The bot's account.
    mender: User
    ines: User
    kofi: User
    # The three are in it, and the daemon follows its threads.
    room: Place

    def ask(self, person: User, place: Place, text: str) -> Answer:
        return self.answer_to(place, person.say(place, text, to=self.mender))

    def answer_to(self, place: Place, question: str) -> Answer:
        """Waits until the bot has committed its turn, and reads its post from the server."""
        wait_until(lambda: self._answers(place, question), "the bot has answered", pause=0.25)
        [answer] = self._answers(place, question)
        post = self.mender.request("GET", f"rooms/{place.room}/event/{answer}")
        if place_of(post) != place:
            raise RuntimeError(f"the bot answered in {place_of(post).name}, not in {place.name}")
        text = post["content"]["body"]
        return Answer(text, self.model.prompt_for(text))

    def _answers(self, place: Place, question: str) -> list[str]:
        for process in (self.daemon, *self.replicas):
            process.check_alive()
        if self.model.refusals:
            raise RuntimeError(f"the model refused a conversation: {self.model.refusals[0]}")
        sessions = self.daemon.client.sessions_list(limit=1000)["sessions"]
        if all(session["key"] != place.name for session in sessions):
            return []
        turns = self.daemon.client.turns_list(sessionKey=place.name)["turns"]
        return [post for t in turns if t.get("trigger") == question for post in t["answers"]]


@contextmanager
def running_stage(folder: Path, replica_count: int = 1) -> Iterator[Stage]:
    with ExitStack() as cleanup:
        synapse = Synapse(folder / "synapse")
        cleanup.callback(synapse.kill)
        synapse.start()
        mender, ines, kofi = (synapse.register(name) for name in ("Mender", "Ines", "Kofi"))
        room = ines.create_room(kofi, mender, name="Operations")

        model = Model()
        cleanup.callback(model.close)
        daemon = Daemon(folder, mender, [room.room])
        replicas = [
            Bot(f"bot-{n + 1}", folder, mender, daemon, model) for n in range(replica_count)
        ]
        for process in (daemon, *replicas):
            cleanup.callback(process.kill)
            process.start()
        yield Stage(synapse, daemon, model, replicas, mender, ines, kofi, room)
