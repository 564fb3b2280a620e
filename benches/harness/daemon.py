"""Starts `threadmend run`, talks to it and stops it."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from harness.measure import PATIENCE_SECONDS, BenchError, expect
from harness.store import API_TOKEN, Json, Store


class Daemon:
    def __init__(self, pid: int, http: HTTPConnection, seconds_to_ready: float) -> None:
        self._pid, self._http, self.seconds_to_ready = pid, http, seconds_to_ready

    def call(self, method: str, **params: object) -> Json:
        headers = {"Authorization": f"Bearer {API_TOKEN}", "Content-Type": "application/json"}
        self._http.request("POST", f"/v1/{method}", json.dumps(params).encode(), headers)
        response = self._http.getresponse()
        body = response.read()
        if response.status != 200:
            raise BenchError(f"{method} answered {response.status}: {body.decode()}")
        result: Json = json.loads(body)
        return result

    def peak_rss(self) -> int:
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024


@contextmanager
def running(store: Store) -> Iterator[Daemon]:
    """A daemon that has finished its start-up pass."""
    log = store.home / "daemon.log"
    http = HTTPConnection("127.0.0.1", store.port, timeout=PATIENCE_SECONDS)
    with log.open("wb") as output, closing(http):
        began = time.perf_counter()
        process = subprocess.Popen(
            [*store.command, "run"], env=store.env, stdout=output, stderr=output
        )
        try:
            while not _is_ready(http):
                waited = time.perf_counter() - began
                if process.poll() is not None or waited > PATIENCE_SECONDS:
                    raise BenchError(f"the daemon did not get ready: {log.read_text()[-2000:]}")
                # Exact to a hundredth, without taking a core from the daemon.
                time.sleep(max(0.002, waited / 100))
            yield Daemon(process.pid, http, time.perf_counter() - began)
        finally:
            http.close()
            _stop(process)
    expect("the daemon's exit status", process.returncode, 0)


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
