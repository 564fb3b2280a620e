import json
import os
import subprocess

import pytest

from libraries import Libraries
from slack import Slack

CONFIG = """
data_dir = "data"
openclaw_dir = ""

[[slack]]
base_url = "{url}"
file_origins = ["{url}"]
requests_per_minute = 6000
"""


@pytest.fixture(scope="session")
def libraries():
    libraries = Libraries()
    yield libraries
    libraries.close()


@pytest.fixture
def slack():
    with Slack() as server:
        yield server
        server.shutdown()


@pytest.fixture
def call(slack, tmp_path):
    """Calls a method of the real binary, which reads the fake Slack into an empty store."""
    config = tmp_path / "config.toml"
    config.write_text(CONFIG.format(url=slack.url))

    def call(method, **params):
        command = [os.environ["THREADMEND_BIN"], "call", method, "--params=-", "--config", config]
        env = {"SLACK_BOT_TOKEN": "xoxb-test", "HOME": str(tmp_path)}
        done = subprocess.run(
            command, input=json.dumps(params), env=env, capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return call
