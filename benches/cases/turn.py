"""What a bot waits for in each turn, through the daemon."""

import time
from functools import partial

from harness.bench import Bench
from harness.daemon import Daemon, running
from harness.fake_slack import serve
from harness.measure import Figures, expect, paired
from harness.workspace import Thread, Workspace


def _turn(daemon: Daemon, workspace: Workspace, thread: Thread) -> float:
    unseen, trigger = workspace.reply(thread), workspace.reply(thread)
    turns = [
        {"role": "user", "content": "Is it done?", "messageId": trigger},
        {"role": "assistant", "content": "Done."},
    ]
    began = time.perf_counter()
    batch = daemon.call("turn.begin", thread=thread.name, trigger=trigger)
    commit = daemon.call("turn.commit", thread=thread.name, batchId=batch["batchId"], turns=turns)
    seconds = time.perf_counter() - began
    offered = [message["origin"]["messageId"] for message in batch["messages"]]
    expect("the batch", (batch["status"], offered), ("complete", [unseen]))
    expect("recorded turns", commit["recorded"], len(turns))
    workspace.bot_reply(thread)
    return seconds


def cost(bench: Bench) -> Figures:
    """turn.begin and turn.commit in a thread of 20,000 messages, against one of 100"""
    workspace = Workspace()
    long, short = (workspace.add_thread(bench.scaled(size)) for size in (20_000, 100))
    work, peer = f"begin and commit, {len(long):,} messages", f"{len(short):,} messages"
    with serve(workspace) as slack, running(bench.store(slack.url)) as daemon:
        for thread in (long, short):
            synced = daemon.call("threads.sync", thread=thread.name)
            expect("adopted messages", synced["adopted"], len(thread))
            daemon.call("turn.commit", thread=thread.name, seenThrough=thread.reply_ids[-1])
        turn = partial(_turn, daemon, workspace)
        times = paired(partial(turn, long), partial(turn, short), pairs=41, seconds=5)
    yield times.figure(work, peer)
