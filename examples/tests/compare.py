"""Prints the comparison of the bots as a Markdown table. Run it through ../compare."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import costs
from harness.bot import BOTS, PLAIN, README
from harness.cases import CASES, cases_for, earlier_tool_calls
from harness.lines import code_lines, conversation_lines
from harness.stage import Stage

WORDS = {True: "yes", False: "**no**", None: "has no tool"}


def is_right(case, stage):
    try:
        case(stage)
    except AssertionError:
        print(f"{stage.example} gets {case.__name__} wrong", file=sys.stderr)
        return False
    return True


def measure(example):
    """One column of the table, by the names of the rows."""
    with tempfile.TemporaryDirectory() as folder, Stage(example, Path(folder)) as stage:
        verdicts, short = {}, costs.Requests()
        for case in cases_for(example):
            stage.chat.reads.clear()
            verdicts[case] = is_right(case, stage)
            # One bot has no tool, and the counts must be of the same conversations.
            if case is not earlier_tool_calls:
                short.take_from(stage.chat)
        long = costs.talk_in_a_long_thread(stage)
        after_crash = costs.seconds_to_answer_after_a_crash(stage)
        while_reads_fail = costs.knows_the_thread_while_reads_fail(stage)
    return {title: WORDS[verdicts.get(case)] for case, title in CASES.items()} | {
        "**Cases right**": f"**{sum(verdicts.values())} of {len(verdicts)}**",
        "Answers from the thread while reads fail": WORDS[while_reads_fail],
        "Seconds to the thread's next answer after a crash": f"{after_crash:.0f}",
        "Lines for the conversation": len(conversation_lines(example)),
        "Lines in the bot's file": len(code_lines(example)),
        "Rate-limited reads, the eight cases without a tool": short.reads,
        f"Rate-limited reads, {costs.TURNS} turns in a long thread": long.reads,
        "Rate-limited reactions, as a lock, in both": short.reactions + long.reactions,
        "Downloads, in both": short.downloads + long.downloads,
    }


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def main():
    examples = [PLAIN, README, *BOTS]
    # Side by side, since each waits for the claim of its crashed process to run out.
    with ThreadPoolExecutor(len(examples)) as pool:
        columns = list(pool.map(measure, examples))
    print_row("", *(example.title for example in examples))
    print("|---" * (len(examples) + 1) + "|")
    for row in columns[0]:
        print_row(row, *(column[row] for column in columns))


if __name__ == "__main__":
    main()
