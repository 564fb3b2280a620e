"""The built packages, as a new user has them: outside the checkout, with no Rust and no daemon."""

import email
import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from contextlib import ExitStack, suppress
from http.cookiejar import CookieJar
from pathlib import Path
from types import SimpleNamespace
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from harness.bot import EXAMPLES, HARNESS, README, SLACK_JAVASCRIPT
from harness.cases import ROOT
from harness.fake_model import FakeModel
from harness.fake_slack import FakeSlack
from harness.stage import Stage
from registry import Registry, manifest_of

CHECKOUT = EXAMPLES.parent
WHEEL = Path(os.environ["THREADMEND_WHEEL"])
RECORDING = CHECKOUT / "clients/testdata/slack-thread.json"
# Of a machine that these tests never run on.
OTHER_SYSTEM = "linux-arm64" if sys.platform == "darwin" else "darwin-arm64"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Project(Stage):
    """A user's folder. Its bot has the tokens, and a config file only to reach the fake Slack."""

    def __init__(self, example, folder):
        super().__init__(example, folder)
        self.folder, self.data = folder, folder / "home/.local/share/threadmend"
        self.path = folder / "path"
        self.path.mkdir()
        for program in ("node", "npm", "sh"):
            (self.path / program).symlink_to(shutil.which(program))

    def __enter__(self):
        with ExitStack() as stack:
            self.chat = stack.enter_context(FakeSlack())
            self.model = stack.enter_context(FakeModel())
            config = self.folder / "home/config.toml"
            config.parent.mkdir()
            config.write_text(
                f'server.listen = "127.0.0.1:0"\nslack = [{{ base_url = "{self.chat.url}" }}]'
            )
            self.daemon = SimpleNamespace(url=None, token=None, call=self.call)
            self.bot = self.new_bot()
            self.env = self.bot.env = {name: it for name, it in self.bot.env.items() if it} | {
                "PATH": str(self.path),
                "HOME": str(config.parent),
                "THREADMEND_CONFIG": str(config),
                "THREADMEND_DATA_DIR": str(self.data),
            }
            stack.callback(self.kill_daemon)
            stack.callback(self.bot.kill)
            self._cleanup = stack.pop_all()
        return self

    def install(self, *command):
        """With the user's settings for the registries, but nothing else on the path."""
        run(*command, cwd=self.folder, env=os.environ | {"PATH": str(self.path)})

    def run(self, *command):
        return run(*command, cwd=self.folder, env=self.env)

    def threadmend(self, *words):
        """As from another shell, which lacks the bot's tokens."""
        env = {name: value for name, value in self.env.items() if "TOKEN" not in name}
        return run(self.program, *words, env=env)

    def call(self, method, **params):
        return json.loads(self.threadmend("call", method, "--params", json.dumps(params)))

    def notice(self):
        return json.loads((self.data / "daemon.json").read_text())

    def kill_daemon(self):
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(self.notice()["pid"], signal.SIGKILL)


def answers_before_and_after_its_daemon_is_killed(project, capfd):
    project.bot.start()
    thread = project.chat.new_thread("Kofi", ROOT)
    first = project.ask(thread, "Which one?")
    project.wait_for_commit(thread, first)
    assert str(project.data) in capfd.readouterr().err

    killed = project.notice()["pid"]
    project.kill_daemon()
    second = project.ask(thread, "Are you sure?")

    assert second.prompt.in_order(ROOT, "Which one?", first.text, "Are you sure?")
    assert project.notice()["pid"] != killed
    project.wait_for_commit(thread, second)
    key = project.chat.name_of(thread)
    assert json.loads(project.threadmend("turns", key, "--json"))["total"] == 2
    project.threadmend("status")
    assert "signed in as Mender" in project.threadmend("doctor")
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    [link] = [word for word in project.threadmend("link").split() if word.startswith("http")]
    assert ROOT in browser.open(link).read().decode()


