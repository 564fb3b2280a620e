"""An example bot as a process of its own, which a test can kill."""

import subprocess
import sys
from pathlib import Path

from loopback import PATIENCE_SECONDS, eventually

TESTS = Path(__file__).parent


class Bot:
    def __init__(self, folder, chat, model, daemon):
        self.chat, self.model, self.process = chat, model, None
        self.state = folder / "bot"
        self.launcher = [sys.executable, TESTS / "launch.py", f"{chat.platform}_bot"]
        self.env = chat.env | {
            "PYTHONPATH": str(TESTS.parent),
            "BOT_STATE_DIR": str(self.state),
            "THREADMEND_URL": f"http://{daemon.address}",
            "THREADMEND_TOKEN": daemon.env["THREADMEND_TOKEN"],
            "SLACK_API_URL": f"{chat.url}/api/",
            "FAKE_CHAT_ADDRESS": chat.address,
            "FAKE_MODEL_URL": model.url,
        }

    def start(self):
        self.process = subprocess.Popen([*self.launcher, "run"], env=self.env)
        self.wait_until(lambda: self.chat.socket is not None, "the bot is connected")

    def kill(self):
        self.chat.socket = None
        if self.process:
            self.process.kill()
            self.process.wait()

    def command(self, *words):
        subprocess.run([*self.launcher, *words], env=self.env, check=True, timeout=PATIENCE_SECONDS)

    def post(self, text):
        """Has the bot start a thread, and returns that thread."""
        self.command("post", self.chat.channel, text)
        return list(self.chat.threads.values())[-1]

    def ask(self, thread, text):
        """Mentions the bot, waits for its answer and returns the model's input."""
        answers = len(thread.by_bot())
        self.chat.mention(thread, "Ines", text)
        self.wait_for_answers(thread, answers + 1)
        return self.model.inputs[-1]

    def wait_for_answers(self, thread, count):
        self.wait_until(lambda: len(thread.by_bot()) >= count, f"the bot has posted {count} times")

    def wait_until(self, probe, what):
        def alive_and_done():
            assert self.process.poll() is None, "the bot exited"
            return probe()

        return eventually(alive_and_done, what)

    def outbox(self):
        return list(self.state.glob("outbox/*/*.json"))
