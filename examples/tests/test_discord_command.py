"""The slash command, on discord.py's own command tree."""

import pytest

from harness.bot import DISCORD_COMMAND
from harness.cases import ROOT, by_bot


@pytest.mark.examples(DISCORD_COMMAND)
def test_a_command_is_answered_with_the_thread_and_the_last_answer_in_view(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)

    for count, question in enumerate(("Which one?", "Who owns it?"), start=1):
        stage.chat.command(thread, "Ines", "ask", question=question)
        stage.bot.wait_until(lambda n=count: len(by_bot(thread)) == n, "the command is answered")

    first, second = by_bot(thread)
    seen = stage.model.prompt_for[second.text]
    assert seen.in_order(ROOT, "/ask question:Which one?", first.text, "Who owns it?")
    assert seen.sides(first.text) == ["assistant"]
