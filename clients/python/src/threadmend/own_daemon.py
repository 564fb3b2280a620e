"""The data folder's daemon, which `threadmend attach` finds or starts."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from .binary import find_binary
from .daemons import Address, Setback
from .errors import ThreadmendError, Unavailable
from .forks import after_fork

log = logging.getLogger("threadmend")

# Only a safety net: `threadmend attach` gives up sooner, and says why.
ATTACH_SECONDS = 90
# After a failed start, calls fail at once for this long instead of each starting a process.
RETRY_AFTER_SECONDS = 1


class OwnDaemon:
    # Two tries are too few: a dying daemon may still hold the data folder at the first rejoin.
    most_tries = 3

    def __init__(self) -> None:
        self._command = [find_binary(), "attach", "--json"]
        self._command += ["--linger=0s"] if _is_under_test() else []
        # A later chdir or change of the environment must not lead to another data folder.
        self._env, self._folder = dict(os.environ), Path.cwd()
        self._lock = threading.Lock()
        self._retry_at, self._failure = 0.0, ""
        attached = self._attach()
        self._address: Address | None = Address(attached["url"], attached["token"])
        self.cure = f"see daemon.log in {attached['dataDir']}"
        after_fork(self, OwnDaemon._reset_after_fork)
        # This is a warning only because Python shows no lower level by default.
        log.warning(
            "threadmend keeps its data in %s, and its page is at %s (`threadmend link` signs in). "
            "Replicas on several machines need one shared daemon or store, and a container needs "
            "a volume for that folder.",
            attached["dataDir"],
            attached["page"],
        )

    def known(self) -> Address | None:
        return self._address

    def find(self) -> Address:
        with self._lock:
            address = self._address = self._address or self._rejoin()
            return address

    def move_on(self, failed: Address, setback: Setback) -> bool:
        if setback in (Setback.LATE, Setback.FAILED_INSIDE):
            return False
        if failed is self._address:
            self._address = None
        return True

    def _reset_after_fork(self) -> None:
        """Makes the child attach too. Otherwise the daemon would end once the parent has."""
        self._lock, self._address = threading.Lock(), None

    def _rejoin(self) -> Address:
        if time.monotonic() >= self._retry_at:
            try:
                attached = self._attach("--rejoin")
            except ThreadmendError as error:
                self._retry_at = time.monotonic() + RETRY_AFTER_SECONDS
                self._failure = error.message
            else:
                if attached["started"]:
                    log.warning("threadmend had ended, and was started again; %s", self.cure)
                return Address(attached["url"], attached["token"])
        raise Unavailable("unavailable", self._failure)

    def _attach(self, *flags: str) -> dict[str, Any]:
        try:
            done = subprocess.run(
                [*self._command, f"--client={os.getpid()}", *flags],
                env=self._env,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=ATTACH_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._broken_program(str(error)) from error
        try:
            printed = json.loads(done.stdout)
        except ValueError:
            printed = None
        match printed:
            case {"url": str(), "token": str()}:
                return dict(printed)
            case {"error": {"code": str(code), "message": str(message)}}:
                raise ThreadmendError(code, f"threadmend did not start: {message}")
        said = done.stderr.decode(errors="replace").strip()
        raise self._broken_program(said or f"exit status {done.returncode}")

    def _broken_program(self, cause: str) -> ThreadmendError:
        return ThreadmendError(
            "no_binary",
            f"`{self._command[0]} attach` failed ({cause}); install the threadmend that belongs "
            "to this client and this system",
        )


def _is_under_test() -> bool:
    # A bot that a test runs as a subprocess inherits PYTEST_VERSION.
    if "PYTEST_VERSION" in os.environ or "_pytest" in sys.modules:
        return True
    # Many libraries import unittest, so look for it in the call stack, not in sys.modules.
    callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
    is_called_by_it = bool(callers & {"unittest.loader", "unittest.case"})
    return is_called_by_it or hasattr(sys.modules.get("__main__"), "unittest")
