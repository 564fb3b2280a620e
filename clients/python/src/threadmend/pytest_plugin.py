"""The `threadmend_replay` fixture. pytest finds it wherever this package is installed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from .testing import FilePath, Replay


@pytest.fixture
def threadmend_replay() -> Iterator[Callable[..., Replay]]:
    """Starts a `threadmend.testing.Replay` with these arguments, and stops it after the test."""
    with ExitStack() as running:

        def start(recording: FilePath, **options: Any) -> Replay:
            return running.enter_context(Replay(recording, **options))

        yield start
