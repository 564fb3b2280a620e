"""Each bot on the nine cases, with its real libraries and the real daemon."""

import pytest

from harness.bot import BOTS, PLAIN, RECIPES
from harness.cases import CASES, earlier_tool_calls


@pytest.mark.examples(*BOTS, *RECIPES)
@pytest.mark.parametrize("case", CASES)
def test_a_bot_gets_the_everyday_case_right(stage, case):
    case(stage)


@pytest.mark.examples(PLAIN)
@pytest.mark.parametrize("case", CASES)
def test_the_plain_bot_gets_all_but_tool_calls_right(stage, case):
    if case is earlier_tool_calls:
        with pytest.raises(AssertionError):
            case(stage)
    else:
        case(stage)
