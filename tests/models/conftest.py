import json

import pytest

from daemon import Daemon
from libraries import FORMATS, Libraries
from provider_rules import objections
from slack import BOT, Slack


@pytest.fixture(scope="session")
def libraries():
    libraries = Libraries()
    yield libraries
    libraries.close()


@pytest.fixture
def slack(tmp_path):
    with Slack(tmp_path) as server:
        yield server


@pytest.fixture
def daemon(slack, tmp_path):
    with Daemon(tmp_path, slack.url) as daemon:
        yield daemon


@pytest.fixture
def begin(daemon):
    def begin(event, form, **params):
        params |= {"platform": "slack", "event": event, "format": form}
        return daemon.call("turn.begin", deadlineMs=60_000, **params)

    return begin


@pytest.fixture
def answer(slack, daemon, begin):
    def answer(event, *texts, form="anthropic", tool_turns=(), **params):
        begun = begin(event, form)
        posts = [
            {"role": "assistant", "content": text, "messageId": slack.post(BOT, text)["ts"]}
            for text in texts
        ]
        turns = [*tool_turns, *posts]
        daemon.call(
            "turn.commit",
            thread=begun["thread"],
            batchId=begun["batchId"],
            format=form,
            turns=turns,
            **params,
        )

    return answer


@pytest.fixture
def accepted(libraries, begin):
    """Gives turn.begin's result in each format, if the library and the API would take it."""

    def accepted(event, *, showing, hiding=(), **params):
        results = {form: begin(event, form, **params) for form in FORMATS}
        for form, begun in results.items():
            assert libraries.objections(form, begun["conversation"]) == [], form
            assert objections(form, begun["conversation"]) == [], form
            printed = json.dumps(begun["conversation"])
            assert [part for part in showing if part not in printed] == [], form
            assert [part for part in hiding if part in printed] == [], form
        return results

    return accepted
