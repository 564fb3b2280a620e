"""Each of the providers' rules can fail, and sound conversations pass them all."""

import base64
import io

import pytest
from PIL import Image

from provider_rules import Thinking, objections
from tool_turns import TOOL_TURNS

ASK = {"role": "user", "content": "How full are the disks?"}
SAY = {"role": "assistant", "content": "Nearly full."}
MARK = {"cache_control": {"type": "ephemeral"}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}


def encoded(kind="png", size=(1, 1), **options):
    content = io.BytesIO()
    Image.new("RGB", size).save(content, kind, **options)
    return base64.b64encode(content.getvalue()).decode()


PNG = encoded()
ANIMATION = encoded("gif", save_all=True, duration=50, append_images=[Image.new("L", (1, 1), 99)])


def user(*parts):
    return {"role": "user", "content": list(parts)}


def assistant(*parts):
    return {"role": "assistant", "content": list(parts)}


def text(words="hello", **fields):
    return {"type": "text", "text": words, **fields}


def image(data=PNG, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def image_url(data=PNG, media_type="image/png"):
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def use(tool_id="a", **fields):
    return {"type": "tool_use", "id": tool_id, "name": "disk", "input": {}, **fields}


def result(tool_id="a", content="97", **fields):
    return {"type": "tool_result", "tool_use_id": tool_id, "content": content, **fields}


def exchange(call, answer):
    return [ASK, assistant(call), user(answer)]


def chat_exchange(tool_id="a", content="97", **function):
    function = {"name": "disk", "arguments": "{}"} | function
    call = {"id": tool_id, "type": "function", "function": function}
    answer = {"role": "tool", "tool_call_id": tool_id, "content": content}
    return [ASK, {"role": "assistant", "tool_calls": [call]}, answer]


def responses_exchange(**fields):
    call = {"type": "function_call", "call_id": "a", "name": "disk", "arguments": "{}", **fields}
    return [ASK, call, {"type": "function_call_output", "call_id": "a", "output": "97"}]


def with_options(**options):
    return text(providerOptions=options)


# For each format: words from the objection, and a conversation that earns only that one.
MISTAKES = {
    "anthropic": [
        ("does not begin", []),
        ("does not begin", [SAY, ASK]),
        ("ends with the assistant", [ASK, SAY]),
        ("is unknown", [{"role": "system", "content": "Be brief."}, ASK]),
        ("no content", [ASK, assistant(), ASK]),
        ("empty text", [user(text(" \n"))]),
        ("empty text", exchange(use(), result(content=[text("")]))),
        ("surrogate", [user(text("\ud83d"))]),
        ("too large", [user(text("x" * 32_000_000))]),
        ("no result", exchange(use(), text())),
        ("no open call", [user(result())]),
        ("no open call", [ASK, assistant(use()), user(result(), result())]),
        ("not unique", exchange(use(), result()) * 2),
        ("does not match", exchange(use("disk:0"), result("disk:0"))),
        ("not an object", exchange(use(input="{}"), result())),
        ("error result is empty", exchange(use(), result(content="", is_error=True))),
        ("outside an assistant", [user(use())]),
        ("outside a user", [ASK, assistant(result()), ASK]),
        ("no signature", [ASK, assistant({"type": "thinking", "thinking": "Hm."}, text()), ASK]),
        ("cache marks", exchange(use(**MARK), result(content=[text(**MARK)] * 4))),
        ("only an SDK", [ASK, assistant(text(parsed_output=None)), ASK]),
        ("in an assistant", [ASK, assistant(image()), ASK]),
        ("too many pictures", exchange(use(), result(content=[image()] * 101))),
        ("too many bytes", [user(image(encoded(size=(1200, 1200), compress_level=0)))]),
        ("that it declares", [user(image(media_type="image/jpeg"))]),
        ("that it declares", [user(image(encoded("bmp"), "image/bmp"))]),
        ("8000 pixels", [user(image(encoded(size=(8001, 1))))]),
        ("2000 pixels", [user(image(encoded(size=(1, 2001))), *[image()] * 20)]),
    ],
    "openai": [
        ("no result", [*chat_exchange()[:2], {"role": "tool", "content": "97"}]),
        ("no tool message follows", [*chat_exchange()[:2], SAY, chat_exchange()[2]]),
        ("does not match", chat_exchange("a" * 41)),
        ("empty list of calls", [ASK, SAY | {"tool_calls": []}, ASK]),
        ("not a string", chat_exchange(arguments={})),
        ("tool's name", chat_exchange(name="disk.usage")),
        ("only an SDK", chat_exchange(parsed_arguments={})),
        ("only an SDK", [ASK, SAY | {"parsed": None}, ASK]),
        ("audio id", [ASK, SAY | {"audio": {"id": "audio_1"}}, ASK]),
        ("cache mark", [user(text(**MARK))]),
        ("in a tool message", chat_exchange(content=[image_url()])),
        ("animated", [user(image_url(ANIMATION, "image/gif"))]),
    ],
    "openai-responses": [
        ("no result", [*responses_exchange()[:2], ASK]),
        ("that followed it", [ASK, REASONING, ASK]),
        ("that followed it", [ASK, REASONING, SAY, ASK]),
        ("without its reasoning", [ASK, SAY | {"id": "msg_1"}, ASK]),
        ("without its reasoning", responses_exchange(id="fc_1")),
        ("begin with msg_", [ASK, REASONING, SAY | {"id": "1"}, ASK]),
        ("not unique", [ASK, REASONING, *[SAY | {"id": "msg_1"}] * 2, ASK]),
        ("stored item", [ASK, {"type": "item_reference"}, ASK]),
        ("only an SDK", responses_exchange(parsed_arguments=None)),
        ("detail", [user({"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"})]),
        ("input_text with", [ASK, assistant({"type": "input_text", "text": "Full."}), ASK]),
        ("a phase", [ASK | {"phase": "commentary"}]),
    ],
    "ai-sdk": [
        ("no result", [ASK, assistant({"type": "tool-call", "toolCallId": "a"}), ASK]),
        ("itemId", [ASK, assistant(with_options(openai={"itemId": "msg_1"})), ASK]),
        ("cache marks", [user(*[with_options(anthropic={"cacheControl": {"type": "x"}})] * 5)]),
        ("that it declares", [user({"type": "file", "mediaType": "image/gif", "data": PNG})]),
    ],
}


@pytest.mark.parametrize(
    ("form", "words", "conversation"),
    [pytest.param(form, *m, id=f"{form}: {m[0]}") for form in MISTAKES for m in MISTAKES[form]],
)
def test_each_rule_can_fail(form, words, conversation):
    (objection,) = objections(form, conversation)
    assert words in objection


@pytest.mark.parametrize("form", TOOL_TURNS)
def test_a_sound_tool_turn_passes(form):
    assert objections(form, [ASK, *TOOL_TURNS[form], SAY, ASK]) == []


def test_results_come_before_the_users_words():
    assert objections("anthropic", [ASK, assistant(use()), user(result(), text())]) == []
    assert objections("anthropic", [ASK, assistant(use()), user(text(), result())]) != []


def test_a_tools_own_arguments_may_use_any_name():
    call = use(input={"parsed": True, "content": [image(media_type="image/bmp")]})
    assert objections("anthropic", exchange(call, result())) == []


def test_a_search_result_is_no_picture():
    found = {"type": "search_result", "source": "wiki/disks", "title": "Disks", "content": [text()]}
    assert objections("anthropic", exchange(use(), result(content=[found]))) == []


def test_thinking_holds_only_behind_the_prefix_that_it_was_made_for():
    thinking = Thinking("Be brief.", [{"name": "disk"}])
    reply = assistant(thinking.sign([ASK], "Hm."), text())

    def is_taken(first, thinking=thinking):
        return objections("anthropic", [first, reply, ASK], thinking=thinking) == []

    assert is_taken(ASK)
    assert is_taken(user(text(ASK["content"], **MARK)))
    assert not is_taken(user(text("An edited question")))
    assert not is_taken(ASK, Thinking("Be thorough.", thinking.tools))
    assert not is_taken(ASK, Thinking(thinking.system))
