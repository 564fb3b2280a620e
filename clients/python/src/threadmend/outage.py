"""Tells a restart, which is worth waiting for, from an outage that lasts."""

import time
from typing import NamedTuple

import httpx

from .errors import Unavailable

# Failures this far apart count as two outages, because the daemon may have been up in between.
FORGET_AFTER_SECONDS = 60


class Failures(NamedTuple):
    """Calls that failed in a row. The times are those of time.monotonic()."""

    # Until then, the daemon may only be restarting.
    wait_until: float
    last_at: float
    last_timed_out: bool


class Outage:
    """Shared by all calls of a client, so that an outage costs one `timeout_ms`, not one a call."""

    def __init__(self, timeout_ms: int) -> None:
        self._restart_seconds = timeout_ms / 1000
        self._failures: Failures | None = None

    def note_answer(self) -> None:
        self._failures = None

    def note_failure(self, *, timed_out: bool) -> None:
        now = time.monotonic()
        # A call that timed out has waited `timeout_ms` already, so no time is left for a restart.
        wait_until = now if timed_out else now + self.seconds_left
        self._failures = Failures(wait_until, now, timed_out)

    @property
    def seconds_left(self) -> float:
        """How much longer the daemon may take to come back."""
        failures = self._recent()
        return max(failures.wait_until - time.monotonic(), 0) if failures else self._restart_seconds

    @property
    def is_hanging(self) -> bool:
        """Whether the last call timed out. The next would probably cost a whole timeout too."""
        failures = self._recent()
        return failures is not None and failures.last_timed_out

    def _recent(self) -> Failures | None:
        failures = self._failures
        if failures and time.monotonic() - failures.last_at < FORGET_AFTER_SECONDS:
            return failures
        return None


class RestartWait:
    """One call's wait for a daemon that may only be restarting."""

    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._end: float | None = None

    def may_repeat(self, error: Unavailable) -> bool:
        if not _was_cut_off(error):
            return False
        # The end is set once, because any other call that succeeds resets `seconds_left`.
        if self._end is None:
            self._end = time.monotonic() + self._outage.seconds_left
        return time.monotonic() < self._end and not self._outage.is_hanging


def _was_cut_off(error: Unavailable) -> bool:
    """Whether the way to the daemon broke. Otherwise the daemon itself failed, or was too slow."""
    return error.code == "unavailable" and not isinstance(error.__cause__, httpx.TimeoutException)
