"""The daemon under an operator's limits on memory and on open files."""

import json
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.bench import Bench
from harness.daemon import running
from harness.fake_slack import serve
from harness.measure import BenchError, Figures, duration, expect, line, memory
from harness.workspace import Thread, Workspace

# Just under the 32 MiB that a body may have.
BODY_BYTES, ADDRESS_SPACE = 31 << 20, 1 << 30
SMALL_OBJECT = b'{"a":0}'
CALLS, OPEN_FILES = 900, 1024
# With no delay, the first calls would be over before the last had begun.
SLACK_SECONDS = 0.2


def largest_body(bench: Bench) -> Figures:
    """a commit of 31 MiB of small objects, and reading it back, in 1 GiB of address space"""
    workspace, objects = Workspace(), bench.scaled(BODY_BYTES // (len(SMALL_OBJECT) + 1))
    name = workspace.add_thread(2).name
    turns = [{"role": "user", "content": [{"type": "tool_result", "rows": [{"a": 0}] * objects}]}]
    body = json.dumps({"thread": name, "turns": turns}, separators=(",", ":")).encode()
    size, cap = memory(len(body)), f"--as={ADDRESS_SPACE}"
    with serve(workspace) as slack:
        store = bench.store(slack.url)
        with running(store, limit=cap) as daemon:
            before = f"before: {memory(daemon.peak_rss())}"
            expect("recorded turns", json.loads(daemon.post("turn.commit", body))["recorded"], 1)
            yield line(f"a commit of {size}, peak RSS", memory(daemon.peak_rss()), before)
        # A new process, which has to read the commit from the transcript.
        with running(store, limit=cap) as daemon:
            history = daemon.post("chat.history", json.dumps({"sessionKey": name}).encode())
            expect("objects in the history", history.count(SMALL_OBJECT), objects)
            yield line("a restart and chat.history, peak RSS", memory(daemon.peak_rss()), "")
            batch = daemon.call("turn.begin", thread=name, format="anthropic", deadlineMs=60_000)
            expect("the status", batch["status"], "complete")
            yield line("then a turn with format, peak RSS", memory(daemon.peak_rss()), "")


def many_calls(bench: Bench) -> Figures:
    """900 first turns at once in as many threads, with at most 1,024 open files"""
    workspace = Workspace()
    threads = [workspace.add_thread(4) for _ in range(bench.scaled(CALLS))]
    # This process holds the callers' sockets and Slack's, so it needs more than the daemon gets.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    start = threading.Barrier(len(threads))
    with (
        serve(workspace) as slack,
        running(bench.store(slack.url), limit=f"--nofile={OPEN_FILES}") as daemon,
    ):
        slack.seconds_to_answer = SLACK_SECONDS

        def begin(thread: Thread) -> float:
            start.wait()
            began = time.perf_counter()
            batch = daemon.call_apart("turn.begin", thread=thread.name, deadlineMs=60_000)
            expect("why it is not complete", batch.get("reason"), None)
            expect("messages", len(batch["messages"]), len(thread))
            return time.perf_counter() - began

        with ThreadPoolExecutor(len(threads)) as callers:
            calls = [callers.submit(begin, thread) for thread in threads]
        if errors := [error for call in calls if (error := call.exception())]:
            raise BenchError(f"{len(errors)} of {len(calls)} calls failed, such as: {errors[0]}")
        peak = daemon.peak_rss()
    work, slowest = f"{len(calls):,} calls at once", max(call.result() for call in calls)
    peer = f"a request to Slack: {duration(SLACK_SECONDS)}"
    yield line(f"{work}, the slowest", duration(slowest), peer, "all complete")
    yield line(f"{work}, peak RSS", memory(peak), "")
