"""The bot on the README's first screen, run as it is printed there."""

import pytest

from harness import costs
from harness.bot import FRONT_PAGE, PLAIN, README
from harness.cases import ROOT, cases_for
from harness.lines import code_lines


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


def cell(row, example):
    """What the README's table says of one of its two bots."""
    [line] = [line for line in FRONT_PAGE.read_text().splitlines() if line.startswith(f"| {row}")]
    return line.split("|")[2 + [PLAIN, README].index(example)].strip(" *")


@pytest.mark.parametrize("bot", [PLAIN, README], ids=str)
def test_the_readmes_table_counts_the_lines_of_that_bot(bot):
    assert cell("Lines", bot) == str(len(code_lines(bot)))


@pytest.mark.examples(PLAIN, README)
def test_the_readmes_table_counts_that_bots_reads_and_tells_how_it_does_without_them(stage):
    # The first turn also looks people up, as the cases do before the comparison counts.
    stage.ask(stage.chat.new_thread("Kofi", ROOT), "Which one?")

    reads = costs.talk_in_a_long_thread(stage).reads
    assert cell("Rate-limited reads, 20 turns", stage.example) == str(reads)
    knows_the_thread = costs.knows_the_thread_while_reads_fail(stage)
    assert cell("Slack refuses", stage.example).startswith("Answers") == knows_the_thread
