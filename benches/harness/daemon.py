"""Starts `threadmend run`, talks to it and stops it."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from harness.measure import PATIENCE_SECONDS, BenchError, expect
from harness.store import API_TOKEN, Json, Store

# The daemon closes a connection that has been idle for twice as long.
LONGEST_IDLE_SECONDS = 5


class Daemon:
    """One connection to a running daemon, for one thread to use."""

    def __init__(self, pid: int, http: HTTPConnection, seconds_to_ready: float) -> None:
        self._pid, self._http, self.seconds_to_ready = pid, http, seconds_to_ready
        self._last_used = time.monotonic()

    def call(self, method: str, **params: object) -> Json:
        result: Json = json.loads(self.post(method, json.dumps(params).encode()))
        return result

    def post(self, method: str, body: bytes) -> bytes:
        return self._ask("POST", f"/v1/{method}", body)

    def get(self, route: str) -> bytes:
        return self._ask("GET", route, None)

    def _ask(self, verb: str, route: str, body: bytes | None) -> bytes:
        if time.monotonic() - self._last_used > LONGEST_IDLE_SECONDS:
            self._http.close()
        headers = {"Authorization": f"Bearer {API_TOKEN}", "Content-Type": "application/json"}
        try:
            self._http.request(verb, route, body, headers)
            response = self._http.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as error:
            raise BenchError(f"{route} got no answer: {error!r}") from error
        self._last_used = time.monotonic()
        if response.status != 200:
            raise BenchError(f"{route} answered {response.status}: {answer.decode()}")
        return answer

    def call_apart(self, method: str, **params: object) -> Json:
        """Uses a connection of its own, so any thread may call this."""
        with self.apart() as own:
            return own.call(method, **params)

    @contextmanager
    def apart(self) -> Iterator["Daemon"]:
        """Another connection, for another thread."""
        with closing(_connect(self._http.port)) as http:
            yield Daemon(self._pid, http, self.seconds_to_ready)

    def peak_rss(self) -> int:
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    def cpu_seconds(self) -> float:
        """At least one tick of the kernel's clock, so that it can be divided by."""
        after_name = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()
        user, system = map(int, after_name[11:13])
        return max(1, user + system) / os.sysconf("SC_CLK_TCK")

    def bytes_read(self) -> int:
        return int(re.findall(r"rchar: (\d+)", Path(f"/proc/{self._pid}/io").read_text())[0])


@contextmanager
def running(
    store: Store, *, limit: str | None = None, patience: float = PATIENCE_SECONDS
) -> Iterator[Daemon]:
    """A daemon that has finished its start-up pass. `limit` is a flag of `prlimit`."""
    log, http = store.home / "daemon.log", _connect(store.port)
    command = [*(["prlimit", limit] if limit else []), *store.command, "run"]
    env = {"PATH": os.environ["PATH"], **store.env}
    with log.open("wb") as output, closing(http):
        began = time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        try:
            while not _is_ready(http):
                waited = time.perf_counter() - began
                if process.poll() is not None or waited > patience:
                    raise BenchError(f"the daemon was not ready after {waited:.0f} s")
                # Exact to a hundredth, without taking a core from the daemon.
                time.sleep(max(0.002, waited / 100))
            yield Daemon(process.pid, http, time.perf_counter() - began)
        except BenchError as error:
            raise BenchError(
                f"{error}\nThe daemon's log ends:\n{log.read_text()[-1000:]}"
            ) from error
        finally:
            http.close()
            _stop(process)
    expect("the daemon's exit status", process.returncode, 0)


def _connect(port: int) -> HTTPConnection:
    return HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)


def _is_ready(http: HTTPConnection) -> bool:
    try:
        http.request("GET", "/readyz")
        response = http.getresponse()
        response.read()
    except ConnectionError:
        http.close()
        return False
    return response.status == 200


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(timeout=60)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
