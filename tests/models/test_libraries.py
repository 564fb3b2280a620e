"""The libraries' validation can fail, however deep the mistake lies."""

import pytest

from libraries import FORMATS
from tool_turns import TOOL_TURNS

ASK = {"role": "user", "content": "How full are the disks?"}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


MISTAKES = {
    "anthropic": {
        "an unknown role": [{"role": "tool", "content": "97"}],
        "an unknown field": [ASK | {"messageId": "1"}],
        "a part without its text": user({"type": "text"}),
        "an unknown media type": user(
            {"type": "image", "source": {"type": "base64", "media_type": "image/bmp", "data": ""}}
        ),
        "a number inside a tool result": user(
            {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": 97}]}
        ),
    },
    "openai": {
        "an unknown field": [ASK | {"messageId": "1"}],
        "a picture's URL as a string": user({"type": "image_url", "image_url": "data:"}),
        "a result without its call's id": [{"role": "tool", "content": "97"}],
        "arguments as an object": [
            {
                "role": "assistant",
                "tool_calls": [
                    {"id": "1", "type": "function", "function": {"name": "disk", "arguments": {}}}
                ],
            }
        ],
    },
    "openai-responses": {
        "an unknown field": [ASK | {"messageId": "1"}],
        "a part from Chat Completions": user({"type": "text", "text": "hello"}),
        "an unknown detail": user({"type": "input_image", "image_url": "data:", "detail": "huge"}),
        "a call without its name": [{"type": "function_call", "call_id": "1", "arguments": "{}"}],
    },
    "ai-sdk": {
        "a part without its text": user({"type": "text"}),
        "a file without its media type": user({"type": "file", "data": "AAAA"}),
        "a deprecated picture": user({"type": "image", "image": "AAAA", "mediaType": "image/png"}),
        "a call without its result": [ASK, TOOL_TURNS["ai-sdk"][0], ASK],
    },
}


@pytest.mark.parametrize(
    ("form", "mistake"), [(form, mistake) for form in MISTAKES for mistake in MISTAKES[form]]
)
def test_a_mistake_is_found(libraries, form, mistake):
    assert libraries.objections(form, MISTAKES[form][mistake]) != []


@pytest.mark.parametrize("form", FORMATS)
def test_each_library_takes_only_its_own_tool_turns(libraries, form):
    taken = [
        name for name, turns in TOOL_TURNS.items() if not libraries.objections(form, [ASK, *turns])
    ]
    assert taken == [form]
