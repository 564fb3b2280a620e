"""The real threadmend binary, in a folder of its own."""

import json
import os
import subprocess
from contextlib import nullcontext
from http.client import HTTPConnection

from .loopback import PATIENCE_SECONDS, eventually, free_port


class Daemon:
    token = "write-token-for-the-example-tests"

    def __init__(self, folder, chat, agent="main", log=None):
        self.data, self._log = folder / "data", log
        self.binary = os.environ["THREADMEND_BIN"]
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.process = None
        config = folder / f"{agent}.toml"
        config.write_text(f"""
            data_dir = "data"
            agent = "{agent}"
            openclaw_dir = ""

            [server]
            listen = "{self.address}"

            # Polling would make the count of requests depend on the machine's speed.
            [sync]
            poll_interval = "1h"

            [[{chat.platform}]]
            base_url = "{chat.url}"
            requests_per_minute = 6000
            file_origins = ["{chat.url}"]
        """)
        self.env = chat.env | {
            "HOME": str(folder),
            "THREADMEND_CONFIG": str(config),
            "THREADMEND_TOKEN": self.token,
        }

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        with self._log.open("a") if self._log else nullcontext() as log:
            self.process = subprocess.Popen([self.binary, "run"], env=self.env, stderr=log)

    def wait_until_ready(self):
        eventually(self._ready, "threadmend is ready")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, method, **params):
        """Goes through the command line, so it works while the daemon is down."""
        return json.loads(self.command("call", method, "--params", json.dumps(params)))

    def command(self, *words):
        command = [self.binary, *words]
        done = subprocess.run(
            command, env=self.env, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_SECONDS
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def history(self, key, **params):
        messages = self.call("chat.history", sessionKey=key, **params)["messages"]
        return [(message["role"], message["content"][0]["text"]) for message in messages]

    def _ready(self):
        assert self.process.poll() is None, "threadmend exited"
        connection = HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()
