"""Times commands, and words the figures."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Figures = Iterator[str]
Command = Sequence[str | Path]
# Does the work once, and gives the seconds that count.
Trial = Callable[[], float]

PATIENCE_SECONDS = 600


class BenchError(Exception):
    """The work failed or gave a wrong result, so its time means nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: found {found!r}, expected {wanted!r}")


@dataclass(frozen=True)
class Ran:
    seconds: float
    output: str


def execute(command: Command, env: Mapping[str, str] | None = None) -> Ran:
    """Runs it without the caller's environment, whose tokens and proxies must play no part."""
    env = {"PATH": os.environ["PATH"], **(env or {})}
    began = time.perf_counter()
    # No timeout: with one, Python polls for the exit, which adds milliseconds.
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        said = (done.stdout[-1000:] + done.stderr[-1000:]).decode(errors="replace")
        raise BenchError(f"`{' '.join(map(str, command))}` exited {done.returncode}: {said}")
    return Ran(seconds, done.stdout.decode())


@dataclass(frozen=True)
class Paired:
    """Medians. The ratio is the median of each pair's own, in which the machine's drift cancels."""

    ours: float
    peer: float
    ratio: float
    pairs: int

    def figure(self, work: str, peer: str) -> str:
        ratio = f"ratio {self.ratio:.2f} (n={self.pairs})"
        return line(work, duration(self.ours), f"{peer}: {duration(self.peer)}", ratio)


def paired(ours: Trial, peer: Trial, *, pairs: int, seconds: float, warm_up: bool = True) -> Paired:
    """Runs the two in turn. It stops early rather than begin a pair that would pass `seconds`."""
    if warm_up:
        ours()
        peer()
    times: list[tuple[float, float]] = []
    began = time.monotonic()
    for done in range(1, pairs + 1):
        # They take turns to go first, so neither always runs in the other's wake.
        if done % 2:
            theirs, mine = peer(), ours()
        else:
            mine, theirs = ours(), peer()
        times.append((mine, theirs))
        if (time.monotonic() - began) / done * (done + 1) > seconds:
            break
    return Paired(
        ours=statistics.median(mine for mine, _ in times),
        peer=statistics.median(theirs for _, theirs in times),
        ratio=statistics.median(mine / theirs for mine, theirs in times),
        pairs=len(times),
    )


def line(work: str, ours: str, peer: str, remark: str = "") -> str:
    return f"{work:<52} {ours:>10}   {peer:<36} {remark}".rstrip()


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def memory(size: float) -> str:
    return f"{size / 2**20:.1f} MiB"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
