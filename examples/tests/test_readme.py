"""The bot on the README's first screen, run as it is printed there."""

import pytest

from harness.bot import FRONT_PAGE, PLAIN, README
from harness.cases import ROOT, cases_for
from harness.lines import conversation_lines


@pytest.mark.examples(README)
def test_the_readmes_bot_posts_the_answer_of_a_model_that_thinks_first(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    stage.model.next_text = "The wildcard."

    answer = stage.ask(thread, "Which one?")

    stage.wait_for_commit(thread, answer)
    assert stage.daemon.history(stage.chat.name_of(thread))[-1] == ("assistant", "The wildcard.")


@pytest.mark.examples(README)
@pytest.mark.parametrize("case", cases_for(README))
def test_the_readmes_bot_gets_the_everyday_case_right(stage, case):
    case(stage)


def test_the_readmes_table_counts_the_lines_of_that_bot():
    plain, printed = (len(conversation_lines(example)) for example in (PLAIN, README))

    assert f"| Lines for the conversation | {plain} | {printed} |" in FRONT_PAGE.read_text()
