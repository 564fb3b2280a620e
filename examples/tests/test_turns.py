"""What the bots must do beyond the nine cases."""

import pytest

from harness.bot import (
    AGENTS_SDK,
    BOTS,
    DISCORD_JAVASCRIPT,
    MATRIX,
    OWN_STORE,
    README,
    RECIPES,
    SLACK_JAVASCRIPT,
    SLACK_PYTHON,
)
from harness.cases import ROOT, by_bot
from harness.fake_chat import BOT
from harness.lines import conversation_lines
from harness.provider_rules import objections


@pytest.mark.parametrize("example", [*BOTS, MATRIX], ids=str)
def test_a_bot_needs_at_most_fifteen_lines_for_threadmend(example):
    assert 0 < len(conversation_lines(example)) <= 15


@pytest.mark.examples(*BOTS)
def test_an_event_delivered_again_is_not_answered_again(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.ask(thread, "Which one?")
    stage.chat.deliver(thread, thread.posts[0])

    answers = [stage.ask(thread, text) for text in ("Who owns it?", "Thanks")]

    assert answers[0].prompt.sides("Who owns it?") == ["user"]
    assert len(by_bot(thread)) == 3


@pytest.mark.examples(*BOTS)
def test_a_question_during_a_turn_waits_and_sees_its_answer(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    with stage.model.thinking as thinking:
        stage.address(thread, "Which one?")
        stage.bot.wait_until(lambda: thinking.reached, "the model is thinking")
        stage.address(thread, "Who owns it?")
    stage.bot.wait_until(lambda: len(by_bot(thread)) == 2, "both are answered")

    first, second = by_bot(thread)
    assert stage.model.prompt_for[second.text].in_order("Which one?", first.text, "Who owns it?")


@pytest.mark.examples(*BOTS)
def test_a_post_by_another_job_is_the_bots_own_words(stage):
    dm = stage.chat.new_dm()
    stage.ask(dm, "Watch the database")
    stage.chat.say(dm, BOT, "Shall I fail over?")

    seen = stage.ask(dm, "Yes").prompt

    assert seen.sides("Shall I fail over?") == ["assistant"]


@pytest.mark.examples(*BOTS)
def test_an_edit_or_a_deletion_in_a_dm_is_not_answered(stage):
    dm = stage.chat.new_dm()
    stage.ask(dm, "The host is alder")
    stage.ask(dm, "The password is tulip")
    host, _, password, _ = dm.posts
    stage.chat.edit(dm, host, "The host is birch")
    stage.chat.delete(dm, password)

    seen = stage.ask(dm, "Which host?").prompt

    assert [seen.sides(text) for text in ("alder", "birch", "tulip")] == [[], ["user"], []]
    assert len(by_bot(dm)) == 3


@pytest.mark.examples(*BOTS)
def test_the_bot_answers_through_an_outage_and_nothing_is_lost_or_doubled(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    before = stage.ask(thread, "Which one?")
    stage.wait_for_commit(thread, before)
    stage.daemon.kill()
    try:
        stage.chat.say(thread, "Kofi", "I renewed it")
        during = stage.ask(thread, "Any news?")
    finally:
        stage.daemon.start()

    after = stage.ask(thread, "And now?")

    assert (during.prompt.sides("Any news?"), during.prompt.sides(ROOT)) == (["user"], [])
    for text in (ROOT, "Which one?", "I renewed it", "Any news?", "And now?"):
        assert after.prompt.sides(text) == ["user"], text
    for answer in (before, during):
        assert after.prompt.sides(answer.text) == ["assistant"]


@pytest.mark.examples(*BOTS, *RECIPES)
def test_an_edit_above_a_tool_call_with_thinking_does_not_fail_the_thread(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    post = stage.chat.say(thread, "Kofi", "The host is alder")
    stage.model.wants_tool = True
    first = stage.ask(thread, "How long have we got?")
    stage.chat.edit(thread, post, "The host is birch")

    seen = stage.ask(thread, "Are you sure?").prompt

    assert seen.sides("birch") == ["user"]
    assert seen.of_kind("call", "result", "thought") == first.prompt.of_kind("call", "result")


@pytest.mark.examples(*BOTS, *RECIPES)
def test_another_person_gets_the_answer_and_the_tools_name_but_not_its_result(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.wants_tool = True
    first = stage.ask(thread, "How long have we got?", asker="Ines")
    call, result = first.prompt.of_kind("call", "result")

    seen = stage.ask(thread, "How do you know?", asker="Kofi").prompt

    assert (seen.of_kind("call", "result"), seen.sides(result.value)) == ([], [])
    assert (seen.sides(call.value), seen.sides(first.text)) == (["user"], ["assistant"])


@pytest.mark.examples(AGENTS_SDK)
def test_the_agents_bot_records_reasoning_with_the_item_that_followed_it(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.wants_tool = True
    stage.wait_for_commit(thread, stage.ask(thread, "How long have we got?"))
    question = stage.chat.store(thread, "Ines", "How do you know?")
    params = {"thread": stage.chat.name_of(thread), "trigger": question.id, "keepReasoning": True}

    items = stage.daemon.call("turn.begin", format="openai-responses", **params)["conversation"]

    assert [item.get("type") for item in items].count("reasoning") == 2
    assert objections("openai-responses", items) == []


# The others use Chat Completions, which caches without being asked.
@pytest.mark.examples(README, SLACK_PYTHON, SLACK_JAVASCRIPT, DISCORD_JAVASCRIPT, AGENTS_SDK)
def test_a_bot_asks_for_caching_and_its_next_prompt_starts_with_the_last(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)

    first, second = (stage.ask(thread, text).prompt for text in ("Which one?", "Who owns it?"))

    assert first.caching is not None
    assert second.caching == first.caching
    assert second.parts[: len(first.parts)] == first.parts


@pytest.mark.examples(OWN_STORE)
def test_a_restarted_bot_gets_its_post_and_what_it_missed_once_and_no_echo(stage):
    thread = stage.chat.new_thread(BOT, ROOT)
    first = stage.ask(thread, "Which one?")
    stage.wait_for_commit(thread, first)
    stage.bot.kill()
    stage.chat.say(thread, "Kofi", "I renewed it")
    stage.address(thread, "Staging is still on the old one")
    stage.bot.start()

    seen = stage.ask(thread, "What is left?").prompt
    later = stage.ask(thread, "Thanks").prompt

    for text in (ROOT, "Which one?", "I renewed it", "Staging is still", "What is left?"):
        assert seen.sides(text) == later.sides(text) == ["user"], text
    assert seen.sides(first.text) == ["assistant"]
    assert later.parts[-1].value == f"{stage.chat.bot_mention} Thanks"
