"""What a bot waits for in each turn, through the daemon: `turn.begin` and `turn.commit`."""

from functools import partial

from harness import peers
from harness.bench import Bench
from harness.bot import Bot
from harness.daemon import running
from harness.fake_slack import serve
from harness.measure import Figures, expect, paired
from harness.workspace import Workspace

# So many messages fill a conversation's budget. Fewer would give the model less to read.
FULL_BUDGET = 2000
_quick = partial(paired, pairs=41, seconds=5)


def cost(bench: Bench) -> Figures:
    """turn.begin and turn.commit in a thread of 20,000 messages, against one of 100"""
    workspace = Workspace()
    long, short = (workspace.add_thread(bench.scaled(size)) for size in (20_000, 100))
    work, peer = f"begin and commit, {len(long):,} messages", f"{len(short):,} messages"
    with serve(workspace) as slack, running(bench.store(slack.url)) as daemon:
        bot = Bot(daemon, slack)
        for thread in (long, short):
            bot.join(thread)
        times = _quick(partial(bot.turn_with_block, long), partial(bot.turn_with_block, short))
    yield times.figure(work, peer)


def whole_conversation(bench: Bench) -> Figures:
    """a turn with `format` in a thread of 2,000, against slack_sdk's fetch and against 20,000"""
    workspace, size = Workspace(), bench.scaled(FULL_BUDGET)
    base, long = workspace.add_thread(size), workspace.add_thread(10 * size)
    # The turns lengthen a thread, which would cost the peer one more page. So it has its own.
    still = workspace.add_thread(size)
    work = f"with format, {size:,} messages"
    with serve(workspace) as slack, running(bench.store(slack.url)) as daemon:
        peers.slack_sdk(slack.url, still)
        peer_requests = slack.take_requests()["conversations.replies"]
        bot = Bot(daemon, slack)
        for thread in (base, long):
            bot.join(thread)
        in_base, in_long = (partial(bot.turn_with_format, thread) for thread in (base, long))
        fetch = partial(peers.slack_sdk, slack.url, still, warm=True)
        yield paired(in_base, fetch, pairs=41, seconds=15).figure(work, "slack_sdk, fetching only")
        yield bot.requests_figure(work, f"slack_sdk: {peer_requests}")
        times = _quick(in_long, in_base)
        yield times.figure(f"with format, {10 * size:,} messages", f"{size:,} messages")


def in_channel(bench: Bench) -> Figures:
    """both kinds of turn in a channel session of 100,000 messages, against short ones"""
    workspace = Workspace()
    sizes = [bench.scaled(size) for size in (100_000, 100, FULL_BUDGET)]
    long, short, filled = channels = [workspace.add_plain_channel(size) for size in sizes]
    in_long, in_short, in_filled = (f"{size:,} messages" for size in sizes)
    with serve(workspace) as slack:
        store = bench.store(slack.url, window=len(long))
        with running(store) as daemon:
            bot = Bot(daemon, slack)
            for channel in channels:
                expect("messages on disk", store.messages_on_disk(bot.join(channel)), len(channel))
            for kind, turn, base, peer in (
                ("begin and commit", bot.turn_with_block, short, in_short),
                ("with format", bot.turn_with_format, filled, in_filled),
            ):
                times = _quick(partial(turn, long), partial(turn, base))
                yield times.figure(f"{kind}, {in_long}", peer)
                yield bot.requests_figure(kind)
