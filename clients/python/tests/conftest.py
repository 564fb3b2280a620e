import pytest
from slack_sdk import WebClient

from relay import Relay
from scene import DATA, TIMEOUT_MS
from threadmend import AsyncThreadmend, Threadmend


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in ("http_proxy", "https_proxy", "threadmend_url", "threadmend_token"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def replay(threadmend_replay):
    return threadmend_replay(DATA / "slack-thread.json")


@pytest.fixture
def relay(replay):
    relay = Relay(replay.env["THREADMEND_URL"])
    yield relay
    relay.close()


@pytest.fixture
def tm(replay, relay):
    """A client that goes through the relay. `replay.client` is its replica, and goes directly."""
    with Threadmend(relay.url, replay.env["THREADMEND_TOKEN"], timeout_ms=TIMEOUT_MS) as client:
        yield client


@pytest.fixture
def async_tm(replay, relay):
    return AsyncThreadmend(relay.url, replay.env["THREADMEND_TOKEN"], timeout_ms=TIMEOUT_MS)


@pytest.fixture
def slack(replay):
    return WebClient(token="xoxb-test", base_url=replay.slack_url)


@pytest.fixture
def say(slack):
    return lambda turn, text: slack.chat_postMessage(text=text, **turn.where)
