"""One example bot with all that it needs, and the way to ask it something."""

from contextlib import ExitStack
from dataclasses import dataclass

from .bot import Bot
from .daemon import Daemon
from .fake_model import FakeModel
from .prompt import Prompt


@dataclass
class Answer:
    id: str
    text: str
    prompt: Prompt


class Stage:
    def __init__(self, example, folder):
        self.example, self._folder = example, folder

    def __enter__(self):
        with ExitStack() as stack:
            self.chat = stack.enter_context(self.example.chat())
            self.model = stack.enter_context(FakeModel())
            self.daemon = Daemon(self._folder, self.chat)
            stack.callback(self.daemon.kill)
            self.daemon.start()
            self.bot = self.new_bot()
            stack.callback(self.bot.kill)
            self.bot.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def new_bot(self):
        return Bot(self.example, self._folder, self.chat, self.model, self.daemon)

    def address(self, place, text, picture=None, bots=None, asker="Ines"):
        """Someone writes to the bot: with a mention, except in a DM."""
        if place.kind != "dm":
            text = f"{self.chat.bot_mention} {text}"
        question = self.chat.store(place, asker, text, picture)
        self.chat.deliver(place, question, bots and [bot.socket for bot in bots])
        return question

    def ask(self, place, text, picture=None, bots=None, asker="Ines"):
        """Addresses the bot and waits for its answer, which must come in the right place."""
        before, refused_before = len(self.chat.answers), len(self.model.refusals)

        def is_answered():
            assert self.model.refusals[refused_before:] == [], self.model.refusals[-1]
            return len(self.chat.answers) > before

        question = self.address(place, text, picture, bots, asker)
        self.bot.wait_until(is_answered, f"{text!r} is answered")
        answered_in, post = self.chat.answers[before]
        assert answered_in is self.chat.place_for_answer(place, question)
        return Answer(post.id, post.text, self.model.prompt_for[post.text])

    def wait_for_commit(self, place, answer):
        def is_committed():
            turns = self.daemon.call("turns.list", sessionKey=self.chat.name_of(place))["turns"]
            return any(answer.id in turn["answers"] for turn in turns)

        self.bot.wait_until(is_committed, "the turn is committed")

    def wait_for_turns(self, place, count):
        def committed():
            return self.daemon.call("turns.list", sessionKey=self.chat.name_of(place))["total"]

        self.bot.wait_until(lambda: committed() >= count, f"{count} turns are committed")
