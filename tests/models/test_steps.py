"""Who is shown a turn's tool calls and results, and which of them a commit refuses."""

import json

import pytest

from daemon import CallError
from libraries import FORMATS
from slack import INES, KOFI
from tool_turns import OUTPUTS, TOOL_TURNS

pytestmark = pytest.mark.parametrize("recorded_as", FORMATS)

STEPS = [*OUTPUTS.values(), "db-3"]


@pytest.fixture
def ines_asks(slack, answer, recorded_as):
    def ines_asks(tool_turns=TOOL_TURNS[recorded_as], **params):
        question = slack.post(INES, "How is the storage?")
        answer(question, "Nearly full.", form=recorded_as, tool_turns=tool_turns, **params)
        return question

    return ines_asks


def is_result(turn):
    return any(output in json.dumps(turn) for output in OUTPUTS.values())


def test_another_asker_gets_only_the_tools_name(slack, ines_asks, accepted):
    ines_asks()
    hidden = [*STEPS, "Let me look."]
    accepted(slack.post(KOFI, "Sure?"), showing=["disk", "Nearly full."], hiding=hidden)


def test_shared_steps_are_shown_to_all_until_their_trigger_is_deleted(slack, ines_asks, accepted):
    slack.post(KOFI, "The backup failed.")
    question = ines_asks(share=True)
    accepted(slack.post(KOFI, "Sure?"), showing=STEPS)
    slack.delete(question["ts"])
    accepted(slack.post(INES, "Sorry."), showing=["disk", "Nearly full."], hiding=STEPS)


def test_calls_without_results_are_kept(slack, ines_asks, accepted, recorded_as):
    ines_asks([turn for turn in TOOL_TURNS[recorded_as] if not is_result(turn)])
    accepted(slack.post(INES, "Sure?"), showing=["db-2", "db-3"])


def test_results_without_calls_are_refused(ines_asks, recorded_as):
    with pytest.raises(CallError, match=r"^invalid_params"):
        ines_asks([turn for turn in TOOL_TURNS[recorded_as] if is_result(turn)])
