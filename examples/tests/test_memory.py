"""The bots with a summary and recall, in a DM of more than 5,000 messages."""

import re

import pytest
from threadmend import SUMMARY_INSTRUCTION

from harness.bot import MEMORY_BOTS
from harness.fake_model import Reply

DECISION = "We decided to move the launch to 14 March."
ASIDE = "My cat is called Pretzel."
ROUNDS, MESSAGES_PER_ROUND = 6, 850


def forgetful_model(prompt, reply_id):
    """It knows only what its prompt says, and its summaries keep only decisions."""
    said = "\n".join(part.value for part in prompt.of_kind("user"))
    decisions = " ".join(dict.fromkeys(re.findall(r"We decided [^.]*\.", said)))
    last = prompt.parts[-1]
    if said.startswith(SUMMARY_INSTRUCTION):
        return Reply(reply_id, decisions or "Nothing was decided.")
    if last.kind == "result":
        return Reply(reply_id, " ".join(re.findall(r"is called (\w+)", last.value)) or "No idea.")
    if "What is my cat called?" in last.value:
        return Reply(reply_id, "", "recall", {"query": "What is my cat called?"})
    if "When is the launch?" in last.value:
        return Reply(reply_id, decisions or "No idea.")
    return Reply(reply_id, f"Noted, in {reply_id}.")


def summary_in(prompt):
    said = "\n".join(part.value for part in prompt.of_kind("user"))
    return "".join(re.findall(r"<summary\b.*?</summary>", said, re.DOTALL))


def talk_for_a_while(stage, dm):
    """Each round is more than half of the budget, so nearly each one brings a cut."""
    for _ in range(MESSAGES_PER_ROUND):
        stage.chat.store(dm, "Ines", f"Build {len(dm.posts)} has passed all of its checks again")
    stage.wait_for_commit(dm, stage.ask(dm, "Are you following?"))


@pytest.mark.examples(*MEMORY_BOTS)
def test_after_5000_messages_and_three_cuts_the_bot_answers_from_the_start(stage):
    stage.model.script = forgetful_model
    dm = stage.chat.new_dm()
    key = stage.chat.name_of(dm)
    stage.ask(dm, DECISION)
    stage.ask(dm, ASIDE)
    for _ in range(ROUNDS):
        talk_for_a_while(stage, dm)

    def is_summed_up():
        return not stage.daemon.call("summary.begin", sessionKey=key).get("summaryId")

    stage.bot.wait_until(is_summed_up, "no summary is due")
    turns = stage.daemon.call("turns.list", sessionKey=key)["turns"]
    cuts = {turn["dropped"] for turn in turns} - {0}
    assert (len(dm.posts) > 5000, len(cuts) >= 3) == (True, True), cuts

    launch = stage.ask(dm, "When is the launch?")
    cat = stage.ask(dm, "What is my cat called?")

    assert launch.text == DECISION
    assert DECISION in summary_in(launch.prompt)
    assert (launch.prompt.sides(DECISION), launch.prompt.sides("Pretzel")) == (["user"], [])
    assert cat.text == "Pretzel"
