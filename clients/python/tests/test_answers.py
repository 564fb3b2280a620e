"""An answer stands once, however it is posted."""

import json

import pytest

from scene import CALL, FOLLOW_UP, QUESTION, RESULT, THREAD, bot_words

ANSWER = {"role": "assistant", "content": [{"type": "text", "text": "**Full.** Add a disk."}]}


@pytest.fixture
def edit(slack):
    return lambda sent, text: slack.chat_update(channel="C0OPS", ts=sent["ts"], text=text)


def words_later(tm):
    """The bot's words in the next turn, which must also have the tool's result once."""
    tm.threads_sync(thread=THREAD)
    with tm.turn("slack", FOLLOW_UP, format="anthropic") as turn:
        assert json.dumps(turn.conversation).count("97 percent") == 1
        return "\n".join(bot_words(turn.conversation)).splitlines()


def begin(tm):
    return tm.turn("slack", QUESTION, format="anthropic", share=True)


@pytest.mark.parametrize("parts", [["*Full.* Add a disk."], ["*Full.*", "Add a disk."]])
def test_an_answer_that_is_reformatted_or_split_stands_as_it_was_posted(tm, say, parts):
    with begin(tm) as turn:
        turn.add(CALL, RESULT, ANSWER)
        for part in parts:
            turn.posted(say(turn, part))
    assert words_later(tm) == parts


def test_an_answer_that_is_streamed_before_it_is_added_stands_once(tm, say, edit):
    with begin(tm) as turn:
        stream = turn.posted(say(turn, "*Full.*"))
        turn.posted(edit(stream, "*Full.* Add a disk."))
        turn.add(CALL, RESULT, ANSWER)
    assert words_later(tm) == ["*Full.* Add a disk."]


def test_a_progress_post_that_is_edited_into_the_answer_keeps_the_call(tm, say, edit):
    with begin(tm) as turn:
        turn.add(CALL)
        progress = turn.posted(say(turn, "Looking..."))
        turn.add(RESULT, ANSWER)
        turn.posted(edit(progress, "*Full.* Add a disk."))
    assert words_later(tm) == ["*Full.* Add a disk."]


def test_an_answer_that_no_post_carries_is_recorded_at_the_end(tm, say):
    with begin(tm) as turn:
        turn.posted(say(turn, "Looking..."))
        turn.add(CALL, RESULT, ANSWER)
    assert words_later(tm) == ["Looking...", "**Full.** Add a disk."]
