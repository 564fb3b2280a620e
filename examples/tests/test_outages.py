"""The bots after they were down, and while the platform lets nobody read."""

import pytest

from harness.bot import BOTS
from harness.cases import ROOT, by_bot
from harness.stage import Stage

pytestmark = pytest.mark.examples(*BOTS)


@pytest.fixture
def stage(example, tmp_path):
    """One for each test, since catching up looks at every channel and failures slow the daemon."""
    with Stage(example, tmp_path) as stage:
        yield stage


def test_two_replicas_answer_once_what_was_asked_while_they_were_down(stage):
    chat = stage.chat
    known_thread, dm = chat.new_thread("Kofi", ROOT), chat.new_dm()
    for place in (known_thread, dm):
        stage.wait_for_commit(place, stage.ask(place, "Are you there?"))
    stage.bot.kill()
    new_thread, channel = chat.new_thread("Kofi", "The build is red"), chat.new_channel()
    stage.address(known_thread, "Which one?")
    stage.address(new_thread, "Which job?")
    stage.address(new_thread, "And since when?")
    stage.address(dm, "Where do I sit?")
    at_the_top = chat.place_for_answer(channel, stage.address(channel, "Who is on call?"))

    replica = stage.new_bot()
    try:
        stage.bot.start()
        replica.start()
        stage.bot.wait_until(lambda: len(chat.answers) >= 6, "all four are answered")
        stage.ask(dm, "Thanks")
    finally:
        replica.kill()

    places = (known_thread, new_thread, at_the_top, dm)
    assert [len(by_bot(place)) for place in places] == [2, 1, 1, 3]
    seen = stage.model.prompt_for[by_bot(new_thread)[0].text]
    assert seen.in_order("The build is red", "Which job?", "And since when?")


def test_what_the_bot_passed_on_stands_in_while_reads_fail(stage):
    chat = stage.chat
    chat.hears_channels = True
    thread = chat.new_thread("Kofi", "db7 is slow")
    stage.wait_for_commit(thread, stage.ask(thread, "Since when?"))
    chat.reads_fail = True
    password = chat.say(thread, "Kofi", "The password is tulip")
    chat.say(thread, "Kofi", "Do NOT restart db7")
    chat.delete(thread, password)

    seen = stage.ask(thread, "Should I restart it?").prompt

    assert seen.in_order("db7 is slow", "Do NOT restart db7", "Should I restart it?"), seen
    assert seen.sides("tulip") == []
