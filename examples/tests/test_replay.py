"""A thread went wrong, so I made it a test of my bot.

In this made-up thread, someone warns against a restart, and the bot advises one. It was saved by

    threadmend record THREAD --out restart-advice.json --with-session --anonymize --keep-words
"""

import importlib
from pathlib import Path

import pytest
from slack_bolt import Ack, BoltContext
from slack_sdk import WebClient

from harness.fake_model import FakeModel

RECORDING = Path(__file__).parent / "recordings" / "restart-advice.json"
# "What should I do?", which got the bad answer.
QUESTION = "1795431948.862000"


@pytest.fixture
def replay(threadmend_replay):
    return threadmend_replay(RECORDING, until=QUESTION)


@pytest.fixture
def slack(replay):
    return WebClient("xoxb-any", base_url=replay.slack_url)


@pytest.fixture
def model(replay, monkeypatch):
    """A bot reads these settings when it is imported."""
    with FakeModel() as model:
        settings = replay.env | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "any"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield model


def test_the_model_hears_the_warning_before_it_advises(replay, slack, model):
    importlib.import_module("slack_bot").on_message(replay.event["event"], slack)

    [seen] = model.prompts
    assert seen.in_order("The queue is stuck", "Do not restart", "What should I do?")
    assert [part.kind for part in seen.of_kind("call", "result", "picture")] == [
        "call",
        "result",
        "picture",
    ]
    assert seen.sides("Restart the worker") == []
    [post] = replay.actions()
    assert (post["thread"], post["text"]) == (replay.threads[0], "Answer number 1.")


def test_the_agent_deploys_only_after_a_click(replay, slack, model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    agent, context = importlib.import_module("slack_agent"), BoltContext(client=slack)
    mei = replay.person("U0MEI", name="Mei", thread="slack:D0MEI")

    model.next_tools = ["deploy"]
    agent.on_message(mei.post("Deploy the fix")["event"]["event"], context)
    [request] = replay.actions()
    assert list(tmp_path.glob("deploy-*.json")) == []

    agent.on_decision(Ack(), mei.click(request["messageId"], "Approve")["event"], context)
    assert len(list(tmp_path.glob("deploy-*.json"))) == 1
    assert replay.posts() == [request["text"], "Answer number 2."]
