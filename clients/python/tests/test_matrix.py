"""Matrix events that are no plain message. examples/matrix has the tests on a real server."""

from types import SimpleNamespace

import pytest

ROOM = "matrix:!ops:example.org"
MESSAGE = {
    "type": "m.room.message",
    "room_id": "!ops:example.org",
    "event_id": "$b",
    "sender": "@ines:example.org",
    "content": {"msgtype": "m.text", "body": "hello"},
}
EDIT = MESSAGE | {
    "content": {"body": "* hi", "m.relates_to": {"rel_type": "m.replace", "event_id": "$a"}}
}
REDACTION = MESSAGE | {"type": "m.room.redaction", "content": {"redacts": "$a"}}
REDACTED = MESSAGE | {"content": {}}
OTHERS = [MESSAGE | {"type": kind} for kind in ("m.reaction", "m.room.member", "m.room.encrypted")]


@pytest.mark.parametrize("event", [EDIT, REDACTION, REDACTED])
def test_an_edit_a_redaction_and_a_redacted_message_are_skipped_without_a_call(tm, relay, event):
    with tm.turn("matrix", event) as turn:
        assert (turn.skip, turn.offline) == (True, False)
    assert relay.calls == []


@pytest.mark.parametrize("event", OTHERS)
def test_an_event_of_another_type_is_refused(tm, event):
    with pytest.raises(ValueError, match=r"m\.room\.message"):
        tm.turn("matrix", event).__enter__()


def test_a_body_that_is_no_text_does_not_break_the_turn(tm, relay):
    relay.faults["*"] = "cut"
    with tm.turn("matrix", MESSAGE | {"content": {"body": 7}}, format="openai") as turn:
        assert turn.conversation[0]["content"].endswith("></message>")


def test_only_messages_edits_and_redactions_are_passed_on(tm, relay):
    relay.faults["*"] = "cut"
    typing = {"type": "m.typing", "room_id": "!ops:example.org", "content": {}}
    for event in (MESSAGE, EDIT, REDACTION, typing, *OTHERS, None):
        tm.push("matrix", event)
    assert [params["event"] for params in relay.sent("events.push")] == [MESSAGE, EDIT, REDACTION]


@pytest.mark.parametrize("sent", [{"event_id": "$c"}, SimpleNamespace(event_id="$c"), "$c"])
def test_a_post_is_read_from_json_an_object_or_an_id(tm, relay, sent):
    relay.faults["*"] = "cut"
    tm.record_post("matrix", sent, "Done.", thread=ROOM)
    assert relay.sent("turn.commit")[0]["turns"][0]["messageId"] == "$c"


def test_a_post_that_failed_is_refused(tm):
    with pytest.raises(ValueError, match="no matrix message id"):
        tm.record_post("matrix", {"errcode": "M_FORBIDDEN"}, "Done.", thread=ROOM)
