"""Runs each block of code in docs/clients.md."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import discord
import pytest
from slack_bolt import App, BoltRequest
from slack_sdk import WebClient

from threadmend.testing import as_mention

CLIENTS = Path(__file__).parents[1]
PAGE = (CLIENTS.parent / "docs/clients.md").read_text()
THREAD = "slack:C0OPS:1770000000.000100"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


# A new block on the page fails here, until it has a test.
PY_SLACK, PY_DISCORD, PY_MISSED, PY_SUMMARIES, PY_OTHERS, PY_TEST, PY_PERSON = blocks("python")
JS_SLACK, JS_MISSED, JS_SUMMARIES, JS_OTHERS, JS_TEST = blocks("js")
[SH_RECORD] = blocks("sh")

JS_BEFORE = """
import { App } from "@slack/bolt";
const clientOptions = { slackApiUrl: process.env.SLACK_URL };
const app = new App({ token: "xoxb-test", signingSecret: "test", clientOptions });
const ask = async (conversation) => `I read ${conversation.length} message.`;
"""
JS_AFTER = """
const body = JSON.parse(process.env.EVENT);
await app.processEvent({ body, ack: async () => {} });
console.log(threads[0].thread);
"""
PY_CUT = f"""
import json, os
from threadmend import Threadmend
ask = lambda conversation: "Backups fail."
{PY_SUMMARIES}
with tm, tm.turn("slack", json.loads(os.environ["EVENT"]), format="openai", max_chars=1000):
    pass
"""
JS_CUT = f"""
import {{ Threadmend }} from "threadmend";
const ask = async () => "Backups fail.";
{JS_SUMMARIES}
const options = {{ format: "openai", maxChars: 1000 }};
await tm.turn("slack", JSON.parse(process.env.EVENT), options, () => {{}});
await tm.close();
"""
PY_BOT = """
def answer(event, tm, slack):
    with tm.turn("slack", event) as turn:
        turn.posted(slack.chat_postMessage(text="It is at 97 percent.", **turn.where))
"""
JS_BOT = """
export const answer = (event, tm, slack) =>
  tm.turn("slack", event, {}, async (turn) => {
    turn.posted(await slack.chat.postMessage({ text: "It is at 97 percent.", ...turn.where }));
  });
