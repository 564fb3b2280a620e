"""Prints what happened and each fault, and exits 1 if there is one."""

import argparse
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from .run import Soak
from .verdict import faults


def describe(evidence):
    answered = [question for question in evidence.questions if question.answers]
    doubled = sum(len(question.answers) > 1 for question in answered)
    waits = [question.answered_at - question.asked_at for question in answered]
    yield f"{len(evidence.questions)} questions, {len(answered)} answered, {doubled} of them twice"
    yield f"{len(evidence.acknowledged)} acknowledged steps and posts"
    yield f"an answer took {median(waits or [0]):.1f} s at the median"
    for name, count in Counter(each.name for each in evidence.disruptions).items():
        periods = [each for each in evidence.disruptions if each.name == name]
        met = [it for it in answered if any(period.overlaps(it) for period in periods)]
        longest = max((it.answered_at - it.asked_at for it in met), default=0)
        yield f"{name}, {count} times: {len(met)} questions, the slowest took {longest:.1f} s"


def main():
    parser = argparse.ArgumentParser(prog="examples/soak")
    parser.add_argument("seconds", metavar="SECONDS", type=float)
    parser.add_argument("--seed", metavar="N", type=int, default=1)
    parser.add_argument("--deadline-ms", metavar="N", type=int, help="of turns, for a debug build")
    parser.add_argument("--keep", action="store_true", help="keep the logs, as after a fault")
    args = parser.parse_args()
    # An exception unwinds, so every process is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="threadmend-soak-"))
    print(f"The daemons' logs are in {folder}.", file=sys.stderr)
    evidence = Soak(folder, args.seed, args.deadline_ms).run(args.seconds)
    found = list(faults(evidence))
    print(*describe(evidence), *found[:50], f"{len(found)} faults", sep="\n")
    if not (found or args.keep):
        shutil.rmtree(folder)
    return int(bool(found))


sys.exit(main())
