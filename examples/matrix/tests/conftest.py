import pytest

from stage.stage import running_stage


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """Synapse takes seconds to start, so the tests share it. Each has a thread or a room."""
    with running_stage(tmp_path_factory.mktemp("stage"), replica_count=2) as stage:
        yield stage
