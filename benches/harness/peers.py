"""The tools that one would use instead."""

import sys
from pathlib import Path

from harness.fake_slack import TOKEN
from harness.measure import execute, expect
from harness.workspace import Thread


def ripgrep(phrase: str, path: Path, hits: int) -> float:
    """It only counts, which is the least that it must do to give a total."""
    flags = ["--no-config", "--no-ignore", "--ignore-case", "--fixed-strings", "--no-filename"]
    ran = execute(["rg", *flags, "--count", "--", phrase, path])
    expect(f"ripgrep's lines with {phrase!r}", sum(map(int, ran.output.split())), hits)
    return ran.seconds


def slack_sdk(url: str, thread: Thread, *, warm: bool = False) -> float:
    """`warm` times a second fetch in the same process, as a running bot would make it."""
    fetches = "2" if warm else "1"
    script = Path(__file__).with_name("sdk_fetch.py")
    command = [sys.executable, "-I", str(script), url, thread.channel, thread.root, fetches]
    seconds, fetched = execute(command, {"SLACK_BOT_TOKEN": TOKEN}).output.split()
    expect("messages that slack_sdk fetched", int(fetched), len(thread))
    return float(seconds)
