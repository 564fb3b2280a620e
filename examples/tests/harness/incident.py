"""A made-up thread that goes wrong: Kofi warns against a restart, and the bot advises one."""

from .cases import png

ADVICE = "Restart the worker."
SCREENSHOT = png(90)


def play(stage):
    """Has the stage's bot live through it, and returns the thread."""
    thread = stage.chat.new_thread("Kofi", "The queue is stuck")
    stage.model.wants_tool = True
    stage.model.next_text = "Ines, it has been stuck for an hour."
    stage.ask(thread, "Since when?")
    stage.chat.say(thread, "Kofi", "Do not restart, Ines: it would drop these jobs", SCREENSHOT)
    stage.model.next_text = ADVICE
    stage.wait_for_commit(thread, stage.ask(thread, "What should I do?"))
    return thread
