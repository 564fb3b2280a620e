"""The two Slack agents: streaming, approval, stop, and crashes of the bot and of the daemon.

The plain bot takes some of the same cases, for the comparison in the README.
"""

import pytest

from harness.bot import AGENTS, PLAIN
from harness.cases import ROOT, by_bot

pytestmark = pytest.mark.examples(*AGENTS)


def wait_for_posts(stage, place, count):
    """Gives the bot's post with that number, once it is whole."""

    def posts():
        assert stage.model.refusals == []
        return [post for where, post in stage.chat.answers if where is place]

    stage.bot.wait_until(lambda: len(posts()) >= count, f"the bot has posted {count} times")
    return posts()[count - 1]


def deployments(stage):
    return set(stage.bot.folder.glob("deploy-*.json"))


def wait_for_the_model(stage):
    stage.bot.wait_until(lambda: stage.model.thinking.reached, "the model is thinking")


def test_a_dm_is_answered_in_a_thread_that_keeps_the_tool_call(stage):
    dm = stage.chat.new_dm()
    stage.model.next_tools = ["current_time"]
    thread = stage.chat.thread_under(dm, stage.address(dm, "How late is it?"))
    first = wait_for_posts(stage, thread, 1)
    stage.wait_for_commit(dm, first)

    seen = stage.ask(thread, "How do you know?").prompt

    assert len(seen.of_kind("call", "result")) == 2
    assert (seen.sides("How late"), seen.sides(first.text)) == (["user"], ["assistant"])


@pytest.mark.parametrize(
    ("button", "outcome", "runs"), [("approve", "queued", 1), ("decline", "declined", 0)]
)
def test_a_deployment_waits_for_a_click_and_runs_at_most_once(stage, button, outcome, runs):
    thread, before = stage.chat.new_thread("Kofi", ROOT), deployments(stage)
    stage.model.next_tools = ["deploy"]
    stage.address(thread, "Deploy the api")
    request = wait_for_posts(stage, thread, 1)
    assert deployments(stage) == before

    for person in ("Kofi", "Ines"):
        stage.chat.click(thread, request, person, button)
    answer = wait_for_posts(stage, thread, 2)
    stage.wait_for_turns(thread, 3)

    [result] = stage.model.prompt_for[answer.text].of_kind("result")
    assert outcome in result.value
    assert (len(deployments(stage) - before), len(by_bot(thread))) == (runs, 3)


def send_a_burst(stage):
    """Three messages follow a question while the model thinks."""
    thread = stage.chat.new_thread("Kofi", ROOT)
    with stage.model.thinking:
        stage.address(thread, "Deploy the api")
        wait_for_the_model(stage)
        for text in ("to production", "and the worker", "but not the database"):
            stage.address(thread, text)
    return thread


def test_what_follows_a_question_in_a_burst_gets_one_answer(stage):
    thread = send_a_burst(stage)
    answer = wait_for_posts(stage, thread, 2)
    stage.ask(thread, "Thanks")

    assert stage.model.prompt_for[answer.text].in_order("production", "worker", "database")
    assert len(by_bot(thread)) == 3


@pytest.mark.examples(PLAIN)
def test_the_plain_bot_answers_each_message_of_a_burst(stage):
    thread = send_a_burst(stage)
    wait_for_posts(stage, thread, 4)

    assert len(by_bot(thread)) == 4


def say_stop(stage):
    """Stop comes while the model is deciding on a tool."""
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.next_tools = ["current_time"]
    with stage.model.thinking:
        stage.address(thread, "Check the clock")
        wait_for_the_model(stage)
        stage.address(thread, "STOP, wrong cluster")
    return thread


def test_stop_comes_before_the_tool_and_gets_the_only_answer(stage):
    thread = say_stop(stage)
    answer = wait_for_posts(stage, thread, 1)

    later = stage.ask(thread, "Thanks").prompt

    assert stage.model.prompt_for[answer.text].in_order("Check the clock", "STOP")
    assert (later.of_kind("call"), len(by_bot(thread))) == ([], 2)


@pytest.mark.examples(PLAIN)
def test_the_plain_bot_runs_the_tool_after_stop(stage):
    thread = say_stop(stage)
    wait_for_posts(stage, thread, 2)

    assert any(stage.model.prompt_for[post.text].of_kind("result") for post in by_bot(thread))


def test_an_edited_question_is_asked_anew_and_a_deleted_one_ends_the_turn(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.next_tools = ["deploy"]
    with stage.model.thinking:
        question = stage.address(thread, "Deploy alder")
        wait_for_the_model(stage)
        question.text, question.edited = "Deploy birch", True
    assert stage.model.prompt_for[wait_for_posts(stage, thread, 1).text].sides("birch")

    stage.model.next_tools = ["deploy"]
    with stage.model.thinking:
        question = stage.address(thread, "Deploy cedar")
        wait_for_the_model(stage)
        stage.chat.delete(thread, question)
    stage.wait_for_turns(thread, 2)

    assert len(by_bot(thread)) == 1


def kill_between_two_tools(stage):
    """Gives the steps that ran, and those that the next turn is shown."""
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.next_tools = ["current_time", "current_time"]
    with stage.model.reading_a_result as reading:
        stage.address(thread, "Check the clock twice")
        stage.bot.wait_until(lambda: reading.reached, "the first tool has run")
        stage.bot.kill()
    ran = stage.model.prompts[-1].of_kind("call", "result")
    stage.bot.start()
    return ran, stage.ask(thread, "Go on").prompt.of_kind("call", "result")


def test_a_bot_that_is_killed_between_two_tools_knows_that_the_first_has_run(stage):
    ran, shown = kill_between_two_tools(stage)

    assert (len(ran), shown) == (2, ran)


@pytest.mark.examples(PLAIN)
def test_the_plain_bot_forgets_the_tool_that_ran_before_a_crash(stage):
    ran, shown = kill_between_two_tools(stage)

    assert (len(ran), shown) == (2, [])


def test_two_replicas_answer_once_and_in_context_through_a_restart_of_the_daemon(stage):
    running, arriving = (stage.chat.new_thread("Kofi", ROOT) for _ in range(2))
    replica = stage.new_bot()
    try:
        replica.start()
        stage.model.next_tools = ["current_time"]
        with stage.model.thinking:
            stage.address(running, "How late is it?")
            wait_for_the_model(stage)
            stage.daemon.kill()
            stage.address(arriving, "Which one?")
        stage.daemon.start()
        answers = [wait_for_posts(stage, thread, 1) for thread in (running, arriving)]
        later = [stage.ask(thread, "Thanks").prompt for thread in (running, arriving)]
        for thread in (running, arriving):
            stage.wait_for_turns(thread, 2)
    finally:
        replica.kill()

    assert [stage.model.prompt_for[each.text].sides(ROOT) for each in answers] == [["user"]] * 2
    assert [len(by_bot(thread)) for thread in (running, arriving)] == [2, 2]
    assert len(later[0].of_kind("call", "result")) == 2
