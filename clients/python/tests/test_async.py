"""What AsyncThreadmend does in its own way."""

import asyncio

import pytest

from scene import FOLLOW_UP, QUESTION, THREAD, bot_words, eventually, is_answered, recorded


def test_tasks_answer_each_question_once_and_in_turn(async_tm, say, replay):
    async def listener(event, text):
        async with async_tm.turn("slack", event, format="openai") as turn:
            if turn.skip:
                return None
            assert await turn.renew()
            turn.posted(await asyncio.to_thread(say, turn, text))
            return bot_words(turn.conversation)

    async def main():
        async with async_tm.turn("slack", QUESTION) as turn:
            # More wait than the default executor has threads.
            waiting = asyncio.gather(*(listener(FOLLOW_UP, "Yes.") for _ in range(40)))
            turn.posted(await asyncio.to_thread(say, turn, "Nearly full."))
        return await waiting

    assert [heard for heard in asyncio.run(main()) if heard is not None] == [["Nearly full."]]
    assert replay.posts() == ["Nearly full.", "Yes."]


def test_a_cancelled_turn_records_its_posts_and_frees_the_thread(async_tm, tm, say):
    async def listener():
        async with async_tm.turn("slack", QUESTION) as turn:
            turn.posted(say(turn, "One moment."))
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(listener())
    assert recorded(tm) == ["One moment."]
    with tm.turn("slack", QUESTION) as again:
        assert not again.skip


def test_the_claim_is_renewed_while_the_event_loop_is_blocked(async_tm, relay, replay):
    async def listener():
        async with async_tm.turn("slack", QUESTION, claim_ms=900):
            eventually(lambda: len(relay.sent("turn.claim")) >= 4)
            with replay.client.turn("slack", QUESTION) as replica:
                return replica.skip

    assert asyncio.run(listener())


def test_a_begin_whose_answer_was_lost_is_repeated(async_tm, relay):
    async def listener():
        async with async_tm.turn("slack", QUESTION) as turn:
            return turn.result["claim"]

    relay.next_faults.append("lose the answer")
    assert asyncio.run(listener()) == "granted"


def test_an_outage_is_bridged_across_event_loops(async_tm, say, relay, replay):
    async def listener():
        async with async_tm.turn("slack", QUESTION) as turn:
            assert turn.offline
            turn.posted(say(turn, "Nearly full."))
        assert not await async_tm.push("slack", QUESTION)

    async def later():
        async with async_tm, async_tm.turn("slack", QUESTION) as turn:
            assert turn.skip
        return await async_tm.chat_history(sessionKey=THREAD)

    relay.faults["*"] = "cut"
    asyncio.run(listener())
    relay.faults.clear()
    assert bot_words(asyncio.run(later())["messages"]) == ["Nearly full."]
    assert is_answered(replay.client, QUESTION)
