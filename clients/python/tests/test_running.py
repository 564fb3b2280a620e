"""A turn that runs for a while: steps that survive, and people who go on talking."""

import asyncio
import json

import pytest

from scene import CALL, KOFI_AGAIN, QUESTION, RESULT, ROOT, THREAD, click, recorded
from threadmend import ThreadmendError


def transcript(client):
    return json.dumps(client.chat_history(sessionKey=THREAD))


def interrupt(replay):
    """Someone says stop, and a replica tells the daemon."""
    replay.client.turn_begin(platform="slack", event=click(on=ROOT, label="Stop"))


def test_a_burst_gets_one_answer(tm, relay):
    with tm.turn("slack", QUESTION, format="openai", settle_ms=10) as turn:
        assert "Since when?" in json.dumps(turn.conversation)
    with tm.turn("slack", KOFI_AGAIN) as turn:
        assert turn.skip
    assert relay.sent("turn.begin")[0]["settleMs"] == 10


def test_a_bot_may_answer_each_message_by_itself(tm):
    with tm.turn("slack", QUESTION, format="openai", up_to_now=False) as turn:
        assert "Since when?" not in json.dumps(turn.conversation)
    with tm.turn("slack", KOFI_AGAIN) as turn:
        assert not turn.skip


def test_steps_are_stored_at_once_and_the_next_try_resumes(tm, replay):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        assert not turn.resumed
        turn.add(CALL, RESULT)
        assert "97 percent" in transcript(replay.client)
        turn.abandon()
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        assert turn.resumed
        assert CALL in turn.conversation


@pytest.mark.parametrize("fault", ["cut", "lose the answer"])
def test_steps_wait_for_the_daemon_and_arrive_once_and_in_order(tm, say, relay, fault):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        relay.faults["*"] = fault
        turn.add(CALL)
        turn.add(RESULT)
        turn.posted(say(turn, "Nearly full."))
    relay.faults.clear()
    assert tm.flush()
    assert [transcript(tm).count(each) for each in ("97 percent", "Nearly full.")] == [1, 1]


def test_a_refused_step_raises_and_the_turn_can_go_on(tm):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        with pytest.raises(ThreadmendError, match="call_1"):
            turn.add(RESULT)
        turn.add(CALL, RESULT)
    assert transcript(tm).count("97 percent") == 1


def test_a_refresh_takes_in_the_news_and_the_turn_goes_on(tm, say, relay, replay):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        turn.add(CALL, RESULT, {"role": "assistant", "content": "Written too early."})
        assert not turn.refresh()
        interrupt(replay)
        relay.next_faults += ["cut", "lose the answer"]
        assert turn.refresh()
        assert CALL in turn.conversation
        assert "Stop" in json.dumps(turn.conversation[-1])
        assert (turn.refresh(), turn.renew(), turn.trigger_change) == (False, True, None)
        turn.add({"role": "assistant", "content": "Stopped."})
        turn.posted(say(turn, "Stopped."))
    assert recorded(tm) == ["Stopped."]
    assert relay.sent("turn.commit")[0]["batchId"] == turn.result["batchId"]


def test_a_refresh_without_the_daemon_has_no_news(tm, relay, caplog):
    with tm.turn("slack", QUESTION) as turn:
        relay.faults["turn.refresh"] = "cut"
        assert not turn.refresh()
    assert "was not refreshed" in caplog.text


def test_an_async_turn_awaits_its_writes_and_its_news(async_tm, say, replay):
    async def listener():
        async with async_tm.turn("slack", QUESTION, format="anthropic") as turn:
            turn.add(CALL)
            await turn.add(RESULT)
            assert "97 percent" in transcript(replay.client)
            interrupt(replay)
            assert await turn.refresh()
            return await turn.posted(say(turn, "Stopped."))

    assert asyncio.run(listener())["ok"]
    assert recorded(replay.client) == ["Stopped."]


def test_a_refusal_that_nobody_awaited_is_raised_at_the_end(async_tm, say, replay):
    async def listener():
        async with async_tm.turn("slack", QUESTION, format="anthropic") as turn:
            turn.add(RESULT)
            turn.posted(say(turn, "Nearly full."))

    with pytest.raises(ThreadmendError, match="call_1"):
        asyncio.run(listener())
    assert recorded(replay.client) == ["Nearly full."]
