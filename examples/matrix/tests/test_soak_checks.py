"""The soak's checks pass a right run, and name each fault that is put into it."""

from dataclasses import replace

import pytest

from soak.crashes import Outage
from soak.crowd import Sent
from soak.report import judge
from soak.run import Evidence
from stage.model import Exchange
from stage.prompt import Line
from stage.user import Place

ROOM, THREAD = Place("!room"), Place("!room", "$root")
BOT, INES, KOFI = "@bot", "@ines", "@kofi"

# The sender of each event, and what the journal says of it. An event's id is its first text.
SCRIPT = [
    (INES, Sent(ROOM, "root")),
    (INES, Sent(ROOM, "elsewhere")),
    (KOFI, Sent(THREAD, "typo", is_backdated=True)),
    (KOFI, Sent(THREAD, "secret")),
    ("@builder", Sent(THREAD, "beep", is_noise=True)),
    (INES, Sent(THREAD, "first", is_question=True)),
    (BOT, Sent(THREAD, "answer 1")),
    (KOFI, Sent(THREAD, "mended", edit_of="$typo")),
    (INES, Sent(THREAD, "forged", edit_of="$typo")),
    (KOFI, "$secret"),
    (INES, Sent(THREAD, "second", is_question=True)),
    (BOT, Sent(THREAD, "answer 2")),
]
# The thread at the second question: each message's id, sender and text.
RIGHT = [
    ("$root", INES, "root"),
    ("$typo", KOFI, "mended"),
    ("$secret", KOFI, None),
    ("$first", INES, "first"),
    ("$answer 1", BOT, "answer 1"),
    ("$second", INES, "second"),
]


def changed(index, *rows):
    return [*RIGHT[:index], *rows, *RIGHT[index + 1 :]]


WRONG = [
    ("missed", changed(1)),
    ("missed", changed(4)),
    ("doubled", changed(1, RIGHT[1], RIGHT[1])),
    ("doubled", changed(4, RIGHT[4], RIGHT[4])),
    ("echoed", changed(4, ("$answer 1", KOFI, "answer 1"))),
    ("out of order", [RIGHT[1], RIGHT[0], *RIGHT[2:]]),
    ("out of order", [*RIGHT[:3], RIGHT[4], RIGHT[3], RIGHT[5]]),
    ("false deletion", changed(3, ("$first", INES, None))),
    ("stale", changed(1, ("$typo", KOFI, "typo"))),
    ("stale", changed(2, ("$secret", KOFI, "secret"))),
    ("wrong text", changed(1, ("$typo", KOFI, "forged"))),
    ("wrong author", changed(0, ("$root", KOFI, "root"))),
    ("foreign", changed(0, RIGHT[0], ("$elsewhere", INES, "elsewhere"))),
    ("foreign", changed(2, RIGHT[2], ("$beep", "@builder", "beep"))),
]


def event(sender, sent):
    if isinstance(sent, str):
        return {"type": "m.room.redaction", "event_id": "$redaction", "content": {"redacts": sent}}
    return {"type": "m.room.message", "event_id": f"${sent.text}", "sender": sender}


def role(sender):
    return "assistant" if sender == BOT else "user"


def as_prompt(rows):
    return [Line(role(sender), text or "[deleted]", author_id=sender) for _, sender, text in rows]


def as_transcript(rows):
    return [
        {
            "role": role(sender),
            "content": [{"type": "text", "text": text}] if text else [],
            "origin": {"messageId": message_id, "author": {"id": sender}, "deleted": not text},
        }
        for message_id, sender, text in [*rows, ("$answer 2", BOT, "answer 2")]
    ]


def evidence(prompt=RIGHT, transcript=RIGHT, after_full_read=RIGHT):
    before_the_edit = [RIGHT[0], ("$typo", KOFI, "typo"), ("$secret", KOFI, "secret"), RIGHT[3]]
    return Evidence(
        bot_id=BOT,
        events=[event(sender, sent) | {"origin_server_ts": 15_000} for sender, sent in SCRIPT],
        journal={f"${sent.text}": sent for _, sent in SCRIPT if isinstance(sent, Sent)},
        exchanges=[
            Exchange(10, as_prompt(before_the_edit), "answer 1"),
            Exchange(20, as_prompt(prompt), "answer 2"),
        ],
        outages=[],
        passed_over=set(),
        closing_question="$second",
        transcripts={THREAD: as_transcript(transcript)},
        transcripts_after_full_read={THREAD: as_transcript(after_full_read)},
    )


def kinds(evidence):
    return {fault.kind for fault in judge(evidence).faults}


def test_a_right_run_has_no_fault():
    assert kinds(evidence()) == set()


@pytest.mark.parametrize("where", ["prompt", "transcript", "after_full_read"])
@pytest.mark.parametrize(("kind", "rows"), WRONG)
def test_a_fault_is_named(where, kind, rows):
    assert kind in kinds(evidence(**{where: rows}))


def test_an_older_messages_edit_may_be_late_only_if_a_crash_lost_its_event(monkeypatch):
    monkeypatch.setattr("soak.compare.FRESH_MESSAGES", 2)
    late = evidence(prompt=changed(1, ("$typo", KOFI, "typo")))

    assert kinds(late) == {"event ignored"}
    assert kinds(replace(late, outages=[Outage("the daemon", 14, 16)])) == set()


def test_a_question_that_no_turn_saw_is_a_fault_unless_it_was_passed_over():
    right = evidence()
    unseen = replace(right, exchanges=right.exchanges[1:])

    assert kinds(unseen) == {"unanswered"}
    assert kinds(replace(unseen, passed_over=set(right.journal))) == set()


def test_a_second_answer_is_a_fault_unless_a_crash_came_between():
    right = evidence()
    first = right.exchanges[0]
    twice = replace(right, exchanges=[first, replace(first, at=20, answer="answer 2")])

    assert kinds(replace(twice, outages=[Outage("the daemon", 1, 2)])) == {"answered twice"}
    assert kinds(replace(twice, outages=[Outage("the daemon", 11, 12)])) == set()
