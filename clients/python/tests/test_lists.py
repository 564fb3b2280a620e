"""A client with several addresses. Two relays in front of one daemon stand for two daemons."""

import asyncio
import socket

import pytest

from relay import Relay
from scene import QUESTION, THREAD, recorded
from threadmend import AsyncThreadmend, Threadmend, Unavailable


@pytest.fixture
def other(replay):
    relay = Relay(replay.env["THREADMEND_URL"])
    yield relay
    relay.close()


@pytest.fixture
def refusing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def both(replay, relay, other):
    return Threadmend([relay.url, other.url], replay.env["THREADMEND_TOKEN"], timeout_ms=1000)


def test_any_call_moves_on_from_a_daemon_that_refuses(replay, relay, refusing, monkeypatch):
    monkeypatch.setenv("THREADMEND_URL", f"{refusing}, {relay.url}/")
    monkeypatch.setenv("THREADMEND_TOKEN", replay.env["THREADMEND_TOKEN"])
    assert Threadmend().sessions_reset(sessionKey=THREAD, thread=THREAD)["sessionId"]
    assert asyncio.run(AsyncThreadmend().sessions_list())["total"] == 1


@pytest.mark.parametrize("fault", ["cut", "lose the answer", "bad gateway", "hang"])
def test_a_turn_goes_on_at_the_next_daemon_and_stays_there(both, relay, other, replay, say, fault):
    with both.turn("slack", QUESTION, format="openai") as turn:
        relay.faults["*"] = fault
        turn.posted(say(turn, "97 percent."))
        assert recorded(replay.client).count("97 percent.") == 1
    assert [method for method, _ in relay.calls] == ["turn.begin", "turn.record"]
    assert [method for method, _ in other.calls] == ["turn.record", "turn.commit", "turn.claim"]


def test_a_call_that_must_not_run_twice_is_not_repeated_after_a_cut(both, relay, other):
    relay.faults["*"] = "lose the answer"
    with pytest.raises(Unavailable):
        both.sessions_reset(sessionKey=THREAD, thread=THREAD)
    assert other.calls == []
    assert both.sessions_list()["total"] == 1


def test_a_call_fails_once_it_has_tried_each_daemon(both, relay, other):
    relay.faults["*"] = other.faults["*"] = "cut"
    with pytest.raises(Unavailable, match=other.url):
        both.sessions_list()
    assert (len(relay.calls), len(other.calls)) == (1, 1)
