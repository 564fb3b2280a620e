"""What a turn records."""

import json

import pytest
from pydantic import BaseModel

from scene import CALL, FOLLOW_UP, QUESTION, RESULT, THREAD, bot_words, is_answered, recorded, words
from threadmend import ThreadmendError


def next_conversation(tm, form="anthropic"):
    with tm.turn("slack", FOLLOW_UP, format=form, wait_ms=0, deadline_ms=1000) as turn:
        return turn.conversation


def test_the_next_turn_has_the_tool_calls_and_the_answer(tm, say):
    with tm.turn("slack", QUESTION, format="anthropic", share=True) as turn:
        assert (turn.skip, turn.offline, turn.lost) == (False, False, False)
        assert "backup of db-2" in words(turn.conversation[0])
        turn.add(CALL, RESULT)
        sent = turn.posted(say(turn, "*Nearly* full."), "**Nearly** full.")
        turn.meta["model"] = "m-1"

    conversation = next_conversation(tm)
    assert conversation[1:3] == [CALL, RESULT]
    assert bot_words(conversation) == ["**Nearly** full."]
    first = tm.turns_list(sessionKey=THREAD)["turns"][-1]
    assert (first["answers"], first["meta"]) == ([sent["ts"]], {"model": "m-1"})


def test_a_post_s_text_defaults_to_the_platform_s(tm, say):
    with tm.turn("slack", QUESTION) as turn:
        turn.posted(say(turn, "First half."))
        turn.posted(say(turn, "Second half.")["ts"], "Second half.")
    assert recorded(tm) == ["First half.", "Second half."]


def test_an_answer_that_was_added_and_posted_stands_once(tm, say):
    answer = {"role": "assistant", "content": [{"type": "text", "text": "Nearly full.\n"}]}
    with tm.turn("slack", QUESTION, format="anthropic", share=True) as turn:
        turn.add(CALL, RESULT, answer)
        turn.posted(say(turn, "Nearly full."))
    assert next_conversation(tm)[1:-1] == [CALL, RESULT, answer]


def test_a_library_s_response_object_is_recorded_as_a_request_s_message(tm, say):
    class ToolUse(BaseModel):
        type: str
        id: str
        name: str
        input: dict
        caller: str | None = None

    class Response(BaseModel):
        id: str
        role: str
        content: list[ToolUse]
        stop_reason: str

    with tm.turn("slack", QUESTION, format="anthropic", share=True) as turn:
        turn.add(Response(id="msg_1", stop_reason="tool_use", **CALL), RESULT)
        turn.posted(say(turn, "Nearly full."))
    assert next_conversation(tm)[1] == CALL


def test_a_placeholder_is_no_part_of_the_conversation(tm, say):
    with tm.turn("slack", QUESTION) as turn:
        turn.seen(say(turn, "Thinking..."))
        turn.posted(say(turn, "Nearly full."))
    tm.threads_sync(thread=THREAD)
    assert recorded(tm) == ["Nearly full."]


def test_a_placeholder_that_is_edited_into_the_answer_stands_once(tm, say, slack, replay):
    with tm.turn("slack", QUESTION) as turn:
        placeholder = turn.seen(say(turn, "Thinking..."))
        for text in ("Nearly", "Nearly full."):
            turn.posted(slack.chat_update(channel="C0OPS", ts=placeholder["ts"], text=text))
    tm.threads_sync(thread=THREAD)
    assert recorded(tm) == replay.posts() == ["Nearly full."]


def test_silence_is_an_answer(tm):
    with tm.turn("slack", QUESTION):
        pass
    assert is_answered(tm, QUESTION)


def test_an_exception_keeps_the_posts_and_leaves_the_question_open(tm, say):
    def listener():
        with tm.turn("slack", QUESTION, format="anthropic") as turn:
            turn.add(CALL, RESULT)
            turn.posted(say(turn, "Nearly full."), "**Nearly** full.")
            turn.add({"role": "assistant", "content": "This was never posted."})
            raise KeyError("the bot's own")

    with pytest.raises(KeyError, match="the bot's own"):
        listener()
    assert recorded(tm) == ["**Nearly** full."]
    with tm.turn("slack", QUESTION) as again:
        assert not again.skip


