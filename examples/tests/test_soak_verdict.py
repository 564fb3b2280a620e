"""The soak names each fault that is put into its evidence."""

from collections import Counter

import pytest

from postgres_soak.verdict import DATABASE_RESTART, Disruption, Evidence, Question, faults

NAMES = {"call 1", "result 1", "Yes."}


def evidence(answers=(True,), during="kill_one", acknowledged=NAMES, stored=NAMES, log="INFO"):
    question = Question("Why?", "slack:D1", asked_at=5, answered_at=7, answers=list(answers))
    disruptions = [Disruption(DATABASE_RESTART, 1, 4), Disruption(during, 6, 9)]
    copies = {"one": Counter(NAMES), "another": Counter(stored)}
    return Evidence([question], disruptions, {"Yes."}, set(acknowledged), copies, [log])


def test_an_answer_may_be_doubled_only_while_the_database_is_away():
    assert list(faults(evidence())) == []
    assert list(faults(evidence(answers=[False, False], during=DATABASE_RESTART))) == []


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"answers": []}, "was not answered"),
        ({"answers": [True, True]}, "answered 2 times"),
        ({"answers": [False]}, "without its thread"),
        ({"acknowledged": ["call 1"]}, "no daemon acknowledged Yes."),
        ({"stored": ["call 1", "Yes."]}, "'result 1' 0 times"),
        ({"stored": [*NAMES, "Yes."]}, "'Yes.' 2 times"),
        ({"log": "thread 'main' panicked at src/lib.rs"}, "panicked"),
    ],
)
def test_a_fault_is_named(wrong, words):
    [fault] = faults(evidence(**wrong))
    assert words in fault