"""


@pytest.fixture
def play(threadmend_replay, monkeypatch):
    def play(name, until):
        replay = threadmend_replay(CLIENTS / "testdata" / name, until=until)
        for variable, value in (replay.env | {"no_proxy": "*"}).items():
            monkeypatch.setenv(variable, value)
        return replay

    return play


@pytest.fixture
def replay(play):
    return play("slack-thread.json", "1770000010.000100")


@pytest.fixture
def project(tmp_path):
    """A user's folder, in which the client and Slack's packages are installed."""
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/threadmend").symlink_to(CLIENTS / "typescript")
    (tmp_path / "node_modules/@slack").symlink_to(CLIENTS / "typescript/node_modules/@slack")
    return tmp_path


def run(folder, *command, **variables):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_both_posts_are_recorded(replay):
    assert replay.posts() == ["Shall I fail over?", "I read 1 message."]
    job, answer = (action["messageId"] for action in replay.actions())
    # The job posts at the top of the channel, so its post is the root of a new thread.
    for thread, message_id in ((f"slack:C0OPS:{job}", job), (THREAD, answer)):
        history = replay.client.chat_history(sessionKey=thread)
        assert history["messages"][-1]["origin"]["messageId"] == message_id


def test_bolt_for_python(replay):
    client = WebClient("xoxb-test", base_url=replay.slack_url)
    app = App(client=client, request_verification_enabled=False, process_before_response=True)
    names = {"app": app, "ask": lambda conversation: f"I read {len(conversation)} message."}
    exec(PY_SLACK + PY_OTHERS, names)
    assert (
        app.dispatch(BoltRequest(body=as_mention(replay.event), mode="socket_mode")).status == 200
    )
    assert_both_posts_are_recorded(replay)
    assert names["threads"][0]["thread"].startswith("slack:C0OPS:")


def test_bolt_for_javascript(replay, project):
    (project / "bot.js").write_text(JS_BEFORE + JS_SLACK + JS_OTHERS + JS_AFTER)
    event = json.dumps(as_mention(replay.event))
    printed = run(project, "node", "bot.js", SLACK_URL=replay.slack_url, EVENT=event)
    assert printed.startswith("slack:C0OPS:")
    assert_both_posts_are_recorded(replay)


@pytest.fixture
def after_an_outage(play, tmp_path):
    """Two people have mentioned the bot in the last minutes."""
    recording = (CLIENTS / "testdata/slack-mentions.json").read_text()
    recent = tmp_path / "recent.json"
    recent.write_text(recording.replace("17700000", str(int(time.time()) // 100 - 2)))
    replay = play(recent, until=None)
    replay.client.threads_sync(thread=replay.threads[0])
    return replay


def test_missed_turns_in_python(after_an_outage):
    app = App(client=WebClient("xoxb-test", base_url=after_an_outage.slack_url), signing_secret="s")
    exec(PY_SLACK + PY_MISSED, {"app": app, "ask": lambda conversation: "Sorry for the wait."})
    assert after_an_outage.posts() == ["Sorry for the wait."] * 2


def test_missed_turns_in_javascript(after_an_outage, project):
    (project / "bot.js").write_text(JS_BEFORE + JS_SLACK + JS_MISSED)
    run(project, "node", "bot.js", SLACK_URL=after_an_outage.slack_url)
    assert len(after_an_outage.posts()) == 2


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_summaries(language, play, project):
    replay = play("slack-long-thread.json", "1770000020.000100")
    name, source = ("bot.py", PY_CUT) if language == "python" else ("bot.js", JS_CUT)
    (project / name).write_text(source)
    run(
        project,
        sys.executable if language == "python" else "node",
        name,
        EVENT=json.dumps(replay.event),
    )
    begun = replay.client.turn_begin(thread=THREAD, format="openai", maxChars=1000)
    assert "Backups fail." in json.dumps(begun["conversation"])


def test_discord_py(play, monkeypatch):
    replay = play("discord-thread.json", "1470000041943040000")
    monkeypatch.setattr(discord.http.Route, "BASE", replay.discord_url)

    async def ask(conversation):
        return f"I read {len(conversation)} message."

    async def main():
        async with discord.Client(intents=discord.Intents.default()) as bot:
            exec(PY_DISCORD, {"bot": bot, "ask": ask})
            await bot.login("test")
            channel = bot.get_partial_messageable(int(replay.event["d"]["channel_id"]))
            await bot.on_message(await channel.fetch_message(int(replay.event["d"]["id"])))

    asyncio.run(main())
    assert replay.posts() == ["I read 1 message."]


def test_a_recording_becomes_a_test_in_both_languages(replay, project, monkeypatch):
    monkeypatch.delenv("THREADMEND_URL")
    config = project / "config.toml"
    config.write_text(f'data_dir = "data"\nopenclaw_dir = ""\n[[slack]]\nbase_url = "{replay.url}"')
    settings = {"THREADMEND_CONFIG": str(config), "SLACK_BOT_TOKEN": "xoxb-test"}
    script = f'threadmend() {{ "$THREADMEND_BIN" "$@"; }}; threadmend sync {THREAD}; {SH_RECORD}'
    run(project, "bash", "-ec", script, **settings)

    files = {"bot.py": PY_BOT, "test_bot.py": PY_TEST + PY_PERSON}
    files |= {"bot.js": JS_BOT, "bot.test.js": JS_TEST}
    for name, source in files.items():
        (project / name).write_text(source)
    assert "2 passed" in run(project, sys.executable, "-m", "pytest", "test_bot.py")
    assert "# pass 1" in run(project, "node", "--test-reporter=tap", "bot.test.js")
