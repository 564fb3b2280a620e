"""Events that go to the daemon in the background."""

import asyncio
import json
import time

import pytest
from slack_bolt import App, BoltRequest

from scene import IN_THREAD, QUESTION, eventually
from threadmend import event_queue


def remark(number):
    return IN_THREAD | {"ts": f"1770000005.{number:06}", "user": "U0INES", "text": str(number)}


def pushed(relay):
    return [int(params["event"]["event"]["text"]) for params in relay.sent("events.push")]


@pytest.mark.parametrize("client", ["tm", "async_tm"])
def test_events_keep_their_order_and_a_turn_does_not_overtake_them(client, request, relay):
    tm = request.getfixturevalue(client)
    relay.delay = 0.05
    for number in range(3):
        tm.pass_on("slack", remark(number))

    async def take_async_turn():
        async with tm.turn("slack", QUESTION):
            pass

    if client == "tm":
        with tm.turn("slack", QUESTION):
            pass
    else:
        asyncio.run(take_async_turn())
    assert [method for method, _ in relay.calls[:4]] == [*["events.push"] * 3, "turn.begin"]
    assert pushed(relay) == [0, 1, 2]


def test_pushes_that_hang_delay_no_acknowledgement_and_a_turn_only_briefly(tm, relay, slack):
    relay.faults["events.push"] = "hang"
    app = App(client=slack, request_verification_enabled=False)
    app.use(tm.bolt_middleware)
    app.event("message")(lambda: None)
    started = time.monotonic()
    for number in range(20):
        body = {"type": "event_callback", "event": remark(number)}
        assert app.dispatch(BoltRequest(body=body, mode="socket_mode")).status == 200
    with tm.turn("slack", QUESTION) as turn:
        assert not turn.offline
    # Each push hangs for a second.
    assert time.monotonic() - started < 10
    relay.faults.clear()
    eventually(lambda: pushed(relay) == list(range(20)))


def test_events_wait_through_a_restart(tm, relay):
    relay.next_faults = ["cut", "bad gateway"]
    tm.pass_on("slack", remark(1))
    tm.pass_on("slack", remark(2))
    tm.close()
    assert pushed(relay) == [1, 1, 1, 2]


def test_a_flood_drops_the_oldest_events_and_logs_once(tm, relay, monkeypatch, caplog):
    monkeypatch.setattr(event_queue, "MAX_WAITING", 3)
    relay.next_faults = ["hang"]
    tm.pass_on("slack", remark(0))
    eventually(lambda: pushed(relay) == [0])
    for number in range(1, 100):
        tm.pass_on("slack", remark(number))
    eventually(lambda: pushed(relay) == [0, 97, 98, 99])
    assert caplog.text.count("was not passed on") == 1


def test_passing_on_never_raises(tm, relay, caplog):
    tm.pass_on("teams", {})
    tm.pass_on("discord", "{no json")
    tm.pass_on("slack", remark(0) | {"text": object()})
    tm.pass_on("slack", remark(1), account="nobody")
    tm.pass_on("slack", remark(2))
    tm.close()
    assert pushed(relay) == [1, 2]
    assert "'teams' is no platform" in caplog.text


def test_the_async_client_fits_bolt_s_and_discord_py_s_hooks(async_tm, relay):
    deletion = {"t": "MESSAGE_DELETE", "d": {"id": "2", "channel_id": "1"}}

    async def listener():
        return "acknowledged"

    async def main():
        async with async_tm:
            for frame in ({"op": 11, "t": None, "d": None}, deletion | {"op": 0}):
                await async_tm.on_socket_raw_receive(json.dumps(frame))
            return await async_tm.bolt_middleware({"event": QUESTION}, listener)

    assert asyncio.run(main()) == "acknowledged"
    events = [params["event"] for params in relay.sent("events.push")]
    assert events == [deletion, {"type": "event_callback", "event": QUESTION}]
