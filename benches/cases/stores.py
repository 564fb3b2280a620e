"""The data folder beside a PostgreSQL server on the same machine and disk."""

import resource
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median, quantiles

from cases.idle import SESSIONS
from cases.turn import FULL_BUDGET
from harness.bench import Bench
from harness.bot import Bot
from harness.corpus import COMMON
from harness.daemon import Daemon, running
from harness.fake_slack import serve
from harness.measure import Figures, duration, expect, line, memory, paired
from harness.postgres import Postgres
from harness.workspace import Thread, Workspace

STEPS = 30
BUSY_SESSIONS, TURNS_IN_EACH = 1000, 10
_quick = partial(paired, pairs=41, seconds=10)


@contextmanager
def _database() -> Iterator[str]:
    with Postgres() as server:
        url = server.new_database()
        yield url
        expect("the daemon used the database", server.has_tables(url), True)


@contextmanager
def _bots(bench: Bench, workspace: Workspace) -> Iterator[tuple[Bot, Bot]]:
    """One on the folder, and one on PostgreSQL."""
    with (
        _database() as url,
        serve(workspace) as slack,
        running(bench.store(slack.url)) as on_folder,
        running(bench.store(slack.url, database=url)) as on_postgres,
    ):
        yield Bot(on_folder, slack), Bot(on_postgres, slack)


def _joined(bot: Bot, workspace: Workspace, messages: int) -> Thread:
    thread = workspace.add_thread(messages)
    bot.join(thread)
    return thread


def turn(bench: Bench) -> Figures:
    """a turn on PostgreSQL, against the folder and against a thread ten times as long"""
    workspace, size = Workspace(), bench.scaled(FULL_BUDGET)
    with _bots(bench, workspace) as (folder, postgres):
        for kind, take, messages, longer in (
            ("begin and commit", Bot.turn_with_block, bench.scaled(100), 10 * size),
            ("with format", Bot.turn_with_format, size, 10 * size),
        ):
            on_folder, on_postgres, in_longer = (
                partial(take, bot, _joined(bot, workspace, length))
                for bot, length in ((folder, messages), (postgres, messages), (postgres, longer))
            )
            yield _quick(on_postgres, on_folder).figure(f"{kind}, {messages:,} messages", "folder")
            times = _quick(in_longer, on_postgres)
            yield times.figure(f"{kind}, {longer:,} messages", f"{messages:,} messages")


def steps(bench: Bench) -> Figures:
    """a turn with 30 recorded steps on both stores, against one with none"""
    workspace, count = Workspace(), bench.scaled(STEPS)
    with _bots(bench, workspace) as bots:
        for name, bot in zip(("folder", "PostgreSQL"), bots, strict=True):
            # A new thread for each turn, or the steps of earlier ones would be measured too.
            def take(steps: int, bot: Bot = bot) -> float:
                return bot.turn_with_steps(_joined(bot, workspace, 100), steps)

            times = _quick(partial(take, count), partial(take, 0))
            yield times.figure(f"{count} recorded steps, {name}", "none")
            yield line(
                f"one recorded step, {name}", duration((times.ours - times.peer) / count), ""
            )


def busy(bench: Bench) -> Figures:
    """1,000 sessions that take turns at once, on both stores"""
    # This process holds the callers' sockets and Slack's.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with _database() as url:
        for name, database in (("folder", None), ("PostgreSQL", url)):
            workspace = Workspace()
            threads = [workspace.add_thread(20) for _ in range(bench.scaled(BUSY_SESSIONS))]
            with (
                serve(workspace) as slack,
                running(bench.store(slack.url, database=database)) as daemon,
            ):
                for thread in threads:
                    Bot(daemon, slack).join(thread)
                began, cpu_before = time.perf_counter(), daemon.cpu_seconds()
                start = threading.Barrier(len(threads))

                def talk(thread: Thread, start: threading.Barrier = start) -> list[float]:
                    with daemon.apart() as own:
                        bot = Bot(own, slack)
                        start.wait()
                        return [bot.turn_with_steps(thread, 0) for _ in range(TURNS_IN_EACH)]

                with ThreadPoolExecutor(len(threads)) as callers:
                    times = [each for turns in callers.map(talk, threads) for each in turns]
                rate = len(times) / (time.perf_counter() - began)
                cpu = duration((daemon.cpu_seconds() - cpu_before) / len(times))
                work, peak = f"{len(threads):,} sessions, {name}", memory(daemon.peak_rss())
            yield line(
                f"{work}, turns a second", f"{rate:,.0f}", f"daemon's CPU a turn: {cpu}", peak
            )
            slow, usual = duration(quantiles(times, n=100)[-1]), duration(median(times))
            yield line(f"{work}, 99th percentile", slow, f"median: {usual}", f"(n={len(times):,})")


def _serves(daemon: Daemon, key: str, sessions: int) -> None:
    expect("messages", len(daemon.call("chat.history", sessionKey=key)["messages"]), 4)
    expect("sessions", daemon.call("sessions.list", limit=1)["total"], sessions)


def empty_disk(bench: Bench) -> Figures:
    """a daemon with an empty disk, on a PostgreSQL store of 50,000 sessions"""
    sessions = bench.scaled(SESSIONS)
    with _database() as url, serve(Workspace()) as slack:
        folder, corpus = bench.idle_store(slack.url, sessions)
        store = bench.store(slack.url, database=url)
        yield line(
            f"import of {sessions:,} sessions",
            duration(store.run("import", str(folder.data))[0]),
            "",
        )
        ready, served, searched = [], [], []
        for _ in range(3):
            shutil.rmtree(store.data, ignore_errors=True)
            began = time.perf_counter()
            with running(store) as daemon:
                ready.append(daemon.seconds_to_ready)
                _serves(daemon, corpus.keys[-1], sessions)
                served.append(time.perf_counter() - began)
                hits = daemon.call("recall.search", query=COMMON)["total"]
                expect("hits", hits, corpus.hits[COMMON])
                searched.append(time.perf_counter() - began)
    for what, times in (("ready", ready), ("a history and a list", served), ("a search", searched)):
        yield line(f"empty disk, until {what}", duration(median(times)), "", f"(n={len(times)})")
