"""A conversation on a real Matrix server that survives a crash of the bot and the daemon."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from stage.prompt import Line
from stage.signals import exit_on_signals
from stage.stage import Stage, running_stage
from stage.user import Place, User

ALERT = "The staging certificate expires on Friday."
QUESTION = "Mender, what time is it now?"
TYPO = "I will renew it on Monday."
CORRECTION = "I will renew it on Thursday."
SECRET = "The key's password is tulip."
NEWS = "Then I will deploy it that evening."
LAST_QUESTION = "Mender, who does what?"


def play(stage: Stage) -> bool:
    mender, ines, kofi, [bot] = stage.mender, stage.ines, stage.kofi, stage.replicas

    print("\n1. A scheduled job posts as the bot, and people answer in a thread.")
    thread = stage.room.thread(say(mender, stage.room, ALERT))
    typo = say(kofi, thread, TYPO)
    secret = say(kofi, thread, SECRET)
    first = stage.answer_to(thread, say(ines, thread, QUESTION, to=mender))
    show(mender.name, first.text)

    print("\n2. The bot and threadmend are killed. The thread goes on without them.")
    bot.kill()
    stage.daemon.kill()
    kofi.edit(thread, typo, CORRECTION)
    show(kofi.name, f"(edits his first message) {CORRECTION}")
    kofi.redact(thread, secret)
    show(kofi.name, "(deletes the password)")
    say(ines, thread, NEWS)
    question = say(ines, thread, LAST_QUESTION, to=mender)

    print("\n3. Both start again. The bot has stored nothing, and finds the question it missed.")
    stage.daemon.start()
    bot.start()
    second = stage.answer_to(thread, question)
    show(mender.name, second.text)

    print("\n4. This is what its model was given.")
    for line in second.prompt:
        show(label(line), line.text)

    said = [line.text for line in second.prompt if line.kind in ("user", "assistant")]
    expected = [ALERT, CORRECTION, "[deleted]", QUESTION, first.text, NEWS, LAST_QUESTION]
    return said == expected and any(line.kind == "call" for line in second.prompt)


def say(user: User, place: Place, text: str, to: User | None = None) -> str:
    show(user.name, text)
    return user.say(place, text, to=to)


def label(line: Line) -> str:
    labels = {"user": f"user ({line.author})", "call": "tool call", "result": "tool result"}
    return labels.get(line.kind, line.kind)


def show(speaker: str, text: str) -> None:
    print(f"   {speaker:<12} {text}", flush=True)


def main() -> None:
    argparse.ArgumentParser(prog="demo", description=__doc__).parse_args()
    exit_on_signals()
    print("Starting Synapse, threadmend, the bot and a stand-in model on 127.0.0.1.", flush=True)
    with TemporaryDirectory() as folder, running_stage(Path(folder)) as stage:
        if not play(stage):
            raise SystemExit("\nThat is not the thread as it stands. This is a fault.")
    print("\nEach message is there once, as it now stands, and so is the earlier tool call.")


if __name__ == "__main__":
    main()
