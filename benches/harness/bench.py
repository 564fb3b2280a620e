"""What one run's benchmarks share: the binary, the scale and the scratch folder."""

import tempfile
from pathlib import Path

from harness import corpus
from harness.corpus import Corpus
from harness.measure import expect
from harness.store import Store

MESSAGES_IN_IDLE_SESSION = 4


class Bench:
    def __init__(self, binary: Path, scratch: Path, scale: float) -> None:
        self._binary, self._scratch, self._scale = binary, scratch, scale
        self._corpora: dict[int, tuple[Store, Corpus]] = {}

    def scaled(self, size: int) -> int:
        return max(2, round(size * self._scale))

    def store(
        self,
        slack_url: str | None = None,
        *,
        follow: bool = False,
        window: int | None = None,
        database: str | None = None,
    ) -> Store:
        """An empty one. It stays until the run ends, since deleting files would disturb others."""
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        store = Store(self._binary, home, slack_url, follow, window)
        if database:
            store.env["THREADMEND_STORE"] = database
        return store

    def corpus(self, transcripts: int) -> tuple[Store, Corpus]:
        """A store with so many transcripts, which is written once and then shared."""
        if transcripts not in self._corpora:
            store = self.store()
            written = corpus.write(store.sessions, corpus.lengths(transcripts))
            self._corpora[transcripts] = store, written
        return self._corpora[transcripts]

    def idle_store(
        self, slack_url: str, sessions: int, *, guest_every: int | None = None
    ) -> tuple[Store, Corpus]:
        """Short sessions that have long been quiet, indexed as a daemon would have left them."""
        store, lengths = self.store(slack_url), [MESSAGES_IN_IDLE_SESSION] * sessions
        # A session that comes and goes leaves the lock files that a store in use has.
        passing = "slack:C0PASSING"
        store.call("turn.commit", thread=passing, turns=[{"role": "user", "content": "Hello"}])
        store.call("sessions.purge", sessionKey=passing)
        expect("locks/ is there", store.locks.is_dir(), True)
        written = corpus.write(store.sessions, lengths, seconds_apart=60, guest_every=guest_every)
        expect("indexed transcripts", store.run("index")[1]["transcripts"], sessions)
        return store, written
