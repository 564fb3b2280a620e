"""What the bots must do beyond the nine cases."""

import pytest

from harness.bot import BOTS, MATRIX, OWN_STORE
from harness.cases import ROOT, by_bot
from harness.fake_chat import BOT
from harness.lines import conversation_lines


@pytest.mark.parametrize("example", [*BOTS, MATRIX], ids=str)
def test_a_bot_needs_at_most_ten_lines_for_threadmend(example):
    assert 0 < len(conversation_lines(example)) <= 10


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
