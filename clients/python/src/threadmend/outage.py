"""Tells a restart, which is worth waiting for, from an outage that lasts."""

import time
from typing import NamedTuple

# The daemon may have come back unnoticed, so a failure after so long a silence starts a new outage.
FORGET_AFTER_SECONDS = 60


class Failures(NamedTuple):
    """Calls that failed in a row. The times are those of time.monotonic()."""

    wait_until: float
    last_at: float
    last_timed_out: bool


class Outage:
    """Shared by all calls of a client, so that they wait for the daemon together, and once."""

    def __init__(self, timeout_ms: int) -> None:
        self._patience = timeout_ms / 1000
        self._failures: Failures | None = None

    def note_answer(self) -> None:
        self._failures = None

    def note_failure(self, *, timed_out: bool) -> None:
        now = time.monotonic()
        # A call that timed out has done all the waiting already.
        wait_until = now if timed_out else now + self.seconds_left
        self._failures = Failures(wait_until, now, timed_out)

    @property
    def seconds_left(self) -> float:
        """How much longer the daemon may take to come back."""
        failures = self._recent()
        return max(failures.wait_until - time.monotonic(), 0) if failures else self._patience

    @property
    def is_hanging(self) -> bool:
        """Calls get neither an answer nor a refusal, so that each try costs a whole timeout."""
        failures = self._recent()
        return failures is not None and failures.last_timed_out

    def _recent(self) -> Failures | None:
        failures = self._failures
        if failures and time.monotonic() - failures.last_at < FORGET_AFTER_SECONDS:
            return failures
        return None


class Patience:
    """Decides whether one call is repeated."""

    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._end: float | None = None

    def is_left(self) -> bool:
        # Other calls that get through end the outage, but must not prolong this one's wait.
        if self._end is None:
            self._end = time.monotonic() + self._outage.seconds_left
        return time.monotonic() < self._end and not self._outage.is_hanging
