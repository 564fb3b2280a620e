"""Clicks, commands and reactions."""

import json

import pytest

from scene import CALL, DATA, QUESTION, RESULT, click

CASES = json.loads((DATA / "actions.json").read_text())


def assert_is_placed(tm, case):
    with tm.turn(case["platform"], case["event"], format="openai", in_thread=True) as turn:
        assert (turn.thread, turn.where) == (case["thread"], case["where"]), case["name"]
        assert case["text"] in json.dumps(turn.conversation[-1])
    return turn


@pytest.mark.parametrize("platform", ["slack", "discord"])
def test_an_action_is_answered_once_and_in_its_place(threadmend_replay, platform):
    tm = threadmend_replay(DATA / f"{platform}-thread.json").client
    for case in (case for case in CASES if case["platform"] == platform):
        assert assert_is_placed(tm, case).trigger.startswith("action-")
        with tm.turn(platform, case["event"]) as again:
            assert again.skip


def test_an_action_is_placed_without_the_daemon_and_its_token_stays_here(tm, relay):
    relay.faults["*"] = "cut"
    for case in CASES:
        assert assert_is_placed(tm, case).offline
    assert "interaction-secret" not in json.dumps(relay.calls)


def test_an_action_with_no_place_is_refused(tm):
    in_a_modal = click(on=None) | {"channel": None}
    with pytest.raises(ValueError, match="in no conversation"):
        tm.turn("slack", in_a_modal).__enter__()


def test_a_click_finds_the_call_that_waits_for_approval(tm, say):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        turn.add(CALL)
        request = turn.posted(say(turn, "May I look?"))
    with tm.turn("slack", click(on=request["ts"]), format="anthropic") as turn:
        assert turn.pending == [{"id": "call_1", "name": "disk", "input": {"host": "db-2"}}]
        turn.add(RESULT)
    with tm.turn("slack", click(on=request["ts"], user="U0KOFI")) as turn:
        assert turn.pending == []
