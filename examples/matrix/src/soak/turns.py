"""Checks what the model was given, and which questions the bot answered."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from stage.model import Exchange
from stage.prompt import Line

from .compare import Finding, Shown, View, compare, describe, order
from .crashes import Outage
from .timeline import Message, Timeline

DELETED = "[deleted]"
# How the notes begin that tell the model of something that it lacks.
OFFLINE = "The rest of this conversation could not be loaded"
WARNINGS = (OFFLINE, "[Reading the thread", "[Some messages")
# The last line of a prompt that does not end with the asker's own words.
REMINDER = re.compile(r'\[Now answer .*: their message that begins "(.*)", and any')


@dataclass(frozen=True)
class Turn:
    exchange: Exchange
    # The newest message that it answers, or the one that it is told to. None if that was deleted
    # before the daemon read it.
    question: Message | None
    # None if the bot was killed before it posted.
    post: Message | None

    @property
    def has_deletions(self) -> bool:
        return any(line.text == DELETED for line in self.exchange.lines)

    def has_note(self, *beginnings: str) -> bool:
        notes = [line.text for line in self.exchange.lines if line.kind == "note"]
        return any(note.startswith(beginnings) for note in notes)


def read_turns(exchanges: list[Exchange], timeline: Timeline) -> list[Turn]:
    turns = []
    for exchange in exchanges:
        if exchange.answer:
            question = timeline.by_text.get(asked_in(exchange.lines))
            turns.append(Turn(exchange, question, timeline.by_text.get(exchange.answer)))
    return turns


def asked_in(lines: list[Line]) -> str:
    last = [line for line in lines if line.kind in ("user", "note")][-1]
    reminder = REMINDER.match(last.text)
    return reminder[1] if reminder else last.text


def check_prompt(turn: Turn, timeline: Timeline) -> Iterator[Finding]:
    said = [line for line in turn.exchange.lines if line.kind in ("user", "assistant")]
    for line in said:
        if line.text != DELETED and line.text not in timeline.by_text:
            yield Finding("foreign", f"nobody posted {line.text!r}")
    shown = [shown_by(line, timeline) for line in said if line.text in timeline.by_text]
    people = [each.message for each in shown if not each.message.is_ours]
    yield from order(people)

    # A turn also answers what its asker wrote after the question.
    askers = {message.sender for message in people if message.sent.is_question}
    if turn.question and turn.question.sender not in askers and not turn.has_deletions:
        yield Finding("out of order", f"{describe(turn.question)} is last, and by no asker")
    located = turn.question or turn.post
    if located is None:
        return
    if turn.post and turn.post.sent.place != located.sent.place:
        yield Finding("foreign", f"{describe(turn.post)} is not where its question is")
    view = View(
        located.sent.place,
        shown,
        # Without its question, all that is known is that the turn began after what it shows.
        since=max((message.position for message in people), default=0),
        until=turn.post.position if turn.post else timeline.end,
        at=turn.exchange.at,
        is_whole=not turn.has_note(*WARNINGS),
    )
    yield from compare(view, timeline)
    yield from deletions(view, sum(line.text == DELETED for line in said), timeline)


def shown_by(line: Line, timeline: Timeline) -> Shown:
    return Shown(timeline.by_text[line.text], line.kind, line.text, line.author_id)


def deletions(view: View, placeholders: int, timeline: Timeline) -> Iterator[Finding]:
    """A prompt does not say which message a placeholder stands for, so they are counted."""
    posted = [each for each in timeline.conversation(view.place) if each.position <= view.until]
    redacted = sum(message.text_at(view.until) is None for message in posted)
    if placeholders > redacted:
        yield Finding("false deletion", f"{placeholders} are shown deleted, and {redacted} are")


def check_answer_order(turn: Turn, turns: list[Turn], timeline: Timeline) -> Iterator[Finding]:
    """A prompt moves an answer up to its question, but never above it, unless that is its last."""
    question_for = {each.post.id: each.question for each in turns if each.post}
    awaited: dict[str, Message] = {}
    for line in turn.exchange.lines:
        message = timeline.by_text.get(line.text)
        if message is None or message is turn.question:
            continue
        if answer := awaited.get(message.id):
            yield Finding("out of order", f"{describe(answer)} stands before its question")
        if question := question_for.get(message.id):
            awaited[question.id] = message


def repeated_answers(turns: list[Turn]) -> list[tuple[Turn, Turn]]:
    by_question = defaultdict(list)
    for turn in turns:
        if turn.question and turn.post:
            by_question[turn.question.id].append(turn)
    return [pair for answers in by_question.values() for pair in pairwise(answers)]


def check_repeats(turns: list[Turn], outages: list[Outage]) -> Iterator[Finding]:
    """A question may be answered again only if a crash kept the first answer from the daemon."""
    for first, second in repeated_answers(turns):
        start, end = first.exchange.at, second.exchange.at
        has_crashed = any(outage.overlaps(start, end) for outage in outages)
        if not (has_crashed or first.has_note(OFFLINE) or second.has_note(OFFLINE)):
            yield Finding("answered twice", f"{first.exchange.answer} {second.exchange.answer}")


def check_questions(
    turns: list[Turn], timeline: Timeline, before: int, passed_over: set[str]
) -> Iterator[Finding]:
    """Each question was answered, or shown in a later turn that was, before that position."""
    heard = {
        timeline.by_text[line.text].id
        for turn in turns
        if turn.post and turn.post.position < before
        for line in turn.exchange.lines
        if line.text in timeline.by_text
    }
    for message in timeline.by_id.values():
        # The bot does not catch up on a question that says it is years old.
        is_due = message.sent.is_question and not message.sent.is_backdated
        stands = message.position < before and message.text_at(timeline.end) is not None
        if is_due and stands and message.id not in heard | passed_over:
            yield Finding("unanswered", describe(message))
