"""Finding the mentions that a bot missed, in real time and within the default quota."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from harness.bench import Bench
from harness.daemon import running
from harness.fake_slack import FakeSlack, serve
from harness.measure import Figures, expect, line
from harness.store import Store
from harness.workspace import BOT_USER, Workspace

CHANNELS, THREADS_IN_EACH, DMS = 60, 25, 300
# Of each kind: a mention in an old thread, one at a channel's top level, and a DM.
MISSED = 10
DEFAULT_QUOTA = 40
HOUR = 3600
MENTION = f"<@{BOT_USER}> are you there?"


def catch_up(bench: Bench) -> Figures:
    """threads.missed over 60 channels and 300 DMs at the default quota, for about 20 minutes"""
    # Side by side, since both only wait for their quota.
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(list, _catch_up(bench, is_known)) for is_known in (False, True)]
    for run in runs:
        yield from run.result()


def _catch_up(bench: Bench, has_run_before: bool) -> Figures:
    workspace, chance = Workspace(seconds_ago=72 * HOUR), random.Random(6)
    channels = [f"C0BENCH{number:02}" for number in range(bench.scaled(CHANNELS))]
    threads = [workspace.add_thread(4, channel) for channel in channels * THREADS_IN_EACH]
    dms = [workspace.add_plain_channel(4, "D") for _ in range(bench.scaled(DMS))]
    with serve(workspace) as slack:
        store = bench.store(slack.url)
        if has_run_before:
            expect("mentions before the outage", _search(store, slack), {})

        workspace.go_to(seconds_ago=0)
        count = bench.scaled(MISSED)
        for thread in chance.sample(threads, 2 * count):
            workspace.reply(thread)
        missed = {workspace.reply(thread, MENTION) for thread in chance.sample(threads, count)}
        missed |= {
            workspace.add_thread(1, it, MENTION).root for it in chance.sample(channels, count)
        }
        missed |= {workspace.reply(dm) for dm in chance.sample(dms, count)}

        store.set_quota(DEFAULT_QUOTA)
        began = time.monotonic()
        found_at = _search(store, slack)
        ended, requests = time.monotonic(), slack.take_requests()
    expect("the missed messages", set(found_at), missed)
    work = "after an earlier search" if has_run_before else "with an empty store"
    methods = ", ".join(f"{count} {method}" for method, count in requests.most_common())
    conversations = f"{len(channels)} channels, {len(dms)} DMs"
    yield line(f"{work}, requests", f"{requests.total():,}", conversations, methods)
    minutes = sorted((moment - began) / 60 for moment in found_at.values())
    progress = (
        f"first {minutes[0]:.1f}, half {minutes[len(minutes) // 2]:.1f}, last {minutes[-1]:.1f}"
    )
    yield line(f"{work}, minutes", f"{(ended - began) / 60:.1f}", progress, f"{len(missed)} missed")


def _search(store: Store, slack: FakeSlack) -> dict[str, float]:
    """Starts a daemon and asks until it has finished. Gives when each message was first listed."""
    found_at: dict[str, float] = {}
    slack.take_requests()
    with running(store) as daemon:
        while True:
            listing = daemon.call("threads.missed", deadlineMs=2000)
            for row in listing["missed"]:
                found_at.setdefault(row["messageId"], time.monotonic())
            if listing["finished"]:
                expect("unchecked", listing["unchecked"], [])
                return found_at
