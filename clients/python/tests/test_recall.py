"""Search for the model, and its tool in each format."""

import asyncio
import json

import pytest

from scene import DATA, FOLLOW_UP, KOFI_AGAIN, QUESTION, ROOT
from threadmend import Unavailable

CALLS = json.loads((DATA / "recall-calls.json").read_text())
SCHEMA_OF = {
    "anthropic": lambda tool: tool["input_schema"],
    "openai": lambda tool: tool["function"]["parameters"],
    "openai-responses": lambda tool: tool["parameters"],
    "ai-sdk": lambda tool: tool["inputSchema"],
}
STEPS_OF = {
    "anthropic": lambda call, result: [
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ],
    "openai": lambda call, result: [{"role": "assistant", "tool_calls": [call]}, result],
    "openai-responses": lambda call, result: [call, result],
    "ai-sdk": lambda call, result: [{"role": "assistant", "content": [call]}, result],
}


def with_arguments(arguments):
    return CALLS["openai"] | {"function": {"name": "recall", "arguments": arguments}}


def test_recall_finds_an_earlier_message(tm):
    with tm.turn("slack", QUESTION) as turn:
        found = turn.recall("Which backups failed?", limit=1)
    assert [match["messageId"] for match in found["matches"]] == [ROOT]
    assert "The backup of db-2 failed." in found["text"]


@pytest.mark.parametrize("format", CALLS)
def test_the_tool_and_its_result_are_in_the_turns_format(tm, format):
    with tm.turn("slack", QUESTION, format=format, up_to_now=False) as turn:
        assert SCHEMA_OF[format](turn.recall_tool)["required"] == ["query"]
        found = turn.recall_result(CALLS[format])
        turn.add(*STEPS_OF[format](CALLS[format], found))
    with tm.turn("slack", KOFI_AGAIN, format="openai") as turn:
        [result] = [message for message in turn.conversation if message["role"] == "tool"]
    assert result["tool_call_id"] == "call_1"
    assert "The backup of db-2 failed." in json.dumps(found)
    assert ("not kept" in result["content"], "db-2" in result["content"]) == (True, False)


def test_the_model_is_told_of_a_bad_call_an_empty_search_and_an_outage(tm, relay):
    with tm.turn("slack", QUESTION, format="openai") as turn:

        def told(arguments):
            return turn.recall_result(with_arguments(arguments))["content"]

        for broken in ('{"query": "ba', "[]", '{"query": 7}', '{"query": " "}'):
            assert "Nothing was searched" in told(broken)
        assert told('{"query": "zebra"}') == "No earlier message matches."
        relay.faults["turn.recall"] = "cut"
        assert "The search failed" in told('{"query": "backup"}')
        with pytest.raises(Unavailable):
            turn.recall("backup")


def test_the_tool_needs_a_format_and_a_call(tm):
    with tm.turn("slack", QUESTION) as turn, pytest.raises(RuntimeError, match="format="):
        _ = turn.recall_tool
    with tm.turn("slack", FOLLOW_UP, format="openai") as turn, pytest.raises(TypeError):
        turn.recall_result({"role": "assistant", "tool_calls": [CALLS["openai"]]})


def test_an_async_turn_recalls_too(async_tm):
    async def main():
        async with async_tm.turn("slack", QUESTION, format="anthropic") as turn:
            return await turn.recall("backup"), await turn.recall_result(CALLS["anthropic"])

    found, result = asyncio.run(main())
    assert found["matches"][0]["messageId"] == ROOT
    assert "db-2" in result["content"]
