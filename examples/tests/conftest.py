from contextlib import ExitStack
from functools import cache

import pytest

from harness.stage import Stage


@pytest.fixture(scope="session")
def stage_of(tmp_path_factory):
    """A bot takes seconds to start, so its tests share it. Each makes a channel of its own."""
    with ExitStack() as running:
        yield cache(lambda bot: running.enter_context(Stage(bot, tmp_path_factory.mktemp("stage"))))


@pytest.fixture
def stage(stage_of, example):
    return stage_of(example)


def pytest_generate_tests(metafunc):
    """Runs a test for each bot that its `examples` mark names. A bot's tests share a worker."""
    if mark := metafunc.definition.get_closest_marker("examples"):
        params = [
            pytest.param(example, id=str(example), marks=pytest.mark.xdist_group(str(example)))
            for example in mark.args
        ]
        metafunc.parametrize("example", params)
