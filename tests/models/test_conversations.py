"""Each kind of conversation, in each format, is one that the library and the API take."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from daemon import CallError
from libraries import FORMATS
from provider_rules import parts
from reading import text_chars
from slack import BOT, INES, KOFI
from tool_turns import OUTPUTS, TOOL_TURNS

# The start of a PNG, JPEG, GIF or WebP in base64.
PICTURE = re.compile(r"(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/=]{20,}")


def picture(kind, size=(16, 16)):
    content = io.BytesIO()
    Image.new("RGB", size, "teal").save(content, kind)
    return f"{size[0]}.{kind}", f"image/{kind}", content.getvalue()


def test_plain_talk(slack, answer, accepted):
    answer(slack.post(INES, "Is db-2 up?"), "It is.")
    accepted(slack.post(KOFI, "Since when?"), showing=["Is db-2 up?", "It is.", "Since when?"])


def test_a_thread_that_the_bot_started(slack, accepted):
    slack.post(BOT, "Shall I fail over?")
    accepted(slack.post(INES, "yes"), showing=["Shall I fail over?", "yes"])


def test_an_edit_a_deletion_and_an_empty_trigger(slack, answer, accepted):
    root = slack.post(INES, "The backup failed.")
    secret = slack.post(KOFI, "The password is hunter2.")
    answer(slack.post(INES, "Why?"), "The disk is full.")
    slack.edit(root["ts"], "The restore failed.")
    trigger = slack.post(INES, "")
    slack.delete(secret["ts"])
    accepted(trigger, showing=["The restore failed."], hiding=["hunter2"])


def test_pictures_of_every_kind(slack, accepted):
    slack.post(INES, "", [picture("png"), picture("jpeg"), picture("gif")])
    broken = ("broken.png", "image/png", b"\x89PNG\r\n\x1a\n and no more")
    trigger = slack.post(KOFI, "And these?", [picture("webp"), picture("png", (2400, 8)), broken])
    for form, begun in accepted(trigger, showing=["broken.png"], maxImages=10).items():
        printed = json.dumps(begun["conversation"])
        images = [
            Image.open(io.BytesIO(base64.b64decode(data))) for data in PICTURE.findall(printed)
        ]
        assert [image.width for image in images] == [16, 16, 16, 16, 2000], form
        # The APIs refuse a picture whose declared type is not that of its bytes.
        declared = re.findall(r'"(?:data:)?(image/\w+)[";]', printed)
        assert declared == [image.get_format_mimetype() for image in images], form


def test_text_files_and_other_files(slack, accepted):
    log = ("deploy.log", "text/plain", b"exit status 137")
    trigger = slack.post(INES, "See these.", [log, ("core.bin", "application/zip", bytes(64))])
    accepted(trigger, showing=["exit status 137", "core.bin"])


@pytest.mark.parametrize("recorded_as", FORMATS)
def test_tool_calls_from_each_format_in_every_format(slack, answer, accepted, recorded_as):
    question = slack.post(INES, "How full are the disks?")
    answer(question, "One is nearly full.", form=recorded_as, tool_turns=TOOL_TURNS[recorded_as])
    results = accepted(slack.post(INES, "Sure?"), showing=[*OUTPUTS.values(), "db-3", "nearly"])
    for form, begun in results.items():
        printed = json.dumps(begun["conversation"])
        assert [printed.count(call) for call in OUTPUTS] == [2, 2], form


@pytest.mark.parametrize("recorded_as", FORMATS)
def test_merged_neighbours(slack, answer, accepted, recorded_as):
    slack.post(INES, "The backup failed.")
    answer(slack.post(KOFI, "Again?"), "First part.", "Second part.", form=recorded_as)
    # This turn posts nothing, so its tool results stand next to the next person's message.
    answer(
        slack.post(INES, "Check the disks."), form=recorded_as, tool_turns=TOOL_TURNS[recorded_as]
    )
    slack.post(KOFI, "Anything?", [picture("png")])
    results = accepted(slack.post(INES, "Hello?"), showing=["First", "Second", "97 percent"])
    roles = [message["role"] for message in results["anthropic"]["conversation"]]
    assert roles == ["user", "assistant", "user", "assistant", "user"]


@pytest.mark.parametrize("recorded_as", FORMATS)
def test_a_cut_budget(slack, answer, accepted, recorded_as):
    slack.post(INES, "The alert.")
    for n in range(40):
        slack.post(KOFI, f"Still firing, {n}. " * 10)
    long_turns = json.loads(json.dumps(TOOL_TURNS[recorded_as]).replace("97 ", "97 " * 3000))
    answer(slack.post(INES, "Status?"), "Looking.", form=recorded_as, tool_turns=long_turns)
    trigger = slack.post(INES, "What now?")
    for budget in (1000, 6000):
        kept = ["The alert.", "What now?"]
        results = accepted(trigger, showing=kept, hiding=["Still firing, 0."], maxChars=budget)
        for form, begun in results.items():
            assert text_chars(begun["conversation"]) <= budget, form
            assert begun["dropped"] > 0, form


def test_many_messages_between_two_turns_stay_within_the_caches_look_back(slack, answer, begin):
    """Claude looks for a cached prefix only in the 20 blocks before a cache mark."""
    answer(slack.post(INES, "Is db-2 up?"), "It is.")
    for n in range(30):
        slack.post(KOFI, f"Still firing, {n}.")
    conversation = begin(slack.post(INES, "And now?"), "anthropic")["conversation"]
    assert "Still firing, 0." in json.dumps(conversation)
    assert len(parts(conversation)) <= 20


def test_a_failed_read_of_a_known_thread_and_of_a_new_one(slack, answer, accepted):
    answer(slack.post(INES, "Is db-2 up?"), "It is.")
    slack.refuse_reads()
    trigger = slack.post(KOFI, "Are you there?", [picture("png")])
    known = accepted(trigger, showing=["It is.", "Are you there?"])
    new = accepted(trigger, showing=["Are you there?"], sessionKey="new")
    assert {begun["status"] for begun in [*known.values(), *new.values()]} == {"failed"}


def nested_call(levels):
    arguments = json.loads('{"a":' * levels + "1" + "}" * levels)
    call = {"type": "tool_use", "id": "call_1", "name": "disk", "input": arguments}
    return [{"role": "assistant", "content": [call]}]


def test_a_turn_that_nests_too_deep_is_refused_and_costs_nothing(slack, answer, accepted):
    answer(slack.post(INES, "Go deep."), "Done.", tool_turns=nested_call(56))
    with pytest.raises(CallError, match=r"^invalid_params.*64"):
        answer(slack.post(INES, "Go deeper."), tool_turns=nested_call(64))
    accepted(slack.post(INES, "Well?"), showing=["call_1", "Done.", "Go deeper."])
