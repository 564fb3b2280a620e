"""The web page, on a large store and on a session of screenshots."""

import base64
import random
import time
from statistics import median
from urllib.parse import urlencode

from harness.bench import Bench
from harness.corpus import GUEST_NAME, GUEST_WORDS
from harness.daemon import Daemon, running
from harness.fake_slack import serve
from harness.measure import Figures, duration, expect, line, memory
from harness.workspace import Workspace

SESSIONS, GUEST_EVERY = 50_000, 100
SCREENSHOTS, SCREENSHOT_BYTES = 100, 3_000_000
LOADS = 5
PNG_START = b"\x89PNG\r\n\x1a\n"


def _figure(daemon: Daemon, work: str, route: str, shows: str, **query: str) -> str:
    def load() -> float:
        began = time.perf_counter()
        page = daemon.get(f"{route}?{urlencode(query)}")
        seconds = time.perf_counter() - began
        expect(f"{work} shows {shows!r}", shows.encode() in page, True)
        return seconds

    first, *later = (load() for _ in range(1 + LOADS))
    return line(work, duration(median(later)), f"the first time: {duration(first)}")


def large_store(bench: Bench) -> Figures:
    """each page with 50,000 sessions"""
    sessions = bench.scaled(SESSIONS)
    with serve(Workspace()) as slack:
        store, _ = bench.idle_store(slack.url, sessions, guest_every=GUEST_EVERY)
        with running(store) as daemon:
            key, before = (
                daemon.call("sessions.list", limit=1)["sessions"][0]["key"],
                daemon.peak_rss(),
            )
            yield _figure(daemon, f"Sessions, of {sessions:,}", "/", f"of {sessions}")
            yield _figure(daemon, "Sessions, by a person", "/", GUEST_NAME, filter=GUEST_NAME)
            yield _figure(daemon, "a session", "/session", "message", key=key, family="1")
            yield _figure(daemon, "Archives", "/archives", "No archives yet")
            yield _figure(daemon, "Search", "/search", "<mark>", q=GUEST_WORDS)
            yield _figure(daemon, "Threads", "/threads", f"of {sessions}", days="365")
            yield line("peak RSS", memory(daemon.peak_rss()), f"before: {memory(before)}")


def screenshots(bench: Bench) -> Figures:
    """the page of a session with 100 recorded screenshots of 3 MB"""
    count, thread = bench.scaled(SCREENSHOTS), "slack:C0SHOTS:1712345678.000100"
    data = base64.b64encode(PNG_START + random.Random(1).randbytes(SCREENSHOT_BYTES)).decode()
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    with serve(Workspace()) as slack:
        store = bench.store(slack.url)
        with running(store) as daemon:
            for _ in range(count):
                turn = {"role": "user", "content": [block]}
                daemon.call("turn.commit", thread=thread, turns=[turn])
        with running(store) as daemon:
            before = daemon.peak_rss()
            yield _figure(daemon, f"{count} screenshots", "/session", "/picture?", key=thread)
            yield line("peak RSS", memory(daemon.peak_rss()), f"before: {memory(before)}")
