"""Compares one view of a conversation, a prompt or a transcript, with the timeline."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from stage.user import Place

from .timeline import Message, Timeline

# An ordinary read promises the edits and deletions of this many messages.
FRESH_MESSAGES = 50


@dataclass(frozen=True)
class Finding:
    kind: str
    detail: str


# Not a fault: unless an event names it, an older message's change waits for a full read.
LATE_CHANGE = "late change"


@dataclass(frozen=True)
class Shown:
    message: Message
    role: str
    # None if it is shown as deleted.
    text: str | None
    author_id: str | None = None


@dataclass(frozen=True)
class View:
    place: Place
    shown: list[Shown]
    # It was read after the first of these positions in the timeline, and before the second.
    since: int
    until: int
    # The time by which it was read.
    at: float = inf
    # Whether it claims to have every message, and the changes of all of them.
    is_whole: bool = True
    is_full_read: bool = False


def compare(view: View, timeline: Timeline) -> Iterator[Finding]:
    conversation = timeline.conversation(view.place)
    yield from membership(view, conversation)
    yield from authorship(view)
    yield from texts(view, conversation, timeline)


def membership(view: View, conversation: list[Message]) -> Iterator[Finding]:
    counts = Counter(shown.message.id for shown in view.shown)
    for message in conversation:
        count = counts.pop(message.id, 0)
        # One that was redacted may never have been fetched.
        is_due = message.position <= view.since and message.text_at(view.until) is not None
        if count == 0 and is_due and view.is_whole:
            yield Finding("missed", describe(message))
        elif count > 1:
            yield Finding("doubled", describe(message))
    for message_id in counts:
        yield Finding("foreign", f"{message_id} is no part of this conversation")


def authorship(view: View) -> Iterator[Finding]:
    for shown in view.shown:
        message = shown.message
        if message.is_ours and shown.role != "assistant":
            yield Finding("echoed", describe(message))
        elif not message.is_ours and (shown.role, shown.author_id) != ("user", message.sender):
            yield Finding("wrong author", describe(message))


def texts(view: View, conversation: list[Message], timeline: Timeline) -> Iterator[Finding]:
    fresh = {message.id for message in newest_listed(view, conversation)}
    for shown in view.shown:
        message = shown.message
        if shown.text in message.texts_between(view.since, view.until):
            continue
        detail = f"{describe(message)} reads {shown.text!r}, not {message.text_at(view.since)!r}"
        if shown.text is None:
            yield Finding("false deletion", detail)
        elif shown.text not in message.texts_between(0, view.until):
            yield Finding("wrong text", detail)
        elif view.is_full_read or (view.is_whole and message.id in fresh):
            yield Finding("stale", detail)
        elif view.is_whole and ignores_an_event(shown, view, timeline):
            yield Finding("event ignored", detail)
        else:
            yield Finding(LATE_CHANGE, detail)


def newest_listed(view: View, conversation: list[Message]) -> list[Message]:
    posted = [message for message in conversation if message.position <= view.until]
    if view.place.root:
        return posted[-FRESH_MESSAGES:]
    # A room's listing also has its threads' replies and its edits.
    return [message for message in posted if message.position > view.until - FRESH_MESSAGES]


def ignores_an_event(shown: Shown, view: View, timeline: Timeline) -> bool:
    # The redaction of an edit does not say which message it changes.
    untraceable = [edit.redacted_at for edit in shown.message.versions[1:]]
    return any(
        shown.text not in shown.message.texts_between(change, view.until)
        for change in shown.message.changes()
        if change not in untraceable
        and change <= view.since
        and timeline.was_pushed(change, by=view.at)
    )


def order(messages: list[Message]) -> Iterator[Finding]:
    for earlier, later in pairwise(messages):
        if earlier.position > later.position:
            yield Finding("out of order", f"{describe(earlier)} stands before {describe(later)}")


def describe(message: Message) -> str:
    return f"{message.sent.text!r} ({message.id})"
