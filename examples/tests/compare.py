"""Prints the comparison of the bots as a Markdown table. Run it through ../compare."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.bot import BOTS, PLAIN, README
from harness.cases import CASES, ROOT, cases_for, earlier_tool_calls, png
from harness.lines import code_lines, conversation_lines
from harness.stage import Stage

LONG_THREAD = 200
TURNS = 20
WORDS = {True: "yes", False: "**no**", None: "has no tool"}


def is_right(case, stage):
    try:
        case(stage)
    except AssertionError:
        print(f"{stage.example} gets {case.__name__} wrong", file=sys.stderr)
        return False
    return True


def talk_in_a_long_thread(stage):
    thread = stage.chat.new_thread("Kofi", ROOT)
    for number in range(1, LONG_THREAD):
        picture = png(number) if number in (50, 150) else None
        stage.chat.store(thread, "Kofi", f"Remark {number}", picture)
    for number in range(TURNS):
        seen = stage.ask(thread, f"Question {number}?").prompt
        # A bot must not save requests by leaving things out.
        assert seen.in_order(ROOT, f"Remark {LONG_THREAD - 1}", f"Question {number}?")
        assert len(seen.of_kind("picture")) == 2


def measure(example):
    """One column of the table, by the names of the rows."""
    with tempfile.TemporaryDirectory() as folder, Stage(example, Path(folder)) as stage:
        verdicts, reads_in_cases = {}, 0
        for case in cases_for(example):
            stage.chat.reads.clear()
            verdicts[case] = is_right(case, stage)
            # One bot has no tool, and the counts must be of the same conversations.
            if case is not earlier_tool_calls:
                reads_in_cases += len(stage.chat.reads)
        stage.chat.reads.clear()
        talk_in_a_long_thread(stage)
        reads_in_long_thread = len(stage.chat.reads)
    return {title: WORDS[verdicts.get(case)] for case, title in CASES.items()} | {
        "**Cases right**": f"**{sum(verdicts.values())} of {len(verdicts)}**",
        "Lines for the conversation": len(conversation_lines(example)),
        "Lines in the bot's file": len(code_lines(example)),
        "Platform reads, the eight cases without a tool": reads_in_cases,
        f"Platform reads, {TURNS} turns in a long thread": reads_in_long_thread,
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
