"""The fixture that bots test themselves with."""

import asyncio

import discord
import pytest

from scene import DATA, QUESTION, ROOT, THREAD
from threadmend import ThreadmendError, Unavailable
from threadmend.testing import Replay


def test_until_plays_as_far_as_a_message_and_gives_its_event(threadmend_replay):
    replay = threadmend_replay(DATA / "slack-thread.json", until=QUESTION["ts"])
    assert (replay.platform, replay.threads) == ("slack", [THREAD])
    assert replay.event["event"]["text"] == QUESTION["text"]
    assert replay.client.threads_sync(thread=THREAD)["fetched"] == 2


def test_posts_are_shown_as_they_stand(replay, slack):
    first, second = (
        slack.chat_postMessage(channel="C0OPS", thread_ts=ROOT, text=text)["ts"] for text in "ab"
    )
    slack.chat_delete(channel="C0OPS", ts=first)
    slack.chat_update(channel="C0OPS", ts=second, text="c")
    assert [each["action"] for each in replay.actions()] == ["post", "post", "delete", "edit"]
    assert replay.posts() == ["c"]


def test_a_config_file_s_admission_applies(threadmend_replay, tmp_path):
    config = tmp_path / "bot.toml"
    config.write_text('[admission]\ntrusted_users = ["U0INES"]\nuntrusted = "drop"\n')
    replay = threadmend_replay(DATA / "slack-thread.json", config=config)
    assert replay.client.threads_sync(thread=THREAD)["skipped"]["untrusted"] == 2


def test_closing_stops_the_daemon_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Replay(DATA / "slack-thread.json") as replay:
        assert list(tmp_path.iterdir()) != []
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(Unavailable):
        replay.client.sessions_list()


def test_trouble_is_told_with_its_cause(replay, monkeypatch, tmp_path):
    with pytest.raises(RuntimeError, match="pass until="):
        _ = replay.event
    with pytest.raises(RuntimeError, match=r"missing\.json"):
        Replay(tmp_path / "missing.json")
    with pytest.raises(RuntimeError, match=r'start: [^{]* "1770009999\.000100"'):
        Replay(DATA / "slack-thread.json", until="1770009999.000100")
    monkeypatch.setenv("THREADMEND_BIN", str(tmp_path / "threadmend"))
    with pytest.raises(ThreadmendError, match="correct THREADMEND_BIN"):
        Replay(DATA / "slack-thread.json")


def test_until_takes_a_pasted_link(threadmend_replay):
    link = f"https://acme.slack.com/archives/C0OPS/p{QUESTION['ts'].replace('.', '')}"
    replay = threadmend_replay(DATA / "slack-thread.json", until=f"{link}?thread_ts={ROOT}")
    assert replay.event["event"]["ts"] == QUESTION["ts"]


def test_discord_py_can_type_react_and_delete(threadmend_replay, monkeypatch):
    replay = threadmend_replay(DATA / "discord-thread.json", until="1470000041943040000")
    monkeypatch.setattr(discord.http.Route, "BASE", replay.discord_url)

    async def main():
        async with discord.Client(intents=discord.Intents.default()) as bot:
            await bot.login("test")
            channel = bot.get_partial_messageable(int(replay.event["d"]["channel_id"]))
            await channel.typing()
            placeholder = await channel.send("Looking...")
            await placeholder.add_reaction("\N{EYES}")
            await placeholder.delete()

    asyncio.run(main())
    assert [each["action"] for each in replay.actions()] == ["post", "delete"]
