"""Whether the daemon's memory levels off while turns go on."""

from harness.bench import Bench
from harness.bot import Bot
from harness.daemon import running
from harness.fake_slack import serve
from harness.measure import Figures, line, memory
from harness.workspace import Workspace

# The transcripts fill the daemon's cache after about 20,000 turns, and then go on growing.
SESSIONS, MESSAGES = 600, 100
REPORTS, ROUNDS_A_REPORT = 8, 10


def memory_over_time(bench: Bench) -> Figures:
    """the daemon's memory over 48,000 turns in 600 sessions"""
    workspace = Workspace()
    threads = [workspace.add_thread(MESSAGES) for _ in range(bench.scaled(SESSIONS))]
    with serve(workspace) as slack, running(bench.store(slack.url)) as daemon:
        bot, turns = Bot(daemon, slack), threads * ROUNDS_A_REPORT
        for done in range(1, REPORTS + 1):
            for thread in turns:
                bot.turn_with_steps(thread, 0)
            yield line(f"peak RSS after {done * len(turns):,} turns", memory(daemon.peak_rss()), "")
