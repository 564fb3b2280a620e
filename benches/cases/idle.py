"""Restarting the daemon on sessions that need nothing from it."""

import shutil
import time
from functools import partial
from statistics import median

from harness.bench import Bench
from harness.daemon import running
from harness.fake_slack import FakeSlack, serve
from harness.measure import Figures, duration, expect, line, megabytes, memory, paired
from harness.workspace import Workspace

SESSIONS = 50_000
_few = partial(paired, pairs=3, seconds=25, warm_up=False)
# Work that is only put off until the daemon is ready should count too.
SECONDS_AFTER_READY = 1
# A start that is not linear could take hours.
MOST_SECONDS_TO_READY = 40


class IdleStore:
    """A store that a daemon has run on before, and what its restarts have cost."""

    def __init__(self, bench: Bench, slack: FakeSlack, sessions: int) -> None:
        self._slack, self.label = slack, f"{sessions:,} idle sessions"
        self._store, self.corpus = bench.idle_store(slack.url, sessions)
        self.seconds_to_ready: list[float] = []
        self.bytes_read: list[int] = []
        self.peaks: list[int] = []
        with running(self._store) as daemon:
            expect("sessions", daemon.call("threads.list", limit=1)["total"], sessions)

    def restart_without_locks(self) -> float:
        """A restored backup may come without `locks/`."""
        shutil.rmtree(self._store.locks, ignore_errors=True)
        return self.restart()

    def restart(self) -> float:
        """Gives its seconds of CPU."""
        with running(self._store, patience=MOST_SECONDS_TO_READY) as daemon:
            time.sleep(SECONDS_AFTER_READY)
            cpu_seconds = daemon.cpu_seconds()
            self.seconds_to_ready.append(daemon.seconds_to_ready)
            self.bytes_read.append(daemon.bytes_read())
            self.peaks.append(daemon.peak_rss())
        expect("threads fetched", self._slack.take_requests()["conversations.replies"], 0)
        return cpu_seconds


def restart(bench: Bench) -> Figures:
    """a restart with 50,000 idle sessions, with and without locks/, against 5,000"""
    size = bench.scaled(SESSIONS // 10)
    with serve(Workspace()) as slack:
        large, base = (IdleStore(bench, slack, sessions) for sessions in (10 * size, size))
        work = f"restart, {large.label}"
        yield _few(large.restart, base.restart).figure(f"{work}, CPU", base.label)
        ready, base_ready = (duration(median(it.seconds_to_ready)) for it in (large, base))
        yield line(f"{work}, until ready", ready, f"{base.label}: {base_ready}")
        peak, base_peak = (memory(median(it.peaks)) for it in (large, base))
        yield line(f"{work}, peak RSS", peak, f"{base.label}: {base_peak}")
        read, whole = megabytes(median(large.bytes_read)), megabytes(large.corpus.size)
        yield line(f"{work}, read", read, f"the transcripts: {whole}")
        times = _few(large.restart_without_locks, base.restart_without_locks)
        yield times.figure(f"{work}, no locks/, CPU", base.label)
