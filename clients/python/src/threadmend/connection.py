"""One method call over HTTP."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import httpx

from .daemons import Address, Daemons, ListedDaemons, Setback
from .errors import ThreadmendError, Unavailable
from .outage import Outage, RestartWait
from .own_daemon import OwnDaemon
from .repeats import is_repeatable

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

# Connections are not limited, or turns that wait for a claim could leave its holder none to commit.
# None is kept open, because the daemon closes idle ones and a client may outlive its event loop.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)

T = TypeVar("T")


def _longest_wait_ms(method: str, params: Mapping[str, Any]) -> int:
    deadline_ms: int = params.get("deadlineMs") or SHORT_DEADLINES_MS.get(method, LONG_DEADLINE_MS)
    settling_ms: int = MAX_SETTLES * (params.get("settleMs") or 0)
    # The wait for a claim and the read after it each have the whole deadline.
    return settling_ms + (2 * deadline_ms if params.get("claimMs") else deadline_ms)


@dataclass(frozen=True)
class Endpoint:
    """Where the daemon is, how far it may overrun a deadline, and whether it is away."""

    daemons: Daemons
    timeout_ms: int
    outage: Outage

    @classmethod
    def resolve(
        cls, url: str | Sequence[str] | None, token: str | None, timeout_ms: int
    ) -> "Endpoint":
        url = url or os.environ.get("THREADMEND_URL") or None
        token = token or os.environ.get("THREADMEND_TOKEN")
        daemons: Daemons = ListedDaemons(url, token) if url or token else OwnDaemon()
        return cls(daemons, timeout_ms, Outage(timeout_ms))

    def limit_ms(self, method: str, params: Mapping[str, Any]) -> int:
        return _longest_wait_ms(method, params) + self.timeout_ms


class TryAgain(Exception):
    """This try failed, and the call gets another."""


class Call:
    """The tries of one call. It sends nothing itself, so both kinds of connection can share it."""

    def __init__(
        self, endpoint: Endpoint, method: str, params: Mapping[str, Any], timeout_ms: int | None
    ) -> None:
        self._endpoint, self._method, self._params = endpoint, method, params
        self._timeout_ms = endpoint.limit_ms(method, params) if timeout_ms is None else timeout_ms
        self._tries_left = endpoint.daemons.most_tries

    def find_daemon(self) -> Address:
        """Blocks if a daemon has to be started."""
        try:
            return self._endpoint.daemons.find()
        except Unavailable:
            self._endpoint.outage.note_failure(timed_out=False)
            raise

    def request(self, address: Address) -> httpx.Request:
        connect_ms = min(self._timeout_ms, self._endpoint.timeout_ms)
        timeout = httpx.Timeout(self._timeout_ms / 1000, connect=connect_ms / 1000)
        return httpx.Request(
            "POST",
            f"{address.url}/v1/{self._method}",
            headers={
                "Authorization": f"Bearer {address.token}",
                "Content-Type": "application/json",
            },
            content=json.dumps(dict(self._params)),
            extensions={"timeout": timeout.as_dict()},
        )

    def fail(self, address: Address, error: httpx.RequestError) -> NoReturn:
        timed_out = isinstance(error, httpx.TimeoutException)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            self._try_again_after(Setback.REFUSED, address)
        else:
            self._try_again_after(Setback.LATE if timed_out else Setback.CUT, address)
        # A push's timeout is so short that it does not prove an outage: the daemon may be busy.
        if not (timed_out and self._method == "events.push"):
            self._endpoint.outage.note_failure(timed_out=timed_out)
        raise self._unreachable(address, repr(error)) from error

    def result(self, address: Address, response: httpx.Response) -> Any:
        outage = self._endpoint.outage
        try:
            body = response.json()
        except ValueError:
            body = None
        match body:
            case dict() if response.is_success:
                outage.note_answer()
                return body
            case {"error": {"code": str(code), "message": str(message)}}:
                outage.note_answer()
                if response.is_server_error:
                    self._try_again_after(Setback.FAILED_INSIDE, address)
                    raise Unavailable(code, message)
                if response.status_code == httpx.codes.UNAUTHORIZED:
                    self._try_again_after(Setback.UNAUTHORIZED, address)
                raise ThreadmendError(code, message)
            case _ if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
                raise ThreadmendError("too_large", "a proxy refused the call's size; send less")
            case _:
                # A proxy in front of a stopped daemon answers like this.
                self._try_again_after(Setback.CUT, address)
                outage.note_failure(timed_out=False)
                raise self._unreachable(address, f"HTTP {response.status_code} from another server")

    def _try_again_after(self, setback: Setback, address: Address) -> None:
        """Raises TryAgain, unless this failure is the call's outcome."""
        self._tries_left -= 1
        may_do_better = self._endpoint.daemons.move_on(address, setback)
        is_safe = not setback.may_have_run or is_repeatable(self._method, self._params)
        if may_do_better and is_safe and self._tries_left:
            raise TryAgain

    def _unreachable(self, address: Address, cause: str) -> Unavailable:
        cure = self._endpoint.daemons.cure
        return Unavailable(
            "unavailable", f"threadmend did not answer at {address.url} ({cause}); {cure}"
        )


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # With its own transport httpx ignores $http_proxy, which must not see the token.
        self._http = httpx.Client(transport=httpx.HTTPTransport(limits=LIMITS))

    def call(self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None) -> Any:
        call = Call(self.endpoint, method, params, timeout_ms)
        while True:
            address = self.endpoint.daemons.known() or call.find_daemon()
            with suppress(TryAgain):
                try:
                    response = self._http.send(call.request(address))
                except httpx.RequestError as error:
                    call.fail(address, error)
                return call.result(address, response)

    def call_through_restart(
        self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None
    ) -> Any:
        return self.through_restart(lambda: self.call(method, params, timeout_ms))

    def through_restart(self, call: Callable[[], T]) -> T:
        """Repeats the call for as long as the daemon may only be restarting."""
        restart = RestartWait(self.endpoint.outage)
        while True:
            try:
                return call()
            except Unavailable as error:
                if not restart.may_repeat(error):
                    raise
            time.sleep(REPEAT_PAUSE_SECONDS)


class AsyncConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._http = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(limits=LIMITS))

    async def call(
        self, method: str, params: Mapping[str, Any], timeout_ms: int | None = None
    ) -> Any:
        call = Call(self.endpoint, method, params, timeout_ms)
        while True:
            address = self.endpoint.daemons.known() or await asyncio.to_thread(call.find_daemon)
            with suppress(TryAgain):
                try:
                    response = await self._http.send(call.request(address))
                except httpx.RequestError as error:
                    call.fail(address, error)
                return call.result(address, response)

    async def call_through_restart(self, method: str, params: Mapping[str, Any]) -> Any:
        """Repeats the call for as long as the daemon may only be restarting."""
        restart = RestartWait(self.endpoint.outage)
        while True:
            try:
                return await self.call(method, params)
            except Unavailable as error:
                if not restart.may_repeat(error):
                    raise
            await asyncio.sleep(REPEAT_PAUSE_SECONDS)
