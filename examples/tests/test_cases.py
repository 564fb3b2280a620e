"""Each bot on the nine cases, with its real libraries and the real daemon."""

import pytest

from harness.bot import BOTS, PLAIN, RECIPES
from harness.cases import CASES, earlier_tool_calls, two_replicas


@pytest.mark.examples(*BOTS, *RECIPES)
@pytest.mark.parametrize("case", CASES)
def test_a_bot_gets_the_everyday_case_right(stage, case):
    case(stage)


@pytest.mark.examples(PLAIN)
@pytest.mark.parametrize("case", CASES)
def test_the_plain_bot_gets_all_but_tool_calls_and_replicas_right(stage, case):
    if case in (earlier_tool_calls, two_replicas):
        with pytest.raises(AssertionError):
            case(stage)
    else:
        case(stage)
