"""The real Bolt and discord.py, against the replay server."""

import asyncio
import json

import discord
from slack_bolt import App, BoltRequest
from slack_sdk import WebClient

from scene import DATA, QUESTION, ROOT, bot_words, eventually, recorded

DISCORD_THREAD = "discord:1470000000000000000"
DISCORD_QUESTION = "1470000041943040000"


def test_bolt_answers_a_dm_once_and_outside_any_thread(threadmend_replay):
    replay = threadmend_replay(DATA / "slack-dm.json", until="1770000010.000100")
    client = WebClient(token="xoxb-test", base_url=replay.slack_url)
    app = App(client=client, request_verification_enabled=False, process_before_response=True)
    heard = []

    @app.event("message")
    def answer(event, say):
        with replay.client.turn("slack", event, format="anthropic") as turn:
            if turn.skip:
                return
            heard.append(bot_words(turn.conversation))
            turn.posted(say("Until Friday.", **turn.where))

    for _ in range(2):
        assert app.dispatch(BoltRequest(body=replay.event, mode="socket_mode")).status == 200
    assert heard == [["Kofi is."]]
    assert [(each["thread"], each["text"]) for each in replay.actions()] == [
        ("slack:D0INES", "Until Friday.")
    ]
    assert recorded(replay.client, "slack:D0INES") == ["Kofi is.", "Until Friday."]


def with_discord_message(replay, monkeypatch, listener):
    monkeypatch.setattr(discord.http.Route, "BASE", replay.discord_url)

    async def main():
        async with discord.Client(intents=discord.Intents.default()) as bot:
            await bot.login("test")
            channel = bot.get_partial_messageable(int(replay.event["d"]["channel_id"]))
            await listener(await channel.fetch_message(int(replay.event["d"]["id"])))

    asyncio.run(main())


def test_discord_py_hands_over_its_own_objects(threadmend_replay, monkeypatch):
    replay = threadmend_replay(DATA / "discord-thread.json", until=DISCORD_QUESTION)
    tm = replay.async_client

    async def listener(message):
        async with tm.turn("discord", message, format="openai") as turn:
            assert "nightly build is red" in json.dumps(turn.conversation)
            turn.seen(await message.channel.send("Looking...", **turn.where))
            turn.posted(await message.reply("The linter."))
        await tm.record_post("discord", await message.channel.send("Green again."))

        ids = {"id": message.id, "ids": [message.id], "channel_id": message.channel.id}
        events = [
            message,
            json.dumps(replay.event),
            discord.RawMessageUpdateEvent(replay.event["d"], message),
            discord.RawMessageDeleteEvent(ids),
            discord.RawBulkMessageDeleteEvent(ids),
        ]
        assert [await tm.push("discord", event) for event in events] == [True] * 5

    with_discord_message(replay, monkeypatch, listener)
    replay.client.threads_sync(thread=DISCORD_THREAD)
    assert recorded(replay.client, DISCORD_THREAD) == ["The linter.", "Green again."]


def test_the_daemon_reads_a_discord_py_message_as_it_reads_the_gateway_s(
    threadmend_replay, monkeypatch
):
    replay = threadmend_replay(DATA / "discord-thread.json", until=DISCORD_QUESTION)
    conversations = []

    async def listener(message):
        for event in (message, replay.event):
            # This thread cannot be read, so the trigger comes from the event.
            with replay.client.turn("discord", event, format="openai", thread="discord:99") as turn:
                conversations.append(turn.conversation)
                turn.abandon()

    with_discord_message(replay, monkeypatch, listener)
    assert conversations[0] == conversations[1]
    assert all(part in json.dumps(conversations[0]) for part in ("Mika", "Which job failed?"))


def test_the_daemon_reads_discord_py_s_actions_as_it_reads_the_gateway_s(
    threadmend_replay, monkeypatch
):
    replay = threadmend_replay(DATA / "discord-thread.json", until=DISCORD_QUESTION)
    cases = json.loads((DATA / "actions.json").read_text())
    command, click, reaction = (c["event"]["d"] for c in cases if c["platform"] == "discord")

    async def listener(message):
        emoji = discord.PartialEmoji.from_dict(reaction["emoji"])
        on_message = discord.Reaction(message=message, data={"me": False}, emoji=emoji)
        raw_event = discord.RawReactionActionEvent(reaction, emoji, "REACTION_ADD")
        state = message._state
        actions = [
            (command, discord.Interaction(data=command, state=state), "/build rerun job:lint"),
            (click, discord.Interaction(data=click, state=state), "Run it again"),
            (raw_event, (on_message, message.author), ":shipit:"),
        ]
        for raw, given, text in actions:
            with replay.client.turn("discord", given, format="openai") as turn:
                assert text in json.dumps(turn.conversation[-1])
            with replay.client.turn("discord", raw) as again:
                assert again.skip

    with_discord_message(replay, monkeypatch, listener)


def test_a_busy_thread_does_not_hold_up_bolt_s_other_listeners(tm, slack, relay, replay):
    app = App(client=slack, request_verification_enabled=False, listener_executor=tm.executor)
    answered = []

    @app.event("message")
    def answer(event):
        with tm.turn("slack", event) as turn:
            thread = turn.thread
        answered.append(thread)

    def deliver(event):
        body = {"type": "event_callback", "event": event}
        app.dispatch(BoltRequest(body=body, mode="socket_mode"))

    with replay.client.turn("slack", QUESTION):
        for n in range(6):
            deliver(QUESTION | {"ts": f"177000003{n}.000100", "user": f"U0ASKER{n}"})
        eventually(lambda: len(relay.sent("turn.begin")) >= 5)
        deliver({"type": "message", "channel": "D0INES", "ts": ROOT, "user": "U0INES"})
        eventually(lambda: answered == ["slack:D0INES"])
    eventually(lambda: len(answered) == 7)
