"""One soak: people ask in 200 workspaces while the cluster is disrupted."""

import itertools
import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace

from threadmend import Threadmend

from harness.bot import EXAMPLES, Bot, Example
from harness.fake_model import FakeModel, Reply
from harness.loopback import eventually

from .cluster import Cluster
from .postgres import Postgres
from .verdict import Disruption, Evidence, Question
from .workspaces import ROOT, Workspaces

REPLICA = Example("Many workspaces", "tests/postgres_soak/replica.py", Workspaces)
QUESTIONS_A_SECOND = 4
CALM_SECONDS = 4
QUESTION = re.compile(r"Question \d+\?")


def model_with_a_tool(prompt, reply_id):
    """It calls its tool once a turn. Its answer names the question."""
    if prompt.parts[-1].kind != "result":
        return Reply(reply_id, "", prompt.tools[0])
    asked = QUESTION.findall(" ".join(part.value for part in prompt.of_kind("user")))
    return Reply(reply_id, f"To {asked[-1]} I say {reply_id}.")


def names_in(messages):
    """Of each tool call, each result and each answer, in a commit or in a history."""
    for message in messages:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if call := re.search(r"call_reply_\d+", json.dumps(block)):
                yield f"{'call' if message['role'] == 'assistant' else 'result'} {call[0]}"
            elif message["role"] == "assistant" and block.get("text"):
                yield block["text"]


class Soak:
    def __init__(self, folder, seed, deadline_ms):
        self._folder, self._seed, self._deadline_ms = folder, seed, deadline_ms
        self._questions, self._disruptions = {}, []
        self._last_in = {}
        self._answers_seen = 0

    def run(self, seconds):
        with ExitStack() as stack:
            self._chat = stack.enter_context(Workspaces())
            self._model = stack.enter_context(FakeModel())
            self._model.script = model_with_a_tool
            postgres = stack.enter_context(Postgres())
            self._cluster = Cluster(self._folder, self._chat, postgres, random.Random(self._seed))
            stack.callback(self._cluster.kill)
            self._cluster.start()
            for first in range(2):
                replica = self._replica(first)
                stack.callback(replica.kill)
                replica.start()
            self._disrupt_under_load(seconds)
            return self._evidence()

    def _replica(self, first):
        """Each begins with another daemon, so that their claims meet only in the store."""
        daemons = self._cluster.daemons
        urls = ",".join(daemon.url for daemon in daemons[first:] + daemons[:first])
        listed = SimpleNamespace(url=urls, token=daemons[0].token)
        replica = Bot(REPLICA, self._folder, self._chat, self._model, listed)
        del replica.env["SLACK_BOT_TOKEN"]
        replica.env["PYTHONPATH"] = f"{EXAMPLES / 'python'}:{EXAMPLES / 'tests'}"
        replica.env |= {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "example"}
        replica.env |= {"SLACK_SIGNING_SECRET": "example"}
        replica.env["DEADLINE_MS"] = str(self._deadline_ms or "")
        return replica

    def _disrupt_under_load(self, seconds):
        cluster, end, stop = self._cluster, time.monotonic() + seconds, threading.Event()
        kinds = [cluster.rolling_restart, cluster.kill_one, cluster.pause_one]
        kinds += [cluster.wipe_one, cluster.restart_database]
        people = threading.Thread(target=self._ask_until, args=[stop])
        people.start()
        try:
            for number, disrupt in enumerate(itertools.cycle(kinds)):
                time.sleep(CALM_SECONDS)
                began = time.monotonic()
                if began > end and number >= len(kinds):
                    break
                disrupt()
                self._disruptions.append(Disruption(disrupt.__name__, began, time.monotonic()))
        finally:
            stop.set()
            people.join()

    def _ask_until(self, stop):
        chance, chat = random.Random(self._seed), self._chat
        while not stop.wait(1 / QUESTIONS_A_SECOND):
            self._note_answers()
            # One turn would answer two open questions of a thread.
            thread = chance.choice(chat.threads)
            if thread.id not in self._last_in or self._last_in[thread.id].answers:
                text = f"Question {len(self._questions)}?"
                question = Question(text, chat.name_of(thread), time.monotonic())
                self._questions[question.text] = self._last_in[thread.id] = question
                chat.say(thread, "Ines", f"{chat.bot_mention} {question.text}")

    def _note_answers(self):
        for _, post in self._chat.answers[self._answers_seen :]:
            self._answers_seen += 1
            question = self._questions[QUESTION.search(post.text)[0]]
            question.answered_at = time.monotonic()
            question.answers.append(bool(self._model.prompt_for[post.text].sides(ROOT)))

    def _acknowledged(self):
        files = self._folder.glob("replica-*/acknowledged.jsonl")
        # The last line may be half written.
        lines = (line for file in files for line in file.read_text().split("\n")[:-1])
        return {name for line in lines for name in names_in(json.loads(line))}

    def _posts(self):
        return {post.text for _, post in self._chat.answers}

    def _has_settled(self):
        self._note_answers()
        is_all_answered = all(question.answers for question in self._questions.values())
        return is_all_answered and self._posts() <= self._acknowledged()

    def _evidence(self):
        # What is still open after this wait is named as a fault.
        with suppress(TimeoutError):
            eventually(self._has_settled, "all is answered and recorded")
        questions, posts, acknowledged = (
            self._questions.values(),
            self._posts(),
            self._acknowledged(),
        )
        daemons = dict(enumerate(self._cluster.daemons))
        stored = {f"daemon {n}": self._stored_at(daemon) for n, daemon in daemons.items()}
        self._cluster.start_from_the_database_alone()
        stored |= {f"wiped daemon {n}": self._stored_at(daemon) for n, daemon in daemons.items()}
        logs = [log.read_text() for log in self._folder.glob("daemon-*/log")]
        logged = "".join(logs).splitlines()
        return Evidence(list(questions), self._disruptions, posts, acknowledged, stored, logged)

    def _stored_at(self, daemon):
        tm, stored = Threadmend(daemon.url, daemon.token), Counter()
        for row in tm.sessions_list(limit=1000)["sessions"]:
            stored.update(names_in(tm.chat_history(sessionKey=row["key"], limit=1000)["messages"]))
        return stored
