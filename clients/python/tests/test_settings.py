"""Where the client finds its daemon."""

import pytest

from threadmend import Threadmend, ThreadmendError


def test_the_environment_names_the_daemon_and_no_proxy_comes_between(replay, relay, monkeypatch):
    monkeypatch.setenv("THREADMEND_URL", replay.env["THREADMEND_URL"] + "/")
    monkeypatch.setenv("THREADMEND_TOKEN", replay.env["THREADMEND_TOKEN"] + "\n")
    monkeypatch.setenv("http_proxy", relay.url)
    monkeypatch.setenv("no_proxy", "")
    assert "sessions" in Threadmend().sessions_list(limit=1)
    assert relay.calls == []


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"url": "http://127.0.0.1:7411"}, "THREADMEND_TOKEN"),
        ({"token": "secret\nsecret"}, "THREADMEND_TOKEN"),
        ({"token": "secret", "url": "127.0.0.1:7411"}, "THREADMEND_URL"),
        ({"token": "secret", "url": "http://127.0.0.1:7411,"}, "THREADMEND_URL"),
        ({"token": "secret", "url": "http://me:secret@127.0.0.1"}, "THREADMEND_URL"),
    ],
)
def test_a_bad_setting_is_named_but_not_shown(settings, cure):
    with pytest.raises(ValueError, match=cure) as refusal:
        Threadmend(**settings)
    assert "secret" not in str(refusal.value)


def test_the_daemon_s_error_keeps_its_code(tm):
    with pytest.raises(ThreadmendError) as refusal:
        tm.call("turn.start")
    assert refusal.value.code == "unknown_method"
