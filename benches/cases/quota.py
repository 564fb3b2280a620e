"""How many turns have their context once Slack's quota is spent, beside a bot that only fetches."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from cases.outage import DEFAULT_QUOTA
from harness.bench import Bench
from harness.daemon import Daemon, running
from harness.fake_slack import TOKEN, serve
from harness.measure import Figures, line
from harness.workspace import PEOPLE, Thread, Workspace

SLACKS_QUOTA = 50
Json = dict[str, object]
# It takes a thread and the question's event, and gives what its model would get.
Asking = Callable[[Thread, Json], str]


def spent(bench: Bench) -> Figures:
    """turns that have their context: 100 at once, and 20 in a row at one request a minute"""
    for work, turns, at_once, quota in (
        ("100 mentions at once", bench.scaled(100), True, SLACKS_QUOTA),
        ("20 turns at one request a minute", bench.scaled(20), False, 1),
    ):
        ours, plain = (
            _with_context(bench, turns, at_once, quota, is_plain) for is_plain in (False, True)
        )
        yield line(f"{work}, with their context", f"{ours} of {turns}", f"fetching: {plain}")


def _with_context(bench: Bench, turns: int, at_once: bool, quota: int, is_plain: bool) -> int:
    workspace = Workspace(seconds_ago=60)
    threads = [workspace.add_thread(1) for _ in range(turns if at_once else 1)]
    with serve(workspace) as slack:
        slack.reads_left, store = quota, bench.store(slack.url)
        store.set_quota(DEFAULT_QUOTA)
        with running(store) as daemon:
            ask = _fetching(slack.url) if is_plain else _through(daemon)

            def post(thread: Thread, text: str) -> Json:
                ts, user = workspace.reply(thread, text), next(iter(PEOPLE))
                place: Json = {"channel": thread.channel, "thread_ts": thread.root}
                return {"type": "message", "ts": ts, "user": user, "text": text, **place}

            def has_context(number: int) -> bool:
                thread, warning = threads[number % len(threads)], f"Do not restart db{number}."
                event = post(thread, warning)
                if not is_plain:
                    daemon.call_apart("events.push", platform="slack", event={"event": event})
                return warning in ask(thread, post(thread, "Should I restart it?"))

            with ThreadPoolExecutor(turns if at_once else 1) as callers:
                return sum(callers.map(has_context, range(turns)))


def _through(daemon: Daemon) -> Asking:
    def ask(_: Thread, event: Json) -> str:
        begun = daemon.call_apart("turn.begin", platform="slack", event=event, format="anthropic")
        return json.dumps(begun["conversation"])

    return ask


def _fetching(url: str) -> Asking:
    client = WebClient(token=TOKEN, base_url=f"{url}/api/")

    def ask(thread: Thread, _: Json) -> str:
        try:
            page = client.conversations_replies(channel=thread.channel, ts=thread.root, limit=1000)
        except SlackApiError:
            return ""
        return json.dumps(page["messages"])

    return ask
