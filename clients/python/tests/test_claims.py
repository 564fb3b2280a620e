"""How replicas take turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from scene import FOLLOW_UP, QUESTION, THREAD, bot_words, eventually, is_answered, recorded
from threadmend import Threadmend, ThreadmendError


def test_of_many_replicas_with_one_event_one_answers(tm, say, replay):
    def listener(_):
        with tm.turn("slack", QUESTION) as turn:
            if not turn.skip:
                turn.posted(say(turn, "Nearly full."))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(listener, range(12)))
    assert replay.posts() == ["Nearly full."]


def test_a_skipped_turn_says_why_and_leaves_the_claim_alone(tm, relay, replay):
    with replay.client.turn("slack", QUESTION), tm.turn("slack", QUESTION) as turn:
        assert (turn.skip, turn.result["claim"]) == (True, "duplicate")
    with tm.turn("slack", QUESTION) as turn:
        assert (turn.skip, turn.result["claim"]) == (True, "answered")
    assert [method for method, _ in relay.calls] == ["turn.begin", "turn.begin"]


def test_a_turn_waits_for_the_one_before_and_sees_its_answer(tm, say, relay, replay):
    def follow_up():
        with tm.turn("slack", FOLLOW_UP, format="anthropic", deadline_ms=200) as turn:
            return turn.conversation

    with ThreadPoolExecutor(1) as pool:
        with replay.client.turn("slack", QUESTION) as turn:
            waiting = pool.submit(follow_up)
            eventually(lambda: len(relay.sent("turn.begin")) >= 2)
            turn.posted(say(turn, "Nearly full."))
        assert bot_words(waiting.result()) == ["Nearly full."]
    assert len({params["callId"] for params in relay.sent("turn.begin")}) == 1


def test_a_begin_whose_answer_was_lost_is_repeated_and_keeps_its_claim(tm, relay):
    relay.next_faults.append("lose the answer")
    with tm.turn("slack", QUESTION, format="openai") as turn:
        assert (turn.offline, turn.skip, turn.renew()) == (False, False, True)
    with tm.turn("slack", FOLLOW_UP, wait_ms=0) as turn:
        assert not turn.skip
    lost, repeated, other = (params["callId"] for params in relay.sent("turn.begin"))
    assert lost == repeated != other


def test_a_begin_may_take_its_deadline_twice(relay, replay):
    relay.delay = 1.2
    tm = Threadmend(relay.url, replay.env["THREADMEND_TOKEN"], timeout_ms=100)
    assert tm.turn_begin(platform="slack", event=QUESTION, claimMs=1000, deadlineMs=1000)["claim"]


def test_a_wait_has_an_end(tm, replay):
    with replay.client.turn("slack", QUESTION), pytest.raises(ThreadmendError) as refusal:
        tm.turn("slack", FOLLOW_UP, wait_ms=100, deadline_ms=50).__enter__()
    assert refusal.value.code == "busy"
    assert "wait_ms" in str(refusal.value)


def test_a_claim_is_renewed_for_as_long_as_the_turn_takes(tm, relay, replay):
    with tm.turn("slack", QUESTION, claim_ms=900) as turn:
        eventually(lambda: len(relay.sent("turn.claim")) >= 4)
        with replay.client.turn("slack", QUESTION) as replica:
            assert replica.skip
        assert turn.renew()


def take_over(replay):
    """Claims the question as a replica would, once the first claim has run out."""
    params = {"platform": "slack", "event": QUESTION, "claimMs": 60_000}
    eventually(lambda: replay.client.turn_begin(**params)["claim"] == "granted")


def test_a_lost_claim_is_seen_and_its_silence_settles_nothing(tm, relay, replay):
    relay.faults["turn.claim"] = "cut"
    with tm.turn("slack", QUESTION, claim_ms=150) as turn:
        take_over(replay)
        relay.faults.clear()
        eventually(lambda: turn.lost)
        assert not turn.renew()
    assert not is_answered(tm, QUESTION)
    with tm.turn("slack", QUESTION) as third:
        assert third.result["claim"] == "duplicate"


def test_what_was_posted_without_the_claim_is_still_recorded(tm, say, relay, replay):
    relay.faults["turn.claim"] = "cut"
    with tm.turn("slack", QUESTION, claim_ms=150) as turn:
        take_over(replay)
        relay.faults.clear()
        turn.posted(say(turn, "Nearly full."))
        assert not turn.renew()
    assert recorded(tm, THREAD) == ["Nearly full."]