def test_the_wheel_runs_the_readmes_bot(tmp_path, capfd):
    pins = (EXAMPLES / "requirements.txt").read_text().splitlines()
    libraries = [pin for pin in pins if pin.startswith(("anthropic=", "slack_", "httpx="))]
    with Project(README, tmp_path) as project:
        run(sys.executable, "-m", "venv", tmp_path / "venv")
        python, project.program = tmp_path / "venv/bin/python", tmp_path / "venv/bin/threadmend"
        project.install(python, "-m", "pip", "install", "--no-compile", WHEEL, *libraries)
        project.bot.command = [python, HARNESS / "launch.py", "bot.py"]

        answers_before_and_after_its_daemon_is_killed(project, capfd)
        replay = f"from threadmend.testing import Replay; Replay({str(RECORDING)!r}).close()"
        project.run(python, "-c", replay)


@pytest.fixture(scope="module")
def npm_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    with zipfile.ZipFile(WHEEL) as wheel:
        [name] = [name for name in wheel.namelist() if name.endswith("scripts/threadmend")]
        program = wheel.extract(name, folder)
    run(CHECKOUT / "packaging/npm.mjs", folder, program, f"{OTHER_SYSTEM}={RECORDING}")
    return folder


def test_the_npm_package_runs_a_bot_with_the_program_for_this_system(npm_packages, tmp_path, capfd):
    wanted = json.loads((EXAMPLES / "package.json").read_text())["dependencies"]
    libraries = [
        f"{name}@{wanted[name]}" for name in ("@slack/bolt", "ai", "@ai-sdk/anthropic", "zod")
    ]
    [client] = npm_packages.glob("threadmend-[0-9]*.tgz")
    with Project(SLACK_JAVASCRIPT, tmp_path) as project, Registry(npm_packages) as registry:
        (tmp_path / "package.json").write_text('{"type": "module"}')
        flags = ["--ignore-scripts", "--no-audit", f"--@threadmend:registry={registry.url}"]
        project.install("npm", "install", *flags, client, *libraries)
        [system] = (tmp_path / "node_modules/@threadmend").iterdir()
        assert system.name != OTHER_SYSTEM
        for file in ("slack-bot.js", "model.js"):
            shutil.copy(EXAMPLES / "javascript" / file, tmp_path)
        project.program = tmp_path / "node_modules/.bin/threadmend"
        project.bot.command = ["node", "--import", HARNESS / "launch.js", "slack-bot.js"]

        answers_before_and_after_its_daemon_is_killed(project, capfd)
        replay = f"""import {{ startReplay }} from "threadmend/testing";
            await (await startReplay({json.dumps(str(RECORDING))})).close();"""
        project.run("node", "--input-type=module", "--eval", replay)

        # Without its program, the launcher on the path must not start itself for ever.
        shutil.rmtree(system)
        env = project.env | {"PATH": f"{project.program.parent}:{project.path}"}
        alone = subprocess.run([project.program], env=env, capture_output=True, timeout=60)
        assert (alone.returncode, b"client alone" in alone.stderr) == (1, True)


def test_the_packages_agree_and_run_nothing_at_install(npm_packages):
    with zipfile.ZipFile(WHEEL) as wheel:
        [name] = [name for name in wheel.namelist() if name.endswith("/METADATA")]
        whole = email.message_from_bytes(wheel.read(name))
        assert "threadmend/py.typed" in wheel.namelist()
    both, alone = (
        tomllib.loads((CHECKOUT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "clients/python")
    )
    for field in ("name", "requires-python", "dependencies", "entry-points"):
        assert both[field] == alone[field], field
    manifests = [manifest_of(archive) for archive in npm_packages.glob("*.tgz")]
    assert {alone["version"], *(each["version"] for each in manifests)} == {whole["Version"]}
    assert [each["name"] for each in manifests if "scripts" in each] == []
