"""`search`, `list` and `index` as whole processes, with the files in the page cache."""

from functools import partial

from harness import corpus, peers
from harness.bench import Bench
from harness.corpus import COMMON, ONE_LETTER, RARE, RARE_OF_COMMONEST, TWO_LETTERS
from harness.disk import sizes_of_changed, stamps
from harness.measure import Figures, Trial, duration, expect, line, megabytes, paired

TRANSCRIPTS = 4000
LONG_TRANSCRIPT_BYTES = 250_000_000
_quick = partial(paired, pairs=11, seconds=4)


class Recall:
    """The trials on one corpus."""

    def __init__(self, bench: Bench, transcripts: int) -> None:
        self.store, self.corpus = bench.corpus(transcripts)
        self.transcripts = transcripts

    def search(self, query: str) -> float:
        seconds, result = self.store.run("search", query)
        hits = self.corpus.hits[query]
        expect(f"hits of {query!r}", result["total"], hits)
        expect("hits shown", len(result["matches"]), min(hits, 30))
        return seconds

    def listing(self) -> float:
        seconds, result = self.store.run("list")
        expect("listed transcripts", result["total"], self.transcripts)
        return seconds

    def update_index(self) -> float:
        seconds, result = self.store.run("index")
        expect("indexed transcripts", result["transcripts"], self.transcripts)
        return seconds

    def build_index(self) -> float:
        self.store.drop_index()
        return self.update_index()

    def ripgrep(self, query: str) -> float:
        return peers.ripgrep(query, self.corpus.folder, self.corpus.hits[query])

    def search_figure(self, work: str, query: str) -> str:
        times = _quick(partial(self.search, query), partial(self.ripgrep, query))
        return times.figure(f"{work}, {self.corpus.hits[query]:,} hits", "ripgrep")

    def list_figure(self, work: str) -> str:
        times = _quick(self.listing, partial(self.ripgrep, RARE))
        return times.figure(f"{self.transcripts:,} transcripts, {work}", "ripgrep, rare phrase")


def _full_size(bench: Bench) -> Recall:
    return Recall(bench, 10 * bench.scaled(TRANSCRIPTS // 10))


def search(bench: Bench) -> Figures:
    """search in 500 MB with and without the index, and the index's cost, against ripgrep"""
    recall = _full_size(bench)
    with recall.store.without_index():
        yield recall.search_figure("first search, no index, rare phrase", RARE)
    ripgrep = partial(recall.ripgrep, RARE)
    built = paired(recall.build_index, ripgrep, pairs=3, seconds=12, warm_up=False)
    yield built.figure("index build", "ripgrep, rare phrase")
    size, whole = sum(it.stat().st_size for it in recall.store.index.iterdir()), recall.corpus.size
    peer = f"the transcripts: {megabytes(whole)}"
    yield line("index size", megabytes(size), peer, f"ratio {size / whole:.2f}")
    yield recall.search_figure("indexed, rare phrase", RARE)
    yield recall.search_figure("indexed, common phrase", COMMON)


def listing(bench: Bench) -> Figures:
    """list over 4,000 indexed transcripts, against ripgrep's search"""
    recall = _full_size(bench)
    recall.update_index()
    yield recall.list_figure("indexed")


def slow(bench: Bench) -> Figures:
    """the searches and lists that the index cannot help, or that lack it, against ripgrep"""
    recall = _full_size(bench)
    with recall.store.without_index():
        yield recall.search_figure("no index, common phrase", COMMON)
        yield recall.list_figure("list, no index")
    recall.update_index()
    yield recall.search_figure("indexed, one letter", ONE_LETTER)
    yield recall.search_figure("indexed, two letters", TWO_LETTERS)
    yield recall.search_figure("indexed, rare phrase of common words", RARE_OF_COMMONEST)


def ten_times(bench: Bench) -> Figures:
    """index, search and list over 4,000 transcripts, against 400"""
    large = _full_size(bench)
    base = Recall(bench, large.transcripts // 10)
    size, peer = f"{large.transcripts:,} transcripts", f"{base.transcripts:,} transcripts"

    def figure(work: str, ours: Trial, theirs: Trial) -> str:
        return _quick(ours, theirs).figure(f"{work}, {size}", peer)

    def search_figure(work: str, query: str) -> str:
        return figure(work, partial(large.search, query), partial(base.search, query))

    with large.store.without_index(), base.store.without_index():
        yield search_figure("no index, rare phrase", RARE)
    built = paired(large.build_index, base.build_index, pairs=3, seconds=12, warm_up=False)
    yield built.figure(f"index build, {size}", peer)
    yield search_figure("indexed, rare phrase", RARE)
    yield search_figure("indexed, common phrase", COMMON)
    yield figure("indexed, list", large.listing, base.listing)


def after_a_turn(bench: Bench) -> Figures:
    """what the index writes after one short turn in a 250 MB transcript, against building it"""
    store, answer = bench.store(), "The quokka has moved."
    messages = bench.scaled(LONG_TRANSCRIPT_BYTES // corpus.MEAN_MESSAGE_BYTES)
    written = corpus.write(store.sessions, [messages])
    build_seconds, _ = store.run("index")
    built = stamps(store.index)
    turns = [{"role": "assistant", "content": answer}]
    store.call("turn.commit", thread=written.keys[0], turns=turns)
    seconds, result = store.run("index")
    size = sum(sizes_of_changed(store.index, built).values())
    expect("updated transcripts", result["updated"], 1)
    expect("hits of the turn", store.run("search", answer)[1]["total"], 1)
    expect("hits from before it", store.run("search", RARE)[1]["total"], written.hits[RARE])
    work, whole = f"index after a turn in {megabytes(written.size)}", "building it"
    built_size = sum(stamp.size for stamp in built.values())
    yield line(f"{work}, written", f"{size / 1e3:,.0f} kB", f"{whole}: {megabytes(built_size)}")
    yield line(f"{work}, time", duration(seconds), f"{whole}: {duration(build_seconds)}")
