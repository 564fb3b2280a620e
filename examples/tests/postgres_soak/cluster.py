"""The daemons and their database, and what can happen to them."""

import os
import shutil
import signal
import subprocess
import time

from harness.daemon import Daemon
from harness.loopback import PATIENCE_SECONDS

DAEMONS = 3
DOWN_SECONDS = 3
# Longer than the others may take to serve a silent daemon's sessions.
PAUSE_SECONDS = 20


class Cluster:
    def __init__(self, folder, chat, postgres, chance):
        self._postgres, self._chance = postgres, chance
        store = postgres.new_database()
        self.daemons = []
        for number in range(DAEMONS):
            home = folder / f"daemon-{number}"
            home.mkdir()
            daemon = Daemon(home, chat, log=home / "log")
            daemon.env |= {"THREADMEND_STORE": store, "RUST_BACKTRACE": "1"}
            self.daemons.append(daemon)

    def start(self):
        """All at once, so that the first start also races for the migrations."""
        for daemon in self.daemons:
            daemon.launch()
        self.wait_until_ready()

    def wait_until_ready(self):
        for daemon in self.daemons:
            daemon.wait_until_ready()

    def kill(self):
        for daemon in self.daemons:
            daemon.kill()

    def start_from_the_database_alone(self):
        self.kill()
        for daemon in self.daemons:
            _wipe(daemon)
        self.start()

    # The disruptions. Each ends with all daemons ready.

    def rolling_restart(self):
        for daemon in self.daemons:
            daemon.process.terminate()
            if status := daemon.process.wait(PATIENCE_SECONDS):
                raise subprocess.CalledProcessError(status, daemon.process.args)
            daemon.start()

    def kill_one(self):
        daemon = self._chance.choice(self.daemons)
        daemon.kill()
        time.sleep(self._chance.choice([DOWN_SECONDS, PAUSE_SECONDS]))
        daemon.start()

    def pause_one(self):
        daemon = self._chance.choice(self.daemons)
        os.kill(daemon.process.pid, signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        os.kill(daemon.process.pid, signal.SIGCONT)
        daemon.wait_until_ready()

    def wipe_one(self):
        daemon = self._chance.choice(self.daemons)
        daemon.kill()
        _wipe(daemon)
        daemon.start()

    def restart_database(self):
        self._postgres.stop(self._chance.choice(["fast", "immediate"]))
        time.sleep(DOWN_SECONDS)
        self._postgres.start()
        self.wait_until_ready()


def _wipe(daemon):
    if daemon.data.exists():
        shutil.rmtree(daemon.data)
