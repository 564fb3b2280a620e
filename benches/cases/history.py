"""Reading the end of a transcript that is far larger than a process should be."""

import json
from statistics import median

from harness import corpus, peers
from harness.bench import Bench
from harness.measure import Figures, expect, line, megabytes, memory, paired

BYTES, PAGE = 1_000_000_000, 200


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
