"""Summaries of what the budget cuts, written by the function that the client was given."""

import asyncio
import json
import threading

import pytest

from scene import DATA, IN_THREAD, THREAD, eventually, is_answered
from threadmend import SUMMARY_INSTRUCTION, AsyncThreadmend, Threadmend, summaries

SMALL = {"format": "openai", "max_chars": 1000}
FIRST = IN_THREAD | {"ts": "1770000020.000100", "user": "U0KOFI", "text": "How full is its disk?"}
SECOND = IN_THREAD | {"ts": "1770000030.000100", "user": "U0KOFI", "text": "What does this say?"}


@pytest.fixture
def replay(threadmend_replay):
    return threadmend_replay(DATA / "slack-long-thread.json")


@pytest.fixture
def client_with(replay, relay):
    def client_with(summarize, kind=Threadmend, **options):
        return kind(relay.url, replay.env["THREADMEND_TOKEN"], summarize=summarize, **options)

    return client_with


def take_turn(tm, event=FIRST, **options):
    with tm.turn("slack", event, up_to_now=False, **SMALL | options) as turn:
        return json.dumps(turn.conversation)


def is_due(replay):
    return bool(replay.client.summary_begin(sessionKey=THREAD).get("summaryId"))


def test_the_model_sums_up_until_none_is_due_and_the_next_turn_has_it(client_with, replay):
    prompts = []

    def summarize(prompt):
        prompts.append(prompt)
        return f"Summary {len(prompts)}."

    with client_with(summarize) as tm:
        take_turn(tm)

    assert all(prompt.startswith(SUMMARY_INSTRUCTION) for prompt in prompts)
    assert "Attempt 1 stopped" in prompts[0]
    assert "Summary 1." in prompts[1]
    assert not is_due(replay)
    assert f"Summary {len(prompts)}." in take_turn(replay.client, SECOND)


def test_nothing_is_summed_up_without_a_cut_or_a_function(client_with, tm, relay):
    with client_with(pytest.fail) as summing:
        take_turn(summing, max_chars=100_000)
    take_turn(tm, SECOND)
    assert relay.sent("summary.begin") == []


def test_no_turn_waits_for_a_summary_and_one_replica_writes_it(client_with, relay):
    asked, may_answer = threading.Event(), threading.Event()

    def slow_model(prompt):
        asked.set()
        may_answer.wait(10)
        return "Backups fail."

    replicas_prompts = []
    with client_with(slow_model) as tm:
        take_turn(tm)
        assert asked.wait(10)
        with client_with(replicas_prompts.append) as replica:
            take_turn(replica, SECOND)
        assert (len(relay.sent("summary.begin")), relay.sent("summary.commit")) == (2, [])
        may_answer.set()
    assert replicas_prompts == []


@pytest.mark.parametrize("model", [lambda prompt: 1 / 0, lambda prompt: " "])
def test_a_failure_is_logged_and_a_later_turn_tries_again(
    model, client_with, replay, monkeypatch, caplog
):
    monkeypatch.setattr(summaries, "CLAIM_MS", 1)
    with client_with(model) as tm:
        take_turn(tm)
    assert f"no summary was written for {THREAD}" in caplog.text
    assert is_answered(replay.client, FIRST)

    with client_with(lambda prompt: "Backups fail.") as tm:
        take_turn(tm, SECOND)
    assert not is_due(replay)


def test_it_begins_again_when_the_source_has_changed(client_with, replay):
    prompts = []

    def summarize(prompt):
        if not prompts:
            replay.client.users_erase(platform="slack", userId="U0MEI")
        prompts.append(prompt)
        return "Backups fail."

    with client_with(summarize) as tm:
        take_turn(tm)
    assert ["Attempt 1 stopped" in prompt for prompt in prompts[:2]] == [True, False]
    assert ("Attempt 2 stopped" in prompts[1], "Backups fail." in prompts[1]) == (True, False)
    assert not is_due(replay)


def test_the_instruction_can_be_replaced_and_a_long_summary_is_cut(client_with, relay, caplog):
    with client_with(
        lambda prompt: prompt[:9] + "😀" * 9000, summary_instruction="Be brief."
    ) as tm:
        take_turn(tm)
    assert relay.sent("summary.commit")[0]["text"] == "Be brief." + "😀" * 7991
    assert "no summary" not in caplog.text


def test_a_commit_that_waited_for_the_daemon_starts_a_summary_too(client_with, relay):
    relay.faults["turn.commit"] = "cut"
    with client_with(lambda prompt: "Backups fail.") as tm:
        take_turn(tm)
        relay.faults.clear()
        eventually(lambda: relay.sent("summary.commit"))


def test_the_async_client_runs_an_async_function_on_the_bots_loop(client_with, replay):
    loops = set()

    async def summarize(prompt):
        loops.add(asyncio.get_running_loop())
        return "Backups fail."

    async def main():
        async with client_with(summarize, AsyncThreadmend) as tm, tm.turn("slack", FIRST, **SMALL):
            return asyncio.get_running_loop()

    assert {asyncio.run(main())} == loops
    assert not is_due(replay)
    with pytest.raises(TypeError, match="AsyncThreadmend"):
        client_with(summarize)
