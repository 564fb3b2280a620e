"""What a bot costs in requests, and how it fares when things fail."""

import time
from dataclasses import dataclass

from .cases import ROOT, png

LONG_THREAD = 200
TURNS = 20
# Far longer than a bot takes that answers at all.
SILENCE_SECONDS = 15


@dataclass
class Requests:
    """Platforms limit the rate of all but downloads."""

    reads: int = 0
    reactions: int = 0
    downloads: int = 0

    def take_from(self, chat):
        downloads, reactions = chat.reads.count("file"), chat.reads.count("reactions.add")
        self.downloads += downloads
        self.reactions += reactions
        self.reads += len(chat.reads) - downloads - reactions
        chat.reads.clear()


def talk_in_a_long_thread(stage):
    thread, requests = stage.chat.new_thread("Kofi", ROOT), Requests()
    for number in range(1, LONG_THREAD):
        picture = png(number) if number in (50, 150) else None
        stage.chat.store(thread, "Kofi", f"Remark {number}", picture)
    stage.chat.reads.clear()
    for number in range(TURNS):
        seen = stage.ask(thread, f"Question {number}?").prompt
        # A bot must not save requests by leaving things out.
        assert seen.in_order(ROOT, f"Remark {LONG_THREAD - 1}", f"Question {number}?")
        assert len(seen.of_kind("picture")) == 2
    requests.take_from(stage.chat)
    return requests


def knows_the_thread_while_reads_fail(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    first = stage.ask(thread, "Which one?")
    answers, end = len(stage.chat.answers), time.monotonic() + SILENCE_SECONDS
    stage.chat.reads_fail = True
    try:
        stage.address(thread, "Are you sure?")
        stage.bot.wait_until(
            lambda: len(stage.chat.answers) > answers or time.monotonic() > end, "it answers"
        )
    finally:
        stage.chat.reads_fail = False
    prompts = [stage.model.prompt_for[post.text] for _, post in stage.chat.answers[answers:]]
    return any(seen.in_order(ROOT, first.text, "Are you sure?") for seen in prompts)


def seconds_to_answer_after_a_crash(stage):
    """From when the bot listens again, in the thread that it was answering."""
    thread = stage.chat.new_thread("Kofi", ROOT)
    with stage.chat.receipt:
        stage.ask(thread, "Which one?")
        stage.bot.kill()
    stage.bot.start()
    began = time.monotonic()
    stage.ask(thread, "Are you back?")
    return time.monotonic() - began
