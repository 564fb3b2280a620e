"""What `turn.result` tells a bot about a cut, and about the trigger's files."""

import json

import pytest

from scene import DATA, IN_THREAD

ATTEMPTS = 15
FIRST = IN_THREAD | {"ts": "1770000020.000100", "user": "U0KOFI", "text": "How full is its disk?"}
WITH_LOG = IN_THREAD | {"ts": "1770000030.000100", "user": "U0KOFI", "text": "What does this say?"}


@pytest.fixture
def replay(threadmend_replay):
    return threadmend_replay(DATA / "slack-long-thread.json")


def test_the_result_counts_what_a_cut_left_out(tm):
    with tm.turn("slack", FIRST, format="anthropic", up_to_now=False) as turn:
        assert (turn.result["dropped"], turn.result["omitted"]) == (0, 0)

    with tm.turn("slack", WITH_LOG, format="anthropic", max_chars=1000) as turn:
        missing = ATTEMPTS - json.dumps(turn.conversation).count("Attempt")
        assert missing > 0
        assert (turn.result["dropped"], turn.result["omitted"]) == (missing, 0)


def test_the_result_has_the_triggers_files(tm):
    with tm.turn("slack", WITH_LOG) as turn:
        [file] = turn.result["triggerFiles"]

    assert (file["type"], file["name"]) == ("attachment", "backup.log")
    assert file["path"].startswith("files/")
