"""What one run's benchmarks share: the binary, the scale and the scratch folder."""

import tempfile
from pathlib import Path

from harness import corpus
from harness.corpus import Corpus
from harness.store import Store


class Bench:
    def __init__(self, binary: Path, scratch: Path, scale: float) -> None:
        self._binary, self._scratch, self._scale = binary, scratch, scale
        self._corpora: dict[int, tuple[Store, Corpus]] = {}

    def scaled(self, size: int) -> int:
        return max(2, round(size * self._scale))

    def store(
        self, slack_url: str | None = None, *, follow: bool = False, window: int | None = None
    ) -> Store:
        """An empty one. It stays until the run ends, since deleting files would disturb others."""
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        return Store(self._binary, home, slack_url, follow, window)

    def corpus(self, transcripts: int) -> tuple[Store, Corpus]:
        """A store with so many transcripts, which is written once and then shared."""
        if transcripts not in self._corpora:
            store = self.store()
            written = corpus.write(store.sessions, corpus.lengths(transcripts))
            self._corpora[transcripts] = store, written
        return self._corpora[transcripts]
