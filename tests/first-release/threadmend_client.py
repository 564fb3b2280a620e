"""A threadmend client that lets the bot carry on while the daemon is down."""

import json
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

log = logging.getLogger("threadmend")

# Longer than the three seconds for which turn.begin waits on the platform.
TIMEOUT_SECONDS = 10
# Sending such a call again cannot help, and keeping it would hold up the calls behind it.
FINAL_REFUSALS = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


@dataclass(frozen=True)
class Batch:
    """What the bot has not seen. It is empty when threadmend does not answer."""

    id: str | None = None
    text: str = ""
    trigger_seen: bool = False

    def before(self, message: str) -> str:
        return f"{self.text}\n\n{message}" if self.text else message


class Threadmend:
    """Writes wait in `outbox` until the daemon takes them. Use it for one turn a thread at once."""

    def __init__(self, outbox: Path) -> None:
        self._url = os.environ.get("THREADMEND_URL", "http://127.0.0.1:7411")
        self._token = os.environ["THREADMEND_TOKEN"]
        self._outbox = outbox
        # The daemon is a neighbour: its token must not travel through $http_proxy.
        self._http = build_opener(ProxyHandler({}))

    def begin(self, thread: str, trigger: str) -> Batch:
        try:
            # Otherwise turns taken during an outage would be offered as unseen.
            self._deliver(thread)
            result = self._call("turn.begin", {"thread": thread, "trigger": trigger})
        except (OSError, HTTPException) as error:
            log.warning("answering in %s without context: %s", thread, error)
            return Batch()
        if result["status"] != "complete":
            log.warning("%s is %s: %s", thread, result["status"], result["reason"]["message"])
        return Batch(result["batchId"], result["text"], result["triggerSeen"])

    def commit(self, thread: str, batch: Batch, turns: Sequence[dict[str, str]]) -> None:
        acknowledged = {"batchId": batch.id} if batch.id else {}
        self._write(thread, "turn.commit", {"turns": turns, **acknowledged})

    def reset(self, thread: str, after: str) -> None:
        self._write(thread, "sessions.reset", {"sessionKey": thread, "after": after})

    def take_over(self, thread: str, last_heard: str) -> None:
        self._write(thread, "turn.commit", {"seenThrough": last_heard})

    def _write(self, thread: str, method: str, params: dict[str, Any]) -> None:
        draft = self._queue(thread) / f"{time.time_ns()}.draft"
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps([method, {"thread": thread, **params}]))
        draft.rename(draft.with_suffix(".json"))
        try:
            self._deliver(thread)
        except (OSError, HTTPException) as error:
            log.warning("%s waits for the next turn in %s: %s", method, thread, error)

    def _deliver(self, thread: str) -> None:
        for waiting in sorted(self._queue(thread).glob("*.json")):
            method, params = json.loads(waiting.read_text())
            try:
                self._call(method, params)
            except HTTPError as error:
                if error.code not in FINAL_REFUSALS:
                    raise
                log.error("%s in %s was refused: %s", method, thread, error.read().decode())
            waiting.unlink(missing_ok=True)

    def _queue(self, thread: str) -> Path:
        return self._outbox / quote(thread, safe="")

    def _call(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        request = Request(f"{self._url}/v1/{method}", json.dumps(params).encode(), headers)
        with self._http.open(request, timeout=TIMEOUT_SECONDS) as response:
            result: dict[str, Any] = json.load(response)
        return result
