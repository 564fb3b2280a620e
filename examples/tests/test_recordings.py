"""From a bot's live thread, through `threadmend record`, to a replay of it."""

import json
import re
from base64 import b64encode
from functools import cache

import pytest

from harness import fake_discord, fake_slack, incident
from harness.bot import DISCORD_PYTHON, SLACK_PYTHON
from harness.prompt import from_anthropic

pytestmark = pytest.mark.examples(SLACK_PYTHON, DISCORD_PYTHON)

AS_IT_IS = ()
KEEP_WORDS = ("--anonymize", "--keep-words")
SCRAMBLED = ("--anonymize",)

played = cache(incident.play)


@pytest.fixture
def record(stage, tmp_path):
    def record(flags):
        file = tmp_path / "incident.json"
        name = stage.chat.name_of(played(stage))
        stage.daemon.command("record", name, "--out", file, "--with-session", *flags)
        return file

    return record


def prompt_at_the_question(threadmend_replay, file):
    """What the model would get for the message before the bad advice."""
    question = json.loads(file.read_text())["messages"][-2]
    replay = threadmend_replay(file, until=question.get("ts") or question["id"])
    with replay.client.turn(replay.platform, replay.event, format="anthropic") as turn:
        return from_anthropic({"messages": turn.conversation})


@pytest.mark.parametrize("flags", [AS_IT_IS, KEEP_WORDS], ids=["as it is", "keep words"])
def test_a_replay_gives_the_words_tool_calls_and_picture(record, flags, threadmend_replay):
    seen = prompt_at_the_question(threadmend_replay, record(flags))

    assert seen.in_order("is stuck", "Since when?", "an hour", "Do not restart", "What should I")
    assert seen.sides("an hour") == ["assistant"]
    assert seen.sides(incident.ADVICE) == []
    call, result, picture = seen.of_kind("call", "result", "picture")
    assert (call.value, call.call_id) == ("current_time", result.call_id)
    assert picture.value == incident.SCREENSHOT


def test_a_scrambled_replay_keeps_the_shape_and_no_words(record, threadmend_replay):
    file = record(SCRAMBLED)

    seen = prompt_at_the_question(threadmend_replay, file)

    kinds = [part.kind for part in seen.parts if part.kind != "user"]
    assert kinds == ["call", "result", "assistant", "picture"]
    for secret in ("queue", "restart", "screenshot", b64encode(incident.SCREENSHOT).decode()):
        assert secret not in file.read_text()


@pytest.mark.parametrize("flags", [KEEP_WORDS, SCRAMBLED], ids=["keep words", "scrambled"])
def test_an_anonymised_recording_has_no_id_or_name(stage, record, flags):
    thread = played(stage)
    ids = [thread.id, thread.parent.id, *(post.id for post in thread.posts)]
    ids += [*fake_slack.USERS.values(), fake_slack.BOT_ID, fake_slack.TEAM]
    ids += [*fake_discord.USERS.values(), fake_discord.GUILD]
    # A Slack id also stands without its dot, as a sort key.
    ids += [each.replace(".", "") for each in ids]

    text = record(flags).read_text()

    assert [each for each in ids if each in text] == []
    assert re.findall(r"(?i)\b(?:ines|kofi|mender)\b", text) == []


@pytest.mark.parametrize(
    "flags", [AS_IT_IS, KEEP_WORDS, SCRAMBLED], ids=["as it is", "keep words", "scrambled"]
)
def test_a_replay_finds_no_change_between_thread_and_session(record, flags, threadmend_replay):
    replay = threadmend_replay(record(flags))

    synced = replay.client.threads_sync(thread=replay.threads[0], full=True)

    assert synced["status"] == "complete"
    assert (synced["adopted"], synced["edited"], synced["deleted"]) == (0, 0, 0)


@pytest.mark.parametrize("flags", [AS_IT_IS, KEEP_WORDS], ids=["as it is", "keep words"])
def test_a_recording_keeps_what_was_edited_away_and_not_what_was_deleted(stage, flags, tmp_path):
    thread = stage.chat.new_thread("Kofi", "The queue is stuck")
    host = stage.chat.say(thread, "Kofi", "The host is alder")
    password = stage.chat.say(thread, "Kofi", "The password is tulip")
    stage.ask(thread, "Can you log in?")
    stage.chat.edit(thread, host, "The host is birch")
    stage.chat.delete(thread, password)
    stage.wait_for_commit(thread, stage.ask(thread, "And now?"))

    file, name = tmp_path / "incident.json", stage.chat.name_of(thread)
    stage.daemon.command("record", name, "--out", file, "--with-session", *flags)

    assert set(re.findall("alder|birch|tulip", file.read_text())) == {"alder", "birch"}
