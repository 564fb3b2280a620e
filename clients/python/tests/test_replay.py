"""The fixture that bots test themselves with."""

import asyncio
import json

import discord
import pytest
from slack_bolt import App, BoltRequest

from scene import DATA, QUESTION, ROOT, THREAD, recorded
from threadmend import ThreadmendError, Unavailable
from threadmend.testing import Replay, as_mention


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


def test_a_person_posts_edits_and_deletes(replay):
    mei = replay.person("U0MEI", name="Mei")

    def shown_for(performed):
        begun = replay.client.turn_begin(
            platform="slack", event=performed["event"], format="openai"
        )
        return json.dumps(begun["conversation"])

    advice, secret = mei.post("Restart db-7."), mei.post("The password is hunter2.")
    assert "hunter2" in shown_for(secret)
    for change in (mei.edit(advice["messageId"], "Restart db-9."), mei.delete(secret["messageId"])):
        assert replay.client.push("slack", change["event"])
    log = {"name": "disk.log", "mediaType": "text/plain", "data": b"97 percent"}
    shown = shown_for(mei.post("Here is the log.", [log]))
    assert [text for text in ("Mei", "db-9", "97 percent") if text not in shown] == []
    assert [text for text in ("db-7", "hunter2") if text in shown] == []
    assert replay.actions() == []


def test_what_a_person_cannot_do_is_refused_with_its_cause(replay):
    with pytest.raises(RuntimeError, match=r"the edit was refused: .* only its author"):
        replay.person("U0KOFI").edit(ROOT, "Mine now.")
    with pytest.raises(RuntimeError, match="no such button"):
        replay.person("U0KOFI").click(ROOT, "Approve")


def test_bolt_streams_uploads_and_answers_a_click_and_a_command(replay, slack):
    app = App(client=slack, request_verification_enabled=False, process_before_response=True)
    button = {"type": "button", "action_id": "yes", "text": {"type": "plain_text", "text": "Yes"}}

    @app.event("app_mention")
    def ask_first(event, say_stream, client):
        with replay.client.turn("slack", event) as turn:
            stream = say_stream(buffer_size=1)
            stream.append(markdown_text="Shall I ")
            stream.append(markdown_text="fail over?")
            turn.posted(stream.stop(blocks=[{"type": "actions", "elements": [button]}]))
        client.files_upload_v2(content="1. Stop db-2", initial_comment="The plan", **turn.where)

    @app.action("yes")
    @app.command("/status")
    def confirm(ack, respond, command):
        ack()
        respond("All is well." if command else "Failed over.")

    def deliver(event):
        assert app.dispatch(BoltRequest(body=event, mode="socket_mode")).status == 200

    kofi = replay.person("U0KOFI")
    deliver(as_mention(kofi.post("<@U0MENDER> what now?")["event"]))
    assert replay.posts() == ["Shall I fail over?", "The plan"]
    assert recorded(replay.client)[0].startswith("Shall I fail over?")
    deliver(kofi.click(replay.actions()[0]["messageId"], "Yes")["event"])
    deliver(kofi.command("/status")["event"])
    assert replay.posts() == ["Failed over.", "The plan", "All is well."]


def test_discord_py_answers_a_command_and_a_click(threadmend_replay, monkeypatch):
    replay = threadmend_replay(DATA / "discord-thread.json")
    monkeypatch.setattr(discord.http.Route, "BASE", replay.discord_url)
    mika = replay.person("700000000000000002")

    async def main():
        async with discord.Client(intents=discord.Intents.default()) as bot:
            await bot.login("test")

            def interaction(performed):
                return discord.Interaction(data=performed["event"]["d"], state=bot._connection)

            command = interaction(mika.command("/rerun job:lint"))
            await command.response.defer()
            view = discord.ui.View().add_item(discord.ui.Button(label="Yes"))
            question = await command.followup.send("Run lint again?", view=view, wait=True)
            click = interaction(mika.click(str(question.id), "Yes"))
            await click.response.edit_message(content="It runs.", view=None)

    asyncio.run(main())
    assert [each["text"] for each in replay.actions()] == ["Run lint again?", "It runs."]
