"""Turns for the mentions that nobody answered. Kofi has asked twice, and Ines once between."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scene import DATA, FOLLOW_UP, KOFI_AGAIN, QUESTION, ROOT, THREAD, recorded
from threadmend import Unavailable

# The recording is older than the default of a day.
EVER = {"max_age_ms": 1_500_000_000_000}
KOFI, INES = QUESTION["ts"], FOLLOW_UP["ts"]


@pytest.fixture
def replay(threadmend_replay):
    replay = threadmend_replay(DATA / "slack-mentions.json")
    replay.client.threads_sync(thread=THREAD)
    return replay


@pytest.fixture
def catch_up(say):
    def catch_up(client, **options):
        """Answers all that is missed, and gives the turns' triggers."""
        triggers = []
        for missed in client.missed_turns(**EVER, **options):
            with missed as turn:
                if not turn.skip:
                    turn.posted(say(turn, f"About {turn.trigger}."))
                    triggers.append(turn.trigger)
        return triggers

    return catch_up


def claim_and_die(replay, claim_ms):
    params = {"thread": THREAD, "trigger": KOFI, "upToNow": True, "ownPosts": True}
    assert replay.client.turn_begin(**params, claimMs=claim_ms)["claim"] == "granted"


def test_each_asker_gets_one_turn_oldest_first(tm, say):
    heard = []
    for missed in tm.missed_turns(format="anthropic", **EVER):
        with missed as turn:
            assert (turn.where, turn.channel) == ({"channel": "C0OPS", "thread_ts": ROOT}, "C0OPS")
            assert "Since when?" in json.dumps(turn.conversation)
            heard.append((missed.mention["author"]["name"], turn.trigger))
            turn.posted(say(turn, f"Answer {len(heard)}."))
    assert heard == [("Kofi", KOFI), ("Ines", INES)]
    assert recorded(tm) == ["Answer 1.", "Answer 2."]
    assert list(tm.missed_turns(**EVER)) == []


def test_without_up_to_now_the_askers_last_mention_is_the_trigger(tm, catch_up):
    assert catch_up(tm, up_to_now=False) == [KOFI_AGAIN["ts"], INES]
    assert list(tm.missed_turns(**EVER)) == []


def test_two_replicas_answer_each_mention_once(tm, replay, catch_up):
    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(catch_up, [tm, replay.client])
    assert sorted(ours + theirs) == [KOFI, INES]
    assert len(replay.posts()) == 2


def test_a_dead_replicas_claim_is_waited_out(tm, replay, catch_up):
    claim_and_die(replay, claim_ms=1500)
    assert catch_up(tm) == [KOFI, INES]


def test_a_claim_that_outlasts_the_wait_is_logged_and_skipped(tm, replay, catch_up, caplog):
    claim_and_die(replay, claim_ms=60_000)
    assert catch_up(tm, wait_ms=0, deadline_ms=100) == []
    assert caplog.text.count("is left unanswered") == 2


def test_an_answer_that_was_not_recorded_is_not_given_again(tm, slack, caplog):
    slack.chat_postMessage(channel="C0OPS", thread_ts=ROOT, text="At 97 percent.")
    assert list(tm.missed_turns(**EVER)) == list(tm.missed_turns(**EVER)) == []
    assert caplog.text.count(f"{INES} in {THREAD} is passed over") == 1


def test_nor_is_one_that_was_posted_after_the_listing(tm, slack):
    missed = next(tm.missed_turns(**EVER))
    slack.chat_postMessage(channel="C0OPS", thread_ts=ROOT, text="At 97 percent.")
    with missed as turn:
        assert turn.skip
    with tm.turn("slack", FOLLOW_UP, wait_ms=0, deadline_ms=1000) as turn:
        assert not turn.skip


def test_it_goes_on_until_the_pass_has_finished_and_logs_the_gaps(tm, relay, caplog):
    reason = {"code": "forbidden", "message": "invite the bot"}
    gaps = {"notCovered": ["Old threads."], "uncheckedReasons": [{"thread": "t", "reason": reason}]}
    changes = [{"missed": [], "finished": False}, {"finished": False}, gaps | {"finished": True}]
    relay.next_changes["threads.missed"] = changes

    assert [missed.mention["messageId"] for missed in tm.missed_turns(**EVER)] == [KOFI, INES]
    assert changes == []
    assert (caplog.text.count("Old threads."), caplog.text.count("t (invite the bot)")) == (1, 1)


def test_it_waits_through_a_restart_and_never_answers_offline(tm, relay):
    relay.next_faults = ["cut", "cut"]
    missed = next(tm.missed_turns(**EVER))
    relay.faults["*"] = "cut"
    with pytest.raises(Unavailable), missed:
        pytest.fail("the turn ran without a claim")
    with pytest.raises(Unavailable):
        next(tm.missed_turns())


def test_options_narrow_it_and_wrong_ones_are_refused(tm, catch_up):
    assert list(tm.missed_turns()) == list(tm.missed_turns(platform="discord", **EVER)) == []
    for wrong in ({"session_key": "k"}, {"formats": "openai"}):
        with pytest.raises(TypeError, match=next(iter(wrong))):
            next(tm.missed_turns(**wrong))
    assert catch_up(tm, platform="slack", account="default") == [KOFI, INES]


def test_the_async_client_catches_up_too(async_tm, replay, say):
    claim_and_die(replay, claim_ms=1000)

    async def catch_up():
        async for missed in async_tm.missed_turns(format="openai", **EVER):
            async with missed as turn:
                await turn.posted(say(turn, turn.trigger))

    asyncio.run(catch_up())
    assert replay.posts() == [KOFI, INES]
