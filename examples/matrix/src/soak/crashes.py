"""Kills the bot's replicas and the daemon at random, and starts them again."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from stage.process import Process
from stage.stage import Stage

KINDS = ["one replica", "the daemon", "all three", "the daemon, with its cache deleted"]
LONGEST_OUTAGE_SECONDS = 5


@dataclass(frozen=True)
class Outage:
    kind: str
    # By the wall clock, which the server's events are dated by too.
    start: float
    end: float

    def overlaps(self, start: float, end: float) -> bool:
        return self.start <= end and start <= self.end


def crash_until(end: float, mean_pause: float, stage: Stage, random: Random) -> Iterator[Outage]:
    kinds: list[str] = []
    while (pause := random.uniform(0, 2 * mean_pause)) < end - time.time():
        time.sleep(pause)
        # Drawn like cards, so that even a short run has most kinds.
        kinds = kinds or random.sample(KINDS, len(KINDS))
        yield crash(kinds.pop(), stage, random)


def crash(kind: str, stage: Stage, random: Random) -> Outage:
    victims: list[Process] = [stage.daemon]
    if kind == "one replica":
        victims = [random.choice(stage.replicas)]
    elif kind == "all three":
        victims += stage.replicas

    start = time.time()
    for victim in victims:
        victim.check_alive()
        victim.kill()
        # A bot that outlives the daemon posts answers that it cannot commit.
        time.sleep(random.uniform(0, 1))
    if "cache" in kind:
        stage.daemon.delete_cache()
    time.sleep(random.uniform(0, LONGEST_OUTAGE_SECONDS))
    for victim in victims:
        victim.start()
    return Outage(kind, start, time.time())
