"""A thread's first sync: a new process fetches, renders, merges and syncs to disk."""

from functools import partial

from harness import peers
from harness.bench import Bench
from harness.fake_slack import serve
from harness.measure import Figures, expect, paired
from harness.workspace import Thread, Workspace

MESSAGES = 10_000


def _sync(bench: Bench, url: str, thread: Thread) -> float:
    store = bench.store(url)
    seconds, _, result = store.call("threads.sync", thread=thread.name)
    expect("the sync", (result["status"], result["adopted"]), ("complete", len(thread)))
    expect("messages on disk", store.messages_on_disk(result["sessionId"]), len(thread))
    return seconds


def cold(bench: Bench) -> Figures:
    """a cold backfill of 10,000 messages, against slack_sdk only fetching them"""
    workspace = Workspace()
    thread = workspace.add_thread(bench.scaled(MESSAGES))
    with serve(workspace) as slack:
        ours = partial(_sync, bench, slack.url, thread)
        times = paired(ours, partial(peers.slack_sdk, slack.url, thread), pairs=9, seconds=8)
    yield times.figure(f"cold backfill of {len(thread):,} messages", "slack_sdk, fetching only")


def ten_times(bench: Bench) -> Figures:
    """a cold backfill of 100,000 messages, against 10,000"""
    workspace = Workspace()
    base = workspace.add_thread(bench.scaled(MESSAGES))
    large = workspace.add_thread(10 * len(base))
    with serve(workspace) as slack:
        sync = partial(_sync, bench, slack.url)
        times = paired(partial(sync, large), partial(sync, base), pairs=5, seconds=8, warm_up=False)
    yield times.figure(f"cold backfill of {len(large):,} messages", f"{len(base):,} messages")
