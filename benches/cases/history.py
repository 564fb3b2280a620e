"""Reading the end of a transcript that is far larger than a process should be."""

import json
import time
from functools import partial
from statistics import median

from harness import corpus, peers
from harness.bench import Bench
from harness.daemon import running
from harness.measure import Figures, duration, expect, line, megabytes, memory, paired

BYTES, PAGE = 1_000_000_000, 200
MESSAGES_IN_SMALL = 1000


def huge(bench: Bench) -> Figures:
    """time and peak RSS of chat.history on a 1 GB transcript, against ripgrep reading it"""
    store, peaks = bench.store(), []
    written = corpus.write(store.sessions, [bench.scaled(BYTES // corpus.MEAN_MESSAGE_BYTES)])

    def history() -> float:
        seconds, peak, result = store.call("chat.history", sessionKey=written.keys[0], limit=PAGE)
        expect("messages", len(result["messages"]), min(PAGE, written.messages))
        newest = result["messages"][-1]["content"][0]["text"]
        expect("the newest message", newest, json.loads(f'"{written.last_text}"'))
        peaks.append(peak)
        return seconds

    def ripgrep() -> float:
        return peers.ripgrep(corpus.RARE, written.folder, written.hits[corpus.RARE])

    times = paired(history, ripgrep, pairs=5, seconds=15, warm_up=False)
    work = f"chat.history, {written.messages:,} messages"
    yield times.figure(work, "ripgrep, rare phrase")
    peer = f"the transcript: {megabytes(written.size)}"
    yield line(f"{work}, peak RSS", memory(median(peaks)), peer, f"(n={len(peaks)})")


def once_opened(bench: Bench) -> Figures:
    """chat.history through the daemon, on a 1 GB transcript that it has read, against a small"""
    store = bench.store()
    sizes = [max(PAGE, bench.scaled(BYTES // corpus.MEAN_MESSAGE_BYTES)), MESSAGES_IN_SMALL]
    large, small = corpus.write(store.sessions, sizes).keys
    work, peer = (f"{size:,} messages" for size in sizes)
    # Otherwise the daemon would build the search index during the measurement.
    with store.without_index(), running(store) as daemon:

        def read(key: str, newest: str | None = None) -> float:
            began = time.perf_counter()
            messages = daemon.call("chat.history", sessionKey=key, limit=PAGE)["messages"]
            seconds = time.perf_counter() - began
            expect("messages", len(messages), PAGE)
            if newest:
                expect("the newest message", messages[-1]["content"][0]["text"], newest)
            return seconds

        def read_after_a_turn(key: str) -> float:
            text = f"Done at {time.time_ns()}."
            daemon.call("turn.commit", thread=key, turns=[{"role": "assistant", "content": text}])
            return read(key, text)

        yield line(f"first read, {work}", duration(read(large)), f"{peer}: {duration(read(small))}")
        for kind, trial in (("read again", read), ("read after a turn", read_after_a_turn)):
            in_large, in_small = partial(trial, large), partial(trial, small)
            times = paired(in_large, in_small, pairs=21, seconds=20, warm_up=False)
            yield times.figure(f"{kind}, {work}", peer)
        yield line("the daemon's peak RSS", memory(daemon.peak_rss()), "")
