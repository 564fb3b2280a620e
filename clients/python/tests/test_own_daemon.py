"""With no URL and no token, the client finds the data folder's daemon or starts one."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from scene import FOLLOW_UP, QUESTION, THREAD, bot_words, eventually
from threadmend import AsyncThreadmend, Threadmend, ThreadmendError, Unavailable, own_daemon

BOT = "from threadmend import Threadmend\ntm = Threadmend()\n"


class Folder:
    def __init__(self, path):
        self.path = path

    @property
    def daemon(self):
        return json.loads((self.path / "daemon.json").read_text())["pid"]

    def is_held(self):
        with suppress(FileNotFoundError), (self.path / "daemon.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def kill_daemon(self):
        if self.is_held():
            os.kill(self.daemon, signal.SIGKILL)
            eventually(lambda: not self.is_held())


@pytest.fixture
def folder(replay, tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text(f"""
        openclaw_dir = ""
        server.listen = "127.0.0.1:0"
        slack = [{{ base_url = "{replay.url}" }}]
    """)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THREADMEND_CONFIG", str(config))
    monkeypatch.setenv("THREADMEND_DATA_DIR", "data")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-test")
    folder = Folder(tmp_path / "data")
    yield folder
    folder.kill_daemon()


def start_python(*arguments):
    """Outside pytest, as far as that process can tell."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, *arguments], env=env, text=True, **pipes)


def finish(process):
    printed, logged = process.communicate(timeout=60)
    assert process.returncode == 0, logged
    return printed, logged


def test_it_starts_one_and_starts_it_again_in_the_same_folder(folder, say, monkeypatch):
    tm = Threadmend()
    with tm.turn("slack", QUESTION, format="openai") as turn:
        turn.posted(say(turn, "97 percent."))
    monkeypatch.chdir("/")
    folder.kill_daemon()

    assert tm.sessions_list()["total"] == 1
    folder.kill_daemon()
    with tm.turn("slack", FOLLOW_UP, format="openai") as turn:
        assert not turn.offline
        assert "97 percent." in bot_words(turn.conversation)[-1]


def test_it_starts_its_own_when_another_folders_daemon_has_taken_the_port(
    folder, tmp_path, monkeypatch
):
    tm, config = Threadmend(), tmp_path / "config.toml"
    url = json.loads((folder.path / "daemon.json").read_text())["url"]
    folder.kill_daemon()
    other = Folder(tmp_path / "other")
    other_config = tmp_path / "other.toml"
    other_config.write_text(config.read_text().replace("127.0.0.1:0", url.removeprefix("http://")))
    monkeypatch.setenv("THREADMEND_CONFIG", str(other_config))
    monkeypatch.setenv("THREADMEND_DATA_DIR", str(other.path))
    try:
        Threadmend()
        assert url in (other.path / "daemon.json").read_text()
        tm.sessions_reset(sessionKey=THREAD, thread=THREAD)
        assert (tm.sessions_list()["total"], folder.is_held()) == (1, True)
    finally:
        other.kill_daemon()


def test_bots_that_start_at_once_share_one_and_each_says_where_it_is(folder):
    bots = [start_python("-c", BOT) for _ in range(4)]
    [line] = {finish(bot)[1] for bot in bots}

    url = json.loads((folder.path / "daemon.json").read_text())["url"]
    assert line.count("\n") == 1
    assert all(part in line for part in (str(folder.path), url, "several machines", "volume"))
    assert (folder.path / "token").read_text().strip() not in line
    time.sleep(0.5)
    assert folder.is_held(), "it should wait for a bot that is only restarting"


@pytest.mark.parametrize(
    "runner", [["-m", "pytest", "test_bot.py"], ["-m", "unittest", "test_bot"], ["test_bot.py"]]
)
def test_it_outlives_no_test_run(folder, tmp_path, runner):
    (tmp_path / "bot.py").write_text(BOT)
    (tmp_path / "test_bot.py").write_text(
        "import unittest\nfrom bot import tm\n"
        "class Test(unittest.TestCase):\n    def test(self): tm.sessions_list()\n"
        "if __name__ == '__main__': unittest.main()\n"
    )
    finish(start_python(*runner))

    assert (folder.path / "token").exists()
    eventually(lambda: not folder.is_held())


def test_a_forked_child_keeps_the_daemon_after_its_parent_has_ended(folder):
    script = f"""import os, sys, unittest\n{BOT}
called, tell = os.pipe()
if os.fork():
    os.read(called, 1)
else:
    tm.sessions_list()
    os.write(tell, b".")
    sys.stdin.read()
"""
    with start_python("-c", script) as parent:
        assert parent.wait(60) == 0
        time.sleep(0.5)
        assert folder.is_held()
    eventually(lambda: not folder.is_held())


def test_the_event_loop_goes_on_while_the_daemon_is_started_again(folder):
    async def scenario():
        tm = AsyncThreadmend()
        folder.kill_daemon()
        # `attach` waits for this lock, which only the loop can give up.
        with (folder.path / "clients.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            call = asyncio.create_task(tm.sessions_list())
            await asyncio.sleep(0.5)
            assert not call.done()
        assert (await call)["total"] == 0

    asyncio.run(scenario())


def test_a_start_that_fails_raises_the_cure(folder, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for variable, value, cure in [
        ("SLACK_BOT_TOKEN", "", "set SLACK_BOT_TOKEN"),
        ("THREADMEND_DATA_DIR", "file/data", "set THREADMEND_DATA_DIR"),
        ("THREADMEND_BIN", "./file", "correct THREADMEND_BIN"),
        ("THREADMEND_BIN", "false", "install the threadmend that belongs"),
    ]:
        with monkeypatch.context() as changed:
            changed.setenv(variable, value)
            with pytest.raises(ThreadmendError, match=cure):
                Threadmend()
    assert not folder.is_held()


def test_the_client_alone_says_that_it_has_no_program(folder, monkeypatch):
    monkeypatch.delenv("THREADMEND_BIN", raising=False)
    monkeypatch.setenv("PATH", str(folder.path))
    with pytest.raises(ThreadmendError, match="client alone") as refusal:
        Threadmend()
    assert refusal.value.code == "no_binary"


def test_a_daemon_that_cannot_start_again_is_an_outage_until_it_can(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(own_daemon, "RETRY_AFTER_SECONDS", 0.1)
    tm, config = Threadmend(timeout_ms=300), tmp_path / "config.toml"
    settings = config.read_text()
    config.write_text("colour = 1")
    folder.kill_daemon()

    with pytest.raises(Unavailable, match="colour"):
        tm.sessions_list()
    with tm.turn("slack", QUESTION) as turn:
        assert turn.offline
        turn.abandon()

    config.write_text(settings)
    time.sleep(0.1)
    assert tm.sessions_list()["total"] == 0