def test_an_abandoned_turn_can_be_taken_again_at_once(tm):
    with tm.turn("slack", QUESTION) as turn:
        turn.abandon()
    with tm.turn("slack", QUESTION) as again:
        assert not again.skip


def test_a_refused_commit_is_raised_but_its_posts_are_kept(tm, say):
    def listener():
        with tm.turn("slack", QUESTION, format="anthropic") as turn:
            turn.meta["notes"] = "too long " * 1000
            turn.posted(say(turn, "Nearly full."))

    with pytest.raises(ThreadmendError, match="4 KiB") as refusal:
        listener()
    assert refusal.value.code == "invalid_params"
    assert is_answered(tm, QUESTION)
    assert bot_words(next_conversation(tm)) == ["Nearly full."]


def test_a_meta_that_is_not_json_is_raised_but_the_question_is_answered(tm, say):
    def listener():
        with tm.turn("slack", QUESTION) as turn:
            turn.meta["tools"] = {"disk"}
            turn.posted(say(turn, "Nearly full."))

    with pytest.raises(TypeError, match="set cannot be recorded"):
        listener()
    assert is_answered(tm, QUESTION)


def test_a_reset_inside_the_turn_does_not_lose_the_answer(tm, say, caplog):
    with tm.turn("slack", QUESTION, format="anthropic") as turn:
        tm.sessions_reset(sessionKey=turn.thread, after=turn.trigger)
        turn.posted(say(turn, "Forgotten."))
    conversation = next_conversation(tm)
    assert recorded(tm) == ["Forgotten."]
    assert "backup" not in json.dumps(conversation)
    assert caplog.messages == []


def test_a_post_that_nobody_recorded_is_adopted_unless_the_bot_opts_out(tm, slack):
    slack.chat_postMessage(
        channel="C0OPS", thread_ts=QUESTION["thread_ts"], text="Lost in a crash."
    )
    with tm.turn("slack", QUESTION, session_key="strict", own_posts=False):
        pass
    with tm.turn("slack", QUESTION):
        pass
    assert (recorded(tm, "strict"), recorded(tm)) == ([], ["Lost in a crash."])


def test_a_bot_with_its_own_history_gets_only_what_it_has_not_seen(tm):
    with tm.turn("slack", QUESTION) as turn:
        assert "backup of db-2" in turn.text
        with pytest.raises(RuntimeError, match="pass format="):
            _ = turn.conversation
    with tm.turn("slack", FOLLOW_UP) as turn:
        assert turn.text == ""


def test_every_option_is_one_that_the_daemon_knows(tm, relay):
    options = {"format": "openai", "account": "default", "session_key": "k", "thread": THREAD}
    options |= {"max_chars": 5000, "max_images": 1, "lead_in": 2, "deadline_ms": 4000}
    with tm.turn("slack", QUESTION, include_family=True, resend=False, **options) as turn:
        assert turn.result["sessionKey"] == "k"
    assert relay.sent("turn.begin")[0]["maxChars"] == 5000
    assert tm.turns_list(sessionKey="k")["total"] == 1


def test_misuse_is_named_with_its_cure(tm):
    with pytest.raises(TypeError, match=r"no option maxChars.*max_chars"):
        tm.turn("slack", QUESTION, maxChars=1).__enter__()
    with pytest.raises(ValueError, match="above 0"):
        tm.turn("slack", QUESTION, claim_ms=0).__enter__()
    with pytest.raises(ThreadmendError, match="anthropic"):
        tm.turn("slack", QUESTION, format="claude").__enter__()
    with tm.turn("slack", QUESTION) as turn:
        with pytest.raises(ValueError, match="no slack message id"):
            turn.posted(None, "text")
        with pytest.raises(ValueError, match="has no text"):
            turn.posted("1770000030.000100")
        with pytest.raises(TypeError, match=r"add\(\*list\)"):
            turn.add([CALL, RESULT])
    with pytest.raises(RuntimeError, match="has ended"):
        turn.posted("1770000030.000100", "late")
    with tm.turn("slack", QUESTION) as turn, pytest.raises(RuntimeError, match=r"if turn\.skip"):
        _ = turn.text
