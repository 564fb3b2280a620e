"""Which thread an event or a post belongs to."""

import json

import pytest

from scene import DATA, QUESTION, ROOT, THREAD, recorded
from threadmend import Threadmend

CASES = json.loads((DATA / "events.json").read_text())


def assert_is_placed(tm, case):
    with tm.turn(case["platform"], case["event"], format="openai") as turn:
        assert [turn.thread, turn.trigger, turn.where] == [
            case[key] for key in ("thread", "trigger", "where")
        ], case["name"]
        assert turn.channel == case["channel"], case["name"]
        assert "hello" in json.dumps(turn.conversation[-1])
        turn.abandon()
    return turn


def test_an_event_is_placed_without_the_daemon(tm, relay):
    relay.faults["*"] = "cut"
    for case in CASES:
        assert assert_is_placed(tm, case).offline


@pytest.mark.parametrize("platform", ["slack", "discord"])
def test_the_daemon_places_it_in_the_same_thread(threadmend_replay, platform):
    replay = threadmend_replay(DATA / f"{platform}-thread.json")
    for case in (case for case in CASES if case["platform"] == platform):
        assert not assert_is_placed(replay.client, case).offline


def test_a_given_thread_or_account_decides_the_place(tm, relay):
    relay.faults["*"] = "cut"
    with tm.turn("slack", QUESTION, thread="slack:C0OPS") as turn:
        assert turn.where == {"channel": "C0OPS"}
    with tm.turn("slack", QUESTION, account="acme") as turn:
        assert (turn.thread, turn.where["thread_ts"]) == (f"slack@acme:C0OPS:{ROOT}", ROOT)


def test_the_daemon_says_where_a_link_leads(tm):
    with tm.turn("slack", QUESTION, thread="https://acme.slack.com/archives/C0OPS") as turn:
        assert turn.where == turn.result["where"] == {"channel": "C0OPS"}


def test_the_notice_of_a_deletion_is_skipped_without_a_call(tm, relay):
    with tm.turn("slack", QUESTION | {"subtype": "message_deleted"}) as turn:
        assert (turn.skip, turn.offline) == (True, False)
    assert relay.calls == []


def test_an_edit_is_answered_only_if_the_daemon_says_that_it_is_open(tm, relay):
    edit = {"type": "message", "subtype": "message_changed", "channel": "C0OPS"}
    edit |= {"ts": "1770000099.000100", "message": QUESTION}
    relay.faults["*"] = "cut"
    with tm.turn("slack", edit) as turn:
        assert turn.skip
    relay.faults.clear()
    with tm.turn("slack", edit) as turn:
        assert (turn.skip, turn.trigger) == (False, QUESTION["ts"])


@pytest.mark.parametrize(
    ("platform", "event", "cure"),
    [
        ("slack", {"type": "reaction_added"}, "`body`"),
        ("slack", None, "`body`"),
        ("discord", {"t": "TYPING_START", "d": {}}, "a Message"),
        ("matrix", {"event_id": "$a", "content": {}}, "room_id"),
        ("teams", {}, "slack, discord"),
    ],
)
def test_an_event_that_is_no_message_is_refused(platform, event, cure):
    with pytest.raises(ValueError, match=cure):
        Threadmend(token="unused").turn(platform, event).__enter__()


def test_a_scheduled_post_starts_its_thread_s_session_or_joins_it(tm, slack):
    alert = slack.chat_postMessage(channel="C0OPS", text="Shall I fail over?")
    tm.record_post("slack", alert)
    reply = slack.chat_postMessage(channel="C0OPS", thread_ts=ROOT, text="*Still* failing.")
    tm.record_post("slack", reply, "**Still** failing.")
    assert recorded(tm, f"slack:C0OPS:{alert['ts']}") == ["Shall I fail over?"]
    assert recorded(tm) == ["**Still** failing."]


def test_a_post_that_is_only_an_id_needs_its_thread(tm):
    with pytest.raises(ValueError, match="pass thread="):
        tm.record_post("slack", "1770000030.000100", "Done.")
    tm.record_post("slack", "1770000030.000100", "Done.", thread=THREAD, session_key="jobs")
    assert recorded(tm, "jobs") == ["Done."]


def test_a_push_says_whether_the_thread_is_followed(tm, relay):
    tm.threads_sync(thread=THREAD)
    assert tm.push("slack", {"type": "event_callback", "token": "secret", "event": QUESTION})
    assert tm.push("slack", QUESTION)
    assert not tm.push("slack", QUESTION | {"channel": "C0ELSE"})
    assert not tm.push("slack", {"command": "/deploy"})
    assert not tm.push("discord", '{"t": "PRESENCE_UPDATE", "d": {}}')
    assert len(relay.sent("events.push")) == 3
    assert "secret" not in json.dumps(relay.calls)


def test_in_thread_opens_a_thread_under_a_message_that_is_in_none(tm, relay):
    def where_of(platform, event):
        with tm.turn(platform, event, in_thread=True) as turn:
            return turn.where

    dm = {"type": "message", "channel": "D0INES", "ts": "1770000100.000100", "user": "U0INES"}
    in_a_room = next(case["event"] for case in CASES if case["name"] == "a Matrix room")
    assert where_of("slack", dm) == {"channel": "D0INES", "thread_ts": dm["ts"]}
    assert where_of("slack", QUESTION) == {"channel": "C0OPS", "thread_ts": ROOT}
    with pytest.raises(ValueError, match="Slack and Matrix"):
        where_of("discord", {"id": "2", "channel_id": "1", "author": {"id": "3"}})
    relay.faults["*"] = "cut"
    relation = {"rel_type": "m.thread", "event_id": "$b"}
    assert where_of("matrix", in_a_room) == {"m.relates_to": relation}
