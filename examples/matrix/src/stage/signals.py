"""Makes a program that is told to stop take its child processes with it."""

import signal
import sys


def exit_on_signals() -> None:
    """Leaves by an exception, so that each `with` block ends as usual."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
