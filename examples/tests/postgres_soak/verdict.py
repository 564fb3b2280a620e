"""What a soak has seen, and which of it is a fault."""

from collections import Counter
from dataclasses import dataclass, field

DATABASE_RESTART = "restart_database"


@dataclass
class Question:
    """The times are those of time.monotonic(). `answers` tells of each if it knew the thread."""

    text: str
    thread: str
    asked_at: float
    answered_at: float | None = None
    answers: list[bool] = field(default_factory=list)


@dataclass
class Disruption:
    name: str
    began_at: float
    ended_at: float

    def overlaps(self, question):
        return question.asked_at <= self.ended_at and self.began_at <= question.answered_at


@dataclass
class Evidence:
    """`acknowledged` names steps and posts, and `stored` counts those names at each daemon."""

    questions: list[Question]
    disruptions: list[Disruption]
    posts: set[str]
    acknowledged: set[str]
    stored: dict[str, Counter]
    logged: list[str]


def faults(evidence):
    for question in evidence.questions:
        if not question.answers:
            yield f"{question.text} was not answered in {question.thread}"
            continue
        during = [each.name for each in evidence.disruptions if each.overlaps(question)]
        # With the database away no daemon can serve, and each replica answers from the event alone.
        if DATABASE_RESTART in during:
            continue
        if len(question.answers) > 1:
            yield f"{question.text} was answered {len(question.answers)} times, during {during}"
        elif not all(question.answers):
            yield f"{question.text} was answered without its thread, during {during}"
    for post in sorted(evidence.posts - evidence.acknowledged):
        yield f"no daemon acknowledged {post}"
    for daemon, stored in evidence.stored.items():
        for name in sorted(evidence.acknowledged):
            if stored[name] != 1:
                yield f"{daemon} has the acknowledged {name!r} {stored[name]} times"
    yield from (line for line in evidence.logged if " panicked at " in line)
