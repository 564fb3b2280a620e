"""The example bots, each as a process that a test can kill."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .fake_discord import FakeDiscord
from .fake_slack import FakeSlack
from .loopback import eventually

HARNESS = Path(__file__).parent
EXAMPLES = HARNESS.parent.parent
FRONT_PAGE = EXAMPLES.parent / "README.md"


@dataclass(frozen=True)
class Example:
    title: str
    file: str
    chat: type | None
    has_tool: bool = True

    def __str__(self):
        return self.path.name

    @property
    def path(self):
        return EXAMPLES / self.file

    @property
    def source(self):
        return self.path.read_text()

    def script(self, _folder):
        return self.path


class PrintedExample(Example):
    """The one block of Python on a page of Markdown."""

    @property
    def source(self):
        [block] = re.findall(r"^```python\n(.*?)^```", super().source, re.DOTALL | re.MULTILINE)
        return block

    def script(self, folder):
        script = folder / "bot.py"
        script.write_text(self.source)
        return script


SLACK_PYTHON = Example("Bolt for Python", "python/slack_bot.py", FakeSlack)
SLACK_JAVASCRIPT = Example("Bolt for JavaScript", "javascript/slack-bot.js", FakeSlack)
DISCORD_PYTHON = Example("discord.py", "python/discord_bot.py", FakeDiscord)
DISCORD_JAVASCRIPT = Example("discord.js", "javascript/discord-bot.js", FakeDiscord)
DISCORD_COMMAND = Example("A slash command", "python/discord_command.py", FakeDiscord)
LANGGRAPH = Example("LangGraph", "python/langgraph_bot.py", FakeSlack)
AGENTS_SDK = Example("Agents SDK", "python/agents_sdk_bot.py", FakeSlack)
GEMINI = Example("Gemini", "python/gemini_bot.py", FakeSlack)
PYDANTIC_AI = Example("Pydantic AI", "python/pydantic_ai_bot.py", FakeSlack)
OWN_STORE = Example("Own store", "python/own_store_bot.py", FakeSlack)
PLAIN = Example("Plain bot", "python/plain_bot.py", FakeSlack)
README = PrintedExample("The README's bot", "../README.md", FakeSlack, has_tool=False)
AGENT_PYTHON = Example("Agent in Python", "python/slack_agent.py", FakeSlack)
AGENT_JAVASCRIPT = Example("Agent in JavaScript", "javascript/slack-agent.js", FakeSlack)
MEMORY_PYTHON = Example("Memory in Python", "python/memory_bot.py", FakeSlack)
MEMORY_JAVASCRIPT = Example("Memory in JavaScript", "javascript/memory-bot.js", FakeSlack)
# It needs no fake: matrix/tests runs it on a real server.
MATRIX = Example("matrix-nio", "python/matrix_bot.py", None)

BOTS = [SLACK_PYTHON, SLACK_JAVASCRIPT, DISCORD_PYTHON, DISCORD_JAVASCRIPT]
AGENTS = [AGENT_PYTHON, AGENT_JAVASCRIPT]
MEMORY_BOTS = [MEMORY_PYTHON, MEMORY_JAVASCRIPT]
RECIPES = [LANGGRAPH, AGENTS_SDK, GEMINI, PYDANTIC_AI]


class Bot:
    def __init__(self, example, folder, chat, model, daemon):
        self.chat, self.folder = chat, folder
        self.process = self.socket = None
        self.env = chat.env | {
            "PATH": os.environ["PATH"],
            "FAKE_CHAT_ADDRESS": chat.address,
            "SLACK_API_URL": f"{chat.url}/api/",
            "THREADMEND_URL": daemon.url,
            "THREADMEND_TOKEN": daemon.token,
            "ANTHROPIC_API_KEY": "example",
            "OPENAI_API_KEY": "example",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "GEMINI_API_KEY": "example",
            "GEMINI_BASE_URL": f"{model.url}/v1beta/openai/",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        script = example.script(folder)
        if script.suffix == ".py":
            self.command = [sys.executable, HARNESS / "launch.py", script]
            self.env["ANTHROPIC_BASE_URL"] = model.url
        else:
            self.command = ["node", "--import", HARNESS / "launch.js", script]
            self.env["ANTHROPIC_BASE_URL"] = f"{model.url}/v1"

    def start(self):
        connected = len(self.chat.sockets)
        # Standard output is kept free for the comparison's table.
        self.process = subprocess.Popen(self.command, env=self.env, cwd=self.folder, stdout=2)
        self.wait_until(lambda: len(self.chat.sockets) > connected, "the bot is connected")
        self.socket = self.chat.sockets[-1]

    def kill(self):
        if self.socket is not None:
            self.chat.sockets[:] = [s for s in self.chat.sockets if s is not self.socket]
            self.socket = None
        if self.process:
            self.process.kill()
            self.process.wait()

    def wait_until(self, probe, what):
        def alive_and_done():
            if self.process.poll() is not None:
                raise ChildProcessError("the bot exited")
            return probe()

        return eventually(alive_and_done, what)
