"""Who is shown a turn's tool calls, results and reasoning."""

import json

import pytest

from scene import CALL, FOLLOW_UP, KOFI_AGAIN, QUESTION, RESULT, bot_words

THINKING = {"type": "thinking", "thinking": "I should look at the disk.", "signature": "c2ln"}
# A commit without a batch stands where its post does, which is after all that was recorded.
AFTER_THE_POST = FOLLOW_UP | {"ts": "1770000060.000100"}


@pytest.fixture
def ask_again(tm, relay):
    """Gives the conversation of a later turn, and leaves that turn's question open."""

    def ask_again(event, **options):
        relay.faults.clear()
        with tm.turn("slack", event, format="anthropic", **options) as turn:
            turn.abandon()
            return turn.conversation

    return ask_again


@pytest.mark.parametrize("share", [False, True])
@pytest.mark.parametrize("ending", ["committed", "abandoned", "offline"])
def test_another_person_sees_the_steps_only_if_they_are_shared(
    tm, say, relay, ask_again, ending, share
):
    if ending == "offline":
        relay.faults["turn.begin"] = "cut"
    with tm.turn("slack", QUESTION, format="anthropic", share=share) as turn:
        turn.add(CALL, RESULT)
        turn.posted(say(turn, "Nearly full."))
        if ending == "abandoned":
            turn.abandon()

    conversation = ask_again(AFTER_THE_POST)

    assert ("97 percent" in json.dumps(conversation)) == share
    assert "Nearly full." in bot_words(conversation)[-1]


def test_the_asker_sees_the_steps_and_the_reasoning_only_on_request(tm, say, ask_again):
    thoughtful_call = CALL | {"content": [THINKING, *CALL["content"]]}
    with tm.turn("slack", QUESTION, format="anthropic", up_to_now=False) as turn:
        turn.add(thoughtful_call, RESULT)
        turn.posted(say(turn, "Nearly full."))

    assert ask_again(KOFI_AGAIN)[1:3] == [CALL, RESULT]
    assert ask_again(KOFI_AGAIN, keep_reasoning=True)[1:3] == [thoughtful_call, RESULT]
