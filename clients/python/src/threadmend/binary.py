"""Finds the `threadmend` program."""

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from .errors import ThreadmendError

NAME = "threadmend"
REMOTE_CURE = "or set THREADMEND_URL and THREADMEND_TOKEN to a daemon that runs elsewhere"


def find_binary() -> str:
    """$THREADMEND_BIN, else the one that came with this package, else the one on $PATH."""
    system = f"{platform.system()} {platform.machine()}"
    if os.name != "posix":
        raise ThreadmendError(
            "no_binary",
            f"the daemon does not run on {system}; use WSL or a container, {REMOTE_CURE}",
        )
    if named := os.environ.get("THREADMEND_BIN"):
        if found := shutil.which(named):
            return str(Path(found).absolute())
        raise ThreadmendError(
            "no_binary", f"{named} is not a program that can be run; correct THREADMEND_BIN"
        )
    for candidate in (*map(str, _packaged()), NAME):
        if found := shutil.which(candidate):
            return str(Path(found).absolute())
    raise ThreadmendError(
        "no_binary",
        f"this install has the client alone, with no program for {system}; install the package "
        f"that holds it, put threadmend on PATH or in THREADMEND_BIN, {REMOTE_CURE}",
    )


def _packaged() -> Iterator[Path]:
    """A virtual environment that is not activated is not on $PATH."""
    installed_in = Path(__file__).parents[1]
    # `pip install --target` puts it here, and records another place.
    yield installed_in / "bin" / NAME
    for package in importlib.metadata.distributions(name=NAME, path=[str(installed_in)]):
        yield from (
            Path(file.locate()).resolve() for file in package.files or () if file.name == NAME
        )
