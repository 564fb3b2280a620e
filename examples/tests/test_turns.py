"""Both bots, with threadmend running."""

import pytest

REMINDER = "The certificate expires on Friday"


@pytest.fixture(autouse=True)
def _running(daemon, bot):
    daemon.start()
    bot.start()


def wait_for_commit(bot, daemon, thread):
    answer = ("assistant", thread.by_bot()[-1].text)
    bot.wait_until(lambda: answer in daemon.history(thread), "the turn is committed")


def test_a_restarted_bot_gets_its_post_and_what_it_missed_once_and_no_echo(chat, daemon, bot):
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    wait_for_commit(bot, daemon, thread)
    bot.kill()
    chat.say(thread, "Kofi", "I renewed it")
    chat.mention(thread, "Ines", "Staging is still on the old one")
    bot.start()

    seen = bot.ask(thread, "What is left to do?")

    for text in (REMINDER, "Which one?", "I renewed it", "Staging is still", "What is left"):
        assert seen.count(text) == 1, (text, seen)
    assert seen.answers() == ["answer #1."]
    assert seen.count_as_user("answer #") == 0
    assert seen.prompt.startswith('<thread-context status="complete"')
    assert 'author="Kofi"' in seen.prompt
    assert bot.ask(thread, "Thanks").prompt == "Thanks"


def test_a_bot_killed_right_after_posting_first_learns_what_it_said(chat, bot):
    thread = bot.post(REMINDER)
    bot.kill()
    chat.say(thread, "Kofi", "I renewed it")
    chat.say(thread, "Ines", "Staging is still on the old one")
    bot.start()

    seen = bot.ask(thread, "What is left to do?")

    assert seen.history == []
    places = [seen.prompt.index(text) for text in (REMINDER, "I renewed", "Staging", "What is")]
    assert places == sorted(places)
    assert seen.count("<message ") == 3
    assert seen.count('kind="self"') == 1


def test_a_mention_in_a_channel_starts_a_thread_with_nothing_to_catch_up_on(
    chat, model, daemon, bot
):
    question = chat.mention_in_channel("Ines", "Is the deploy done?")
    thread = bot.wait_until(lambda: chat.threads.get(question.id), "there is a thread")
    bot.wait_for_answers(thread, 1)
    wait_for_commit(bot, daemon, thread)

    assert [seen.prompt for seen in model.inputs] == ["Is the deploy done?"]
    assert daemon.history(thread) == [("user", "Is the deploy done?"), ("assistant", "answer #1.")]


def test_an_event_delivered_twice_is_answered_once(chat, model, bot):
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    chat.deliver(thread, thread.replies[0])
    bot.ask(thread, "Who owns it?")
    bot.ask(thread, "Thanks")

    assert [seen.prompt for seen in model.inputs[1:]] == ["Who owns it?", "Thanks"]


def test_messages_that_arrive_during_a_turn_reach_the_next_one(chat, model, bot):
    thread = bot.post(REMINDER)
    model.answers.shut = True
    chat.mention(thread, "Ines", "Which one?")
    bot.wait_until(lambda: model.inputs, "the model is thinking")
    chat.say(thread, "Kofi", "The wildcard, I think")
    chat.mention(thread, "Ines", "Who owns it?")
    model.answers.shut = False
    bot.wait_for_answers(thread, 2)

    _, second = model.inputs
    for text in (REMINDER, "Which one?", "The wildcard", "Who owns it?"):
        assert second.count(text) == 1, (text, second)


def test_a_crash_between_posting_and_committing_loses_no_ones_message(chat, daemon, bot):
    thread = bot.post(REMINDER)
    chat.receipts.shut = True
    bot.ask(thread, "Which one?")
    bot.kill()
    chat.receipts.shut = False
    daemon.call("threads.sync", thread=thread.name)
    [missed] = daemon.call("threads.missed")["missed"]
    assert (missed["messageId"], missed["botPostedAfter"]) == (thread.replies[0].id, True)
    bot.start()

    seen = bot.ask(thread, "Are you back?")

    assert (seen.count(REMINDER), seen.count("Which one?"), seen.count("answer #")) == (1, 1, 0)


def test_reset_starts_after_the_command_and_archives_the_rest(chat, daemon, bot):
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    chat.say(thread, "Kofi", "Never shown to the bot")
    bot.ask(thread, "reset")
    chat.say(thread, "Kofi", "About the backups")

    seen = bot.ask(thread, "Do they run?")

    assert seen.history == []
    assert (seen.count("<message "), seen.count("About the backups")) == (1, 1)
    assert ("assistant", "answer #1.") not in daemon.history(thread)
    assert ("assistant", "answer #1.") in daemon.history(thread, includeFamily=True)


def test_the_model_is_told_when_the_thread_cannot_be_read(chat, bot):
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    chat.say(thread, "Kofi", "I renewed it")
    chat.readable = False
    blind = bot.ask(thread, "Any news?")
    chat.readable = True
    cured = bot.ask(thread, "And now?")

    assert blind.prompt.startswith('<thread-context status="failed"')
    assert blind.count("I renewed it") == 0
    assert (cured.count("I renewed it"), cured.count("Any news?")) == (1, 1)


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
def test_a_dm_needs_no_mention(chat, model, bot):
    bot.kill()
    dm = chat.open_dm()
    chat.say(dm, "Ines", "Are you there?")
    bot.start()
    chat.say(dm, "Ines", "Hello again")
    bot.wait_for_answers(dm, 1)

    [seen] = model.inputs
    assert (seen.count("Are you there?"), seen.count("Hello again")) == (1, 1)
