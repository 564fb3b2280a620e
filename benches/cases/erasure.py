"""Erasing one person from a large store, while a bot takes turns in another thread."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.bench import Bench
from harness.bot import Bot
from harness.corpus import GUEST_ID, GUEST_NAME, GUEST_WORDS
from harness.daemon import Daemon, running
from harness.disk import files_holding, sizes_of_changed, stamps
from harness.fake_slack import serve
from harness.measure import Figures, duration, expect, line, megabytes, memory
from harness.workspace import Workspace

SESSIONS, GUEST_EVERY = 50_000, 100
TURNS_BEFORE = 50
# Often enough to meet any hold-up, without taking a core from the erasure.
SECONDS_BETWEEN_TURNS = 0.02


def _erase(daemon: Daemon, messages: int) -> float:
    began = time.perf_counter()
    erased = daemon.call_apart("users.erase", platform="slack", userId=GUEST_ID)
    seconds = time.perf_counter() - began
    expect("messages and sessions", (erased["messages"], erased["sessions"]), (messages, messages))
    return seconds


def one_person(bench: Bench) -> Figures:
    """users.erase of a person who is in 500 of 50,000 sessions, and other turns meanwhile"""
    workspace, sessions = Workspace(), bench.scaled(SESSIONS)
    thread = workspace.add_thread(10)
    with serve(workspace) as slack:
        store, written = bench.idle_store(slack.url, sessions, guest_every=GUEST_EVERY)
        holding = written.files_with_guest
        expect("the index has their words", bool(files_holding(store.index, GUEST_WORDS)), True)
        with running(store) as daemon, ThreadPoolExecutor() as background:
            bot = Bot(daemon, slack)
            in_use = f"{bot.join(thread)}.jsonl"

            def turn() -> float:
                time.sleep(SECONDS_BETWEEN_TURNS)
                return bot.turn_with_block(thread)

            turns_before = [turn() for _ in range(TURNS_BEFORE)]
            files_before, peak_before = stamps(store.sessions), daemon.peak_rss()
            erasing = background.submit(_erase, daemon, len(holding))
            turns = [turn()]
            while not erasing.done():
                turns.append(turn())
            seconds, peak = erasing.result(), daemon.peak_rss()
    rewritten = sizes_of_changed(store.sessions, files_before).keys() - {in_use}
    expect("files that still hold them", files_holding(store.data, GUEST_WORDS, GUEST_NAME)[:3], [])

    work = f"one person of {sessions:,} sessions"
    yield line(f"{work}, time", duration(seconds), f"the transcripts: {megabytes(written.size)}")
    yield line(f"{work}, files rewritten", f"{len(rewritten):,}", f"held them: {len(holding):,}")
    yield line(f"{work}, peak RSS", memory(peak), f"before: {memory(peak_before)}")
    slowest, usual = duration(max(turns)), duration(max(turns_before))
    counts = f"(n={len(turns)}, and {TURNS_BEFORE} before)"
    yield line(f"{work}, slowest other turn", slowest, f"before: {usual}", counts)
