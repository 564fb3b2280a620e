"""A thread went wrong, so I made it a test of my bot.

In this made-up thread, someone warns against a restart, and the bot advises one. It was saved by

    threadmend record THREAD --out restart-advice.json --with-session --anonymize --keep-words
"""

import importlib
from pathlib import Path

from slack_sdk import WebClient

from harness.fake_model import FakeModel

RECORDING = Path(__file__).parent / "recordings" / "restart-advice.json"
# "What should I do?", which got the bad answer.
QUESTION = "1795431948.862000"


def test_the_model_hears_the_warning_before_it_advises(threadmend_replay, monkeypatch):
    replay = threadmend_replay(RECORDING, until=QUESTION)
    slack = WebClient("xoxb-any", base_url=replay.slack_url)

    with FakeModel() as model:
        settings = replay.env | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "any"}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        # The bot reads its settings when it is imported.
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
