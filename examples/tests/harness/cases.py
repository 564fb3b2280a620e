"""The nine everyday cases. Each raises AssertionError if the bot gets it wrong.

They look only at what the model was given and at what was posted, so they suit any bot.
"""

import struct
import zlib

from .fake_chat import BOT

ROOT = "The certificate expires on Friday"


def png(shade):
    """A grey square."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes([shade]) * 16) * 16)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def own_earlier_answers(stage):
    thread = stage.chat.new_thread(BOT, ROOT)
    first = stage.ask(thread, "Which one?")
    stage.chat.say(thread, "Kofi", "I renewed it")

    seen = stage.ask(thread, "What is left?").prompt

    for text in (ROOT, first.text):
        assert seen.sides(text) == ["assistant"], seen
    for text in ("Which one?", "I renewed it", "What is left?"):
        assert seen.sides(text) == ["user"], seen
    assert seen.in_order(ROOT, "Which one?", first.text, "I renewed it", "What is left?"), seen


def a_screenshot(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.chat.say(thread, "Kofi", "The browser shows this", png(40))

    first = stage.ask(thread, "Mine shows this. Why?", png(200))
    second = stage.ask(thread, "Are you sure?")

    for seen in (first.prompt, second.prompt):
        assert [part.value for part in seen.of_kind("picture")] == [png(40), png(200)], seen


def an_edit(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    post = stage.chat.say(thread, "Kofi", "The host is alder")
    assert stage.ask(thread, "Which host?").prompt.sides("alder") == ["user"]
    stage.chat.edit(thread, post, "The host is birch")

    seen = stage.ask(thread, "Are you sure?").prompt

    assert (seen.sides("alder"), seen.sides("birch")) == ([], ["user"]), seen


def a_deletion(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    post = stage.chat.say(thread, "Kofi", "The password is tulip")
    assert stage.ask(thread, "Can you log in?").prompt.sides("tulip") == ["user"]
    stage.chat.delete(thread, post)

    seen = stage.ask(thread, "What is left?").prompt

    assert (seen.sides("tulip"), seen.sides(ROOT)) == ([], ["user"]), seen


def earlier_tool_calls(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.wants_tool = True
    first = stage.ask(thread, "How long have we got?")
    used = first.prompt.of_kind("call", "result")
    assert len(used) == 2, first.prompt

    seen = stage.ask(thread, "How do you know?").prompt

    assert seen.of_kind("call", "result") == used, seen
    assert seen.sides(first.text) == ["assistant"], seen


def a_crash_after_posting(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    with stage.chat.receipt:
        first = stage.ask(thread, "Which one?")
        stage.bot.kill()
    stage.bot.start()

    seen = stage.ask(thread, "Are you back?").prompt

    assert (seen.sides("Which one?"), seen.sides(first.text)) == (["user"], ["assistant"]), seen
    assert seen.in_order("Which one?", first.text, "Are you back?"), seen


def two_replicas(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    replica = stage.new_bot()
    try:
        replica.start()
        with stage.model.thinking as thinking:
            before = len(stage.model.prompts)
            stage.address(thread, "Which one?")
            stage.bot.wait_until(lambda: thinking.reached, "the model is thinking")
            # A replica that has taken up a later event has dealt with this one.
            for bot in (stage.bot, replica):
                elsewhere = stage.chat.new_thread("Kofi", "Lunch is here")
                stage.address(elsewhere, "Are you there?", bots=[bot])
                stage.bot.wait_until(lambda there=elsewhere: by_bot(there), "the replica answers")
        asked = [seen for seen in stage.model.prompts[before:] if seen.sides("Which one?")]
        stage.bot.wait_until(lambda: len(by_bot(thread)) >= len(asked), "each answer is posted")
        stage.ask(thread, "Thanks", bots=[stage.bot])
    finally:
        replica.kill()

    assert (len(asked), len(by_bot(thread))) == (1, 2), thread.posts


def a_plain_dm(stage):
    dm = stage.chat.new_dm()
    first = stage.ask(dm, "My desk is by the window")

    seen = stage.ask(dm, "Where do I sit?").prompt

    assert (seen.sides("the window"), seen.sides(first.text)) == (["user"], ["assistant"]), seen
    assert seen.in_order("the window", first.text, "Where do I sit?"), seen


def the_above_in_a_channel(stage):
    channel = stage.chat.new_channel()
    stage.chat.say(channel, "Kofi", "Let us move the release")
    stage.chat.say(channel, "Kofi", "Monday would suit me")

    seen = stage.ask(channel, "What do you think of the above?").prompt

    for text in ("move the release", "Monday", "the above"):
        assert seen.sides(text) == ["user"], seen
    assert seen.in_order("move the release", "Monday", "the above"), seen


def by_bot(place):
    return [post for post in place.posts if post.author == BOT]


CASES = {
    own_earlier_answers: "The bot's own earlier answers",
    a_screenshot: "A screenshot",
    an_edit: "An edit",
    a_deletion: "A deletion",
    earlier_tool_calls: "Earlier tool calls",
    a_crash_after_posting: "A crash between posting and committing",
    two_replicas: "Two replicas given one event",
    a_plain_dm: "A plain DM",
    the_above_in_a_channel: '"The above" in a channel',
}


def cases_for(example):
    return [case for case in CASES if example.has_tool or case is not earlier_tool_calls]
