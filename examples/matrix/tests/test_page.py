"""Runs the commands of docs/matrix.md, and checks its table of reasons."""

import json
import os
import re
import subprocess
from pathlib import Path

from stage.process import free_port

PAGE = (Path(__file__).parents[3] / "docs/matrix.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


# A new block on the page fails here, until it has a test. test_demo.py covers the first.
_, SIGN_IN, JOIN, START, TURN, RECORD = blocks("sh")
[CONVERSATION] = blocks("json")
[BOTS] = blocks("toml")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\dZ")


def run(folder, script, **variables):
    (folder / "threadmend").symlink_to(os.environ["THREADMEND_BIN"])
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(folder)} | variables
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_from_a_password_to_a_first_turn_and_a_recording(stage, tmp_path):
    newcomer = stage.synapse.register("Newcomer")
    room = stage.ines.create_room(invite=[newcomer.id])
    stage.ines.say(room, "Is the deploy done?")
    # The default port may be a real daemon's.
    start = START.replace("\nEOF", f'\n[server]\nlisten = "127.0.0.1:{free_port()}"\nEOF')

    output = run(
        tmp_path,
        f"{SIGN_IN}{JOIN}{start}trap 'kill $!' EXIT\n{TURN}{RECORD}",
        MATRIX_HOMESERVER=stage.synapse.url,
        BOT_USER="newcomer",
        BOT_PASSWORD=stage.synapse.password,
        ROOM=room.room,
    )

    _, conversation, rest = TIME.sub("", output).partition(TIME.sub("", CONVERSATION))
    assert conversation, output
    assert "Is the deploy done?" in rest


def test_a_sender_in_bots_is_left_out_of_a_thread_that_a_link_names(stage, tmp_path):
    thread = stage.room.thread(stage.ines.say(stage.room, "Is it built?"))
    stage.kofi.say(thread, "Build 7 passed")
    config = BOTS.replace("https://matrix.example.org", stage.synapse.url)
    (tmp_path / "config.toml").write_text(config.replace("@ci:example.org", stage.kofi.id))
    params = json.dumps({"thread": f"https://matrix.to/#/{thread.room}/{thread.root}"})

    output = run(
        tmp_path,
        f"threadmend --config config.toml call threads.explain --params '{params}'",
        MATRIX_ACCESS_TOKEN=stage.mender.token,
    )

    assert [each["verdict"] for each in json.loads(output)["messages"]] == ["adopt", "botReply"]


def test_the_reason_codes(stage):
    encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
    places = {
        "encrypted": stage.ines.create_room(stage.mender, initial_state=[encryption]),
        "forbidden": stage.ines.create_room(),
        "not_found": stage.room.thread("$" + "a" * 43),
    }
    for code, place in places.items():
        assert stage.daemon.client.threads_sync(thread=place.name)["reason"]["code"] == code
