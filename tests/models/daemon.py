"""Runs $THREADMEND_BIN on loopback with an empty store, and calls its methods."""

import json
import os
import socket
import subprocess
import time
from http.client import HTTPConnection

TOKEN = "write-token-for-the-tests"
CONFIG = """
data_dir = "data"
openclaw_dir = ""

[server]
listen = "127.0.0.1:{port}"

[sync]
poll_interval = "1h"

[[slack]]
base_url = "{slack_url}"
file_origins = ["{slack_url}"]
requests_per_minute = 60000
"""


class CallError(Exception):
    """The daemon answered with an error. The text starts with the error's code."""


class Daemon:
    def __init__(self, folder, slack_url):
        self._port = _free_port()
        self._log = folder / "daemon.log"
        self._folder = folder
        self._config = folder / "config.toml"
        self._config.write_text(CONFIG.format(port=self._port, slack_url=slack_url))

    def __enter__(self):
        command = [os.environ["THREADMEND_BIN"], "run", "--config", self._config]
        env = {"SLACK_BOT_TOKEN": "xoxb-test", "THREADMEND_TOKEN": TOKEN, "HOME": self._folder}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, env=env, stderr=log)
        deadline = time.monotonic() + 60
        while not _is_listening(self._port):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"the daemon did not start: {self._log.read_text()}")
            time.sleep(0.01)
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def call(self, method, **params):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        connection = HTTPConnection("127.0.0.1", self._port, timeout=90)
        try:
            connection.request("POST", f"/v1/{method}", json.dumps(params).encode(), headers)
            result = json.load(connection.getresponse())
        finally:
            connection.close()
        if "error" in result:
            raise CallError("{code}: {message}".format(**result["error"]))
        return result


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
