"""Both bots, with threadmend down or not yet installed."""

import shutil

REMINDER = "The certificate expires on Friday"


def test_the_bot_answers_through_an_outage_and_nothing_is_lost_or_doubled(chat, daemon, bot):
    daemon.start()
    bot.start()
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    daemon.kill()
    chat.say(thread, "Kofi", "I renewed it")

    during = bot.ask(thread, "Any news?")
    daemon.start()
    after = bot.ask(thread, "And now?")

    assert (during.prompt, during.answers()) == ("Any news?", ["answer #1."])
    for text in (REMINDER, "Which one?", "I renewed it", "Any news?", "And now?"):
        assert after.count(text) == 1, (text, after)
    assert after.count_as_user("answer #") == 0
    history = daemon.history(thread)
    assert [history.count(("assistant", f"answer #{n}.")) for n in (1, 2)] == [1, 1]


def test_a_reset_during_an_outage_takes_effect_afterwards(chat, daemon, bot):
    bot.start()
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    bot.ask(thread, "reset")
    bot.kill()
    daemon.start()
    bot.start()

    seen = bot.ask(thread, "New topic")

    assert (seen.history, seen.prompt) == ([], "New topic")


def test_a_commit_refused_after_someone_elses_reset_holds_nothing_up(chat, model, daemon, bot):
    daemon.start()
    bot.start()
    thread = bot.post(REMINDER)
    model.answers.shut = True
    question = chat.mention(thread, "Ines", "Which one?")
    bot.wait_until(lambda: model.inputs, "the model is thinking")
    daemon.call("sessions.reset", sessionKey=thread.name, after=question.id)
    model.answers.shut = False
    bot.wait_for_answers(thread, 1)
    chat.say(thread, "Kofi", "I renewed it")

    seen = bot.ask(thread, "Any news?")

    assert seen.count("I renewed it") == 1
    assert ("assistant", "answer #1.") not in daemon.history(thread)


def test_taking_over_offers_only_what_came_after_the_last_message_heard(chat, daemon, bot):
    bot.start()
    thread = bot.post(REMINDER)
    bot.ask(thread, "Which one?")
    bot.ask(thread, "Who owns it?")
    bot.wait_until(lambda: len(bot.outbox()) == 2, "both turns are over")
    bot.kill()
    # What is left is a bot that has transcripts and has never heard of threadmend.
    shutil.rmtree(bot.state / "outbox")
    chat.say(thread, "Kofi", "I renewed it")
    daemon.start()

    bot.command("take-over")
    bot.start()
    seen = bot.ask(thread, "Any news?")

    assert seen.answers() == ["answer #1.", "answer #2."]
    assert (seen.count("<message "), seen.count("I renewed it")) == (1, 1)
