"""Runs every check on a soak's evidence, and counts what happened."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .compare import LATE_CHANGE, Finding
from .run import Evidence
from .timeline import Timeline
from .transcripts import check_transcript
from .turns import (
    OFFLINE,
    WARNINGS,
    Turn,
    check_answer_order,
    check_prompt,
    check_questions,
    check_repeats,
    read_turns,
    repeated_answers,
)


@dataclass(frozen=True)
class Report:
    figures: dict[str, int]
    faults: list[Finding]


def judge(evidence: Evidence) -> Report:
    timeline = Timeline(evidence.events, evidence.journal, evidence.bot_id, evidence.outages)
    turns = read_turns(evidence.exchanges, timeline)
    # One fault may show in many prompts. It is reported with the first.
    found_in: dict[Finding, str] = {}

    def note(where: str, findings: Iterable[Finding]) -> None:
        for finding in findings:
            found_in.setdefault(finding, where)

    for turn in turns:
        where = f"the prompt of {turn.exchange.answer!r}"
        note(where, check_prompt(turn, timeline))
        note(where, check_answer_order(turn, turns, timeline))
    for place, transcript in evidence.transcripts.items():
        note(place.name, check_transcript(place, transcript, timeline, is_full_read=False))
    for place, transcript in evidence.transcripts_after_full_read.items():
        findings = check_transcript(place, transcript, timeline, is_full_read=True)
        note(f"{place.name} after a full read", findings)
    note("the room", check_repeats(turns, evidence.outages))
    closing = timeline.by_id[evidence.closing_question].position
    note("the room", check_questions(turns, timeline, closing, evidence.passed_over))

    faults = [
        Finding(finding.kind, f"{finding.detail}, in {where}")
        for finding, where in found_in.items()
        if finding.kind != LATE_CHANGE
    ]
    late = {"changes shown late, where that is allowed": len(found_in) - len(faults)}
    return Report(room_figures(evidence, timeline) | turn_figures(turns) | late, faults)


def room_figures(evidence: Evidence, timeline: Timeline) -> dict[str, int]:
    posts = [sent for sent in evidence.journal.values() if not sent.edit_of]
    kills = Counter(f"kills of {outage.kind}" for outage in evidence.outages)
    return {
        "events": len(evidence.events),
        "threads": len(evidence.transcripts) - 1,
        "messages in the longest thread": max(
            len(timeline.conversation(place)) for place in evidence.transcripts if place.root
        ),
        "messages, without the bot's answers": len(posts),
        "of them questions": sum(sent.is_question for sent in posts),
        "of them backdated": sum(sent.is_backdated for sent in posts),
        "edits": len(evidence.journal) - len(posts),
        "redactions": sum(event["type"] == "m.room.redaction" for event in evidence.events),
    } | dict(sorted(kills.items()))


def turn_figures(turns: list[Turn]) -> dict[str, int]:
    offline = sum(turn.has_note(OFFLINE) for turn in turns)
    warned = sum(turn.has_note(*WARNINGS) for turn in turns)
    return {
        "prompts": len(turns),
        "of them whole": len(turns) - warned,
        "of them offline": offline,
        "of them with a warning": warned - offline,
        "answers posted": sum(turn.post is not None for turn in turns),
        "of them repeats": len(repeated_answers(turns)),
    }
