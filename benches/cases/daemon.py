"""The daemon's start-up pass over a channel of many threads, timed until `/readyz` is 200."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median, median_low

from harness.bench import Bench
from harness.daemon import running
from harness.fake_slack import FakeSlack, serve
from harness.measure import Figures, duration, expect, line, memory, paired
from harness.workspace import Workspace

THREADS, CHANGED, MESSAGES_IN_EACH = 2000, 20, 4


class Channel:
    """A followed channel, and what its daemon's starts have cost."""

    def __init__(self, bench: Bench, slack: FakeSlack) -> None:
        self._bench, self.slack = bench, slack
        self._store = bench.store(slack.url, follow=True)
        self._chance = random.Random(5)
        self.threads = list(slack.workspace.threads.values())
        self.changed = min(len(self.threads), bench.scaled(CHANGED))
        self.cold_peaks: list[int] = []
        self.restart_peaks: list[int] = []

    def cold_start(self) -> float:
        self._store = self._bench.store(self.slack.url, follow=True)
        with running(self._store) as daemon:
            self.cold_peaks.append(daemon.peak_rss())
        transcripts = self._store.sessions.glob("*.jsonl")
        stored = [path.read_bytes().count(b'"type":"message"') for path in transcripts]
        expect("transcripts", len(stored), len(self.threads))
        expect("messages on disk", sum(stored), sum(map(len, self.threads)))
        return daemon.seconds_to_ready

    def restart(self) -> float:
        """Starts on the last store, after some threads got a reply while nothing ran."""
        changed = self._chance.sample(self.threads, self.changed)
        replies = [self.slack.workspace.reply(thread) for thread in changed]
        with running(self._store) as daemon:
            self.restart_peaks.append(daemon.peak_rss())
            for thread, reply in zip(changed, replies, strict=True):
                newest = daemon.call("chat.history", sessionKey=thread.name, limit=1)["messages"]
                expect(f"the end of {thread.name}", newest[0]["origin"]["messageId"], reply)
        return daemon.seconds_to_ready


@contextmanager
def _channel(bench: Bench, threads: int) -> Iterator[Channel]:
    workspace = Workspace()
    for _ in range(threads):
        workspace.add_thread(MESSAGES_IN_EACH)
    with serve(workspace) as slack:
        yield Channel(bench, slack)


def recovery(bench: Bench) -> Figures:
    """a restart with 20 of 2,000 threads changed, against reading each thread"""
    with _channel(bench, bench.scaled(THREADS)) as channel:
        cold = channel.cold_start()
        every = channel.slack.take_requests()["conversations.replies"]
        runs = [(channel.restart(), channel.slack.take_requests()) for _ in range(5)]
    work = f"{channel.changed:,} of {len(channel.threads):,} threads changed"
    total = median_low(requests.total() for _, requests in runs)
    typical = next(requests for _, requests in runs if requests.total() == total)
    methods = ", ".join(f"{count} {method}" for method, count in typical.most_common())
    peer, count = "reading each thread", f"(n={len(runs)})"
    yield line(f"{work}, requests", f"{total:,}", f"{peer}: {every:,}", f"{methods} {count}")
    peak, cold_peak = memory(median(channel.restart_peaks)), memory(channel.cold_peaks[0])
    yield line(f"{work}, peak RSS", peak, f"{peer}: {cold_peak}", count)
    took = duration(median(seconds for seconds, _ in runs))
    yield line(f"{work}, time", took, f"{peer}: {duration(cold)}", count)


def ten_times(bench: Bench) -> Figures:
    """cold start-up, restart and peak RSS with 20,000 threads, against 2,000"""
    size = bench.scaled(THREADS)
    work, peer = f"{10 * size:,} threads", f"{size:,} threads"

    def peaks(start: str, ours: list[int], theirs: list[int]) -> str:
        base = f"{peer}: {memory(median(theirs))}"
        return line(f"{start}, {work}, peak RSS", memory(median(ours)), base, f"(n={len(ours)})")

    with _channel(bench, 10 * size) as large, _channel(bench, size) as base:
        cold = paired(large.cold_start, base.cold_start, pairs=3, seconds=70, warm_up=False)
        yield cold.figure(f"cold start-up, {work}", peer)
        yield peaks("cold start-up", large.cold_peaks, base.cold_peaks)
        again = paired(large.restart, base.restart, pairs=5, seconds=15, warm_up=False)
        yield again.figure(f"restart, {large.changed:,} of {work} changed", peer)
        yield peaks("restart", large.restart_peaks, base.restart_peaks)
