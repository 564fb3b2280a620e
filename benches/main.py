"""Measures a threadmend binary beside its peers, and prints one line for each figure."""

import argparse
import math
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from cases import (
    backfill,
    daemon,
    erasure,
    history,
    idle,
    limits,
    outage,
    pages,
    quota,
    recall,
    steady,
    stores,
    turn,
)
from harness.bench import Bench
from harness.measure import BenchError, Figures, execute

CASES: dict[str, Callable[[Bench], Figures]] = {
    "recovery": daemon.recovery,
    "backfill": backfill.cold,
    "turn": turn.cost,
    "conversation": turn.whole_conversation,
    "channel": turn.in_channel,
    "search": recall.search,
    "list": recall.listing,
    "threads": daemon.ten_times,
    "messages": backfill.ten_times,
    "transcripts": recall.ten_times,
    "slow": recall.slow,
    "history": history.huge,
    "reread": history.once_opened,
    "reindex": recall.after_a_turn,
    "idle": idle.restart,
    "erase": erasure.one_person,
    "pages": pages.large_store,
    "screenshots": pages.screenshots,
    "body": limits.largest_body,
    "crowd": limits.many_calls,
    "steps": stores.steps,
    "busy": stores.busy,
    "postgres": stores.turn,
    "emptydisk": stores.empty_disk,
    "steady": steady.memory_over_time,
    "spent": quota.spent,
    "catchup": outage.catch_up,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog="benchmarks:\n"
        + "".join(f"  {name:<12} {case.__doc__}\n" for name, case in CASES.items())
        + "\nA full run needs PostgreSQL, and about 6 GB in $TMPDIR.\n"
        "On a tmpfs, syncing to disk costs nothing.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("binary", metavar="BINARY", type=Path, help="a release build")
    parser.add_argument("names", metavar="name", nargs="*", default=[], help="default: all")
    parser.add_argument("--scale", metavar="F", type=float, default=1, help="multiplies each size")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in CASES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(CASES)}")
    if not 0 < args.scale < math.inf:
        parser.error("--scale must be a number above 0")
    if not (args.binary.is_file() and os.access(args.binary, os.X_OK)):
        parser.error(f"{args.binary} is not an executable file")
    if not shutil.which("rg"):
        parser.error("ripgrep (rg) is a peer, and is not on PATH; install it")
    return args


def describe(binary: Path, scale: float) -> str:
    ours, ripgrep = (execute([it, "--version"]).output.splitlines()[0] for it in (binary, "rg"))
    return (
        f"{ours}, {ripgrep}, slack_sdk {version('slack_sdk')}, Python {platform.python_version()}; "
        f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}; scale {scale:g}"
    )


def main() -> int:
    args = arguments()
    # An exception unwinds, so the daemon is stopped and the scratch folder removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    binary, began, failed = args.binary.resolve(), time.monotonic(), False
    print(describe(binary, args.scale), file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="threadmend-bench-") as scratch:
        bench = Bench(binary, Path(scratch), args.scale)
        for name in args.names or CASES:
            try:
                for figure in CASES[name](bench):
                    print(f"{name:<13}{figure}", flush=True)
            except (BenchError, FileNotFoundError) as error:
                print(f"{name:<13}FAILED: {error}", file=sys.stderr)
                failed = True
    print(f"took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
