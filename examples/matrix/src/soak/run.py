"""Plays the soak, and collects all that is compared afterwards."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from threading import Event

from stage.model import Exchange
from stage.process import wait_until
from stage.stage import Stage
from stage.user import Json, Place

from .crashes import Outage, crash_until
from .crowd import Crowd, Sent
from .transcripts import read_transcript

ACTIONS_PER_SECOND = 2
THINKING_SECONDS = 1.0
SECONDS_BETWEEN_CRASHES = 15
HOUR_MS = 3_600_000


@dataclass(frozen=True)
class Evidence:
    bot_id: str
    events: list[Json]
    journal: dict[str, Sent]
    exchanges: list[Exchange]
    outages: list[Outage]
    # The first of the questions that were asked after the crashes, one in each conversation.
    closing_question: str
    # The questions that the bot took for answered, because a crash left a later post unrecorded.
    passed_over: set[str]
    transcripts: dict[Place, list[Json]]
    transcripts_after_full_read: dict[Place, list[Json]]


def run(stage: Stage, seconds: int, seed: int) -> Evidence:
    crowd = Crowd(stage, Random(seed))
    # A room's session begins with its first turn, and reaches back only 50 messages.
    stage.answer_to(stage.room, crowd.ask_in(stage.room))

    stage.model.thinking_seconds = THINKING_SECONDS
    outages = be_busy(stage, crowd, seconds, seed)
    stage.model.thinking_seconds = 0
    client = stage.daemon.client
    wait_until(lambda: has_caught_up(stage), "the bot has answered all that it missed", pause=2)
    passed_over = {row["messageId"] for row in client.threads_missed(maxAgeMs=HOUR_MS)["missed"]}

    places = [stage.room, *crowd.threads]
    closing_questions = []
    for place in places:
        closing_questions.append(crowd.ask_in(place))
        stage.answer_to(place, closing_questions[-1])
    # With the bots gone, the timeline stands still.
    for replica in stage.replicas:
        replica.kill()

    def transcripts(*, full: bool) -> dict[Place, list[Json]]:
        for place in places:
            synced = client.threads_sync(thread=place.name, full=full)
            if synced["status"] != "complete":
                raise RuntimeError(f"a sync after the last crash is not complete: {synced}")
        return {place: read_transcript(client, place) for place in places}

    return Evidence(
        bot_id=stage.mender.id,
        transcripts=transcripts(full=False),
        transcripts_after_full_read=transcripts(full=True),
        events=stage.ines.timeline(stage.room.room),
        journal=crowd.journal,
        exchanges=stage.model.exchanges,
        outages=outages,
        passed_over=passed_over,
        closing_question=closing_questions[0],
    )


def be_busy(stage: Stage, crowd: Crowd, seconds: int, seed: int) -> list[Outage]:
    end = time.time() + seconds
    stopped = Event()

    def talk() -> None:
        # A count, not a time, ends it, so a seed gives the same messages on any machine.
        for left in range(seconds * ACTIONS_PER_SECOND, 0, -1):
            if stopped.wait(end - left / ACTIONS_PER_SECOND - time.time()):
                return
            crowd.act()

    with ThreadPoolExecutor() as pool:
        talking = pool.submit(talk)
        try:
            outages = []
            mean_pause = min(SECONDS_BETWEEN_CRASHES, seconds / 10)
            for outage in crash_until(end, mean_pause, stage, Random(f"crashes {seed}")):
                print(f"{outage.start - end + seconds:6.0f} s  killed {outage.kind}", flush=True)
                outages.append(outage)
            talking.result()
            return outages
        finally:
            stopped.set()


def has_caught_up(stage: Stage) -> bool:
    result = stage.daemon.client.threads_missed(maxAgeMs=HOUR_MS)
    return all(row["answeredUnrecorded"] for row in result["missed"]) and not result["unchecked"]
