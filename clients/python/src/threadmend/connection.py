"""One method call over HTTP."""

import asyncio
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from .errors import ThreadmendError, Unavailable
from .outage import Outage, Patience

DEFAULT_URL = "http://127.0.0.1:7411"
DEFAULT_TIMEOUT_MS = 10_000
# The daemon's own default for the calls that may read a thread to its end.
LONG_DEADLINE_MS = 120_000
SHORT_DEADLINES_MS = {
    "turn.begin": 3000,
    "turn.record": 0,
    "turn.commit": 0,
    "turn.claim": 0,
    "turn.recall": 0,
    "summary.begin": 0,
    "summary.commit": 0,
    "events.push": 0,
}
# The daemon waits for a person who goes on typing for at most this many times `settleMs`.
MAX_SETTLES = 5
# Between two tries of a call: short beside a restart, and long enough to make no hot loop.
REPEAT_PAUSE_SECONDS = 0.05

# Turns that wait for a claim must not use up the connections that its holder needs to commit.
# None is kept open: the daemon closes idle ones, and a client may outlive its event loop.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)


def _longest_wait_ms(method: str, params: Mapping[str, Any]) -> int:
    deadline_ms: int = params.get("deadlineMs") or SHORT_DEADLINES_MS.get(method, LONG_DEADLINE_MS)
    settling_ms: int = MAX_SETTLES * (params.get("settleMs") or 0)
    # The wait for a claim and the read after it each have the whole deadline.
    return settling_ms + (2 * deadline_ms if params.get("claimMs") else deadline_ms)


def was_cut_off(error: ThreadmendError) -> bool:
    """Whether the way to the daemon broke. Otherwise the daemon itself failed, or was too slow."""
    return error.code == "unavailable" and not isinstance(error.__cause__, httpx.TimeoutException)


@dataclass(frozen=True)
class Endpoint:
    """Where the daemon is, how long it may take beyond a call's deadline, and if it is away."""

    url: str
    token: str = field(repr=False)
    timeout_ms: int
    outage: Outage

    @classmethod
    def resolve(cls, url: str | None, token: str | None, timeout_ms: int) -> "Endpoint":
        url = (url or os.environ.get("THREADMEND_URL") or DEFAULT_URL).strip().rstrip("/")
        token = (token or os.environ.get("THREADMEND_TOKEN") or "").strip()
        if not re.fullmatch(r"https?://[^\s@?#]+", url):
            raise ValueError(
                f"threadmend's URL must look like {DEFAULT_URL}; correct THREADMEND_URL or url="
            )
        if not re.fullmatch(r"[ -~]+", token):
            raise ValueError(
                "threadmend's token is missing, or is not one line of ASCII; set THREADMEND_TOKEN "
                "to the daemon's, which is in the file `token` of its data folder"
            )
        return cls(url, token, timeout_ms, Outage(timeout_ms))

    def limit_ms(self, method: str, params: Mapping[str, Any]) -> int:
        return _longest_wait_ms(method, params) + self.timeout_ms

    def request(
        self, method: str, params: Mapping[str, Any], timeout_ms: int | None
    ) -> httpx.Request:
        if timeout_ms is None:
            timeout_ms = self.limit_ms(method, params)
        timeout = httpx.Timeout(timeout_ms / 1000, connect=min(timeout_ms, self.timeout_ms) / 1000)
        return httpx.Request(
            "POST",
            f"{self.url}/v1/{method}",
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            content=json.dumps(dict(params)),
            extensions={"timeout": timeout.as_dict()},
        )

    def failure(self, error: httpx.RequestError, method: str) -> Unavailable:
        timed_out = isinstance(error, httpx.TimeoutException)
        # A push has so little time that a daemon that is merely busy can miss it.
        if not (timed_out and method == "events.push"):
            self.outage.note_failure(timed_out=timed_out)
        return self._unreachable(repr(error))

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(
            "unavailable",
            f"threadmend did not answer at {self.url} ({cause}); "
            "start `threadmend run`, or correct THREADMEND_URL",
        )

    def result(self, response: httpx.Response) -> Any:
        try:
            body = response.json()
        except ValueError:
            body = None
        match body:
            case dict() if response.is_success:
                self.outage.note_answer()
                return body
            case {"error": {"code": str(code), "message": str(message)}}:
                self.outage.note_answer()
                kind = Unavailable if response.is_server_error else ThreadmendError
                raise kind(code, message)
            case _ if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
                raise ThreadmendError("too_large", "a proxy refused the call's size; send less")
            case _:
                # A proxy in front of a stopped daemon answers like this.
                self.outage.note_failure(timed_out=False)
                raise self._unreachable(f"HTTP {response.status_code} from another server")


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # With its own transport httpx ignores $http_proxy, which must not see the token.
        self._http = httpx.Client(transport=httpx.HTTPTransport(limits=LIMITS))

    def call(self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None) -> Any:
        try:
            response = self._http.send(self.endpoint.request(method, params, timeout_ms))
        except httpx.RequestError as error:
            raise self.endpoint.failure(error, method) from error
        return self.endpoint.result(response)

    def call_through_restart(
        self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None
    ) -> Any:
        """Repeats the call for as long as the daemon may only be restarting."""
        patience = Patience(self.endpoint.outage)
        while True:
            try:
                return self.call(method, params, timeout_ms)
            except Unavailable as error:
                if not (was_cut_off(error) and patience.is_left()):
                    raise
            time.sleep(REPEAT_PAUSE_SECONDS)


class AsyncConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._http = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(limits=LIMITS))

    async def call(
        self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None
    ) -> Any:
        try:
            response = await self._http.send(self.endpoint.request(method, params, timeout_ms))
        except httpx.RequestError as error:
            raise self.endpoint.failure(error, method) from error
        return self.endpoint.result(response)

    async def call_through_restart(self, method: str, params: Mapping[str, Any]) -> Any:
        """Repeats the call for as long as the daemon may only be restarting."""
        patience = Patience(self.endpoint.outage)
        while True:
            try:
                return await self.call(method, params)
            except Unavailable as error:
                if not (was_cut_off(error) and patience.is_left()):
                    raise
            await asyncio.sleep(REPEAT_PAUSE_SECONDS)
