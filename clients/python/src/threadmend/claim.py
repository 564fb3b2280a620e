"""Keeps a turn's claim while the bot works."""

import logging
import threading
from typing import Any

from .connection import Connection
from .errors import ThreadmendError
from .types import Begun

log = logging.getLogger("threadmend")

# Two renewals in a row may fail before the claim runs out.
RENEWALS_PER_CLAIM = 3


def claim_params(begun: Begun, claim_ms: int) -> dict[str, Any]:
    """For turn.claim, where 0 releases the claim."""
    return {
        "thread": begun["thread"],
        "sessionKey": begun["sessionKey"],
        "batchId": begun["batchId"],
        "claimMs": claim_ms,
    }


class Claim:
    """Renews from a thread even in an async bot, because a model call may block the event loop."""

    def __init__(self, connection: Connection, begun: Begun, claim_ms: int) -> None:
        self.lost = False
        self._connection = connection
        self._begun = begun
        self._claim_ms = claim_ms
        self._stopped = threading.Event()
        # A renewal that reached the daemon after the release would take the claim again.
        self._sending = threading.Lock()
        threading.Thread(target=self._keep_renewing, name="threadmend-claim", daemon=True).start()

    def renew(self) -> None:
        with self._sending:
            if self._stopped.is_set() or self.lost:
                return
            if self._send(self._claim_ms) == "lost":
                self._lose()

    def follow(self, refreshed: Begun) -> None:
        """Renews under the refresh's new batch from now on."""
        with self._sending:
            self._begun = refreshed
            if refreshed.get("claim") != "granted":
                self._lose()

    def stop(self) -> None:
        with self._sending:
            self._stopped.set()

    def release(self) -> None:
        self.stop()
        self._send(0)

    def _lose(self) -> None:
        log.warning("another turn has taken over in %s", self._begun["thread"])
        self.lost = True

    def _keep_renewing(self) -> None:
        while not self._stopped.wait(self._claim_ms / 1000 / RENEWALS_PER_CLAIM):
            self.renew()

    def _send(self, claim_ms: int) -> str | None:
        """Returns how the claim stands, or None if the daemon did not say."""
        params = claim_params(self._begun, claim_ms)
        try:
            return str(self._connection.call("turn.claim", params)["claim"])
        except ThreadmendError as error:
            log.warning("the claim on %s may run out: %s", self._begun["thread"], error)
            return None
