"""Whether the daemon's memory levels off while turns go on."""

from harness.bench import Bench
from harness.bot import Bot
from harness.daemon import running
from harness.fake_slack import serve
from harness.measure import Figures, line, memory
from harness.workspace import Workspace

# More sessions than the daemon keeps open, so that its caches fill.
SESSIONS, ROUNDS = 2000, 12


def memory_over_time(bench: Bench) -> Figures:
    """the daemon's memory over 24,000 turns in 2,000 sessions"""
    workspace = Workspace()
    threads = [workspace.add_thread(10) for _ in range(bench.scaled(SESSIONS))]
    with serve(workspace) as slack, running(bench.store(slack.url)) as daemon:
        bot = Bot(daemon, slack)
        for done in range(1, ROUNDS + 1):
            for thread in threads:
                bot.turn_with_steps(thread, 0)
            yield line(
                f"peak RSS after {done * len(threads):,} turns", memory(daemon.peak_rss()), ""
            )
