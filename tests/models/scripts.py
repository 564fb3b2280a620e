"""A script says what happens in one thread. `scripts` draws random ones for Hypothesis.

In each class the default is the plainest choice, and a failing script shrinks towards it.
"""

from dataclasses import dataclass

from hypothesis import strategies as st

from libraries import FORMATS
from slack import INES, KOFI, MEI

# A budget that no script fills, so that nothing may be missing.
ROOMY = 2_000_000
# As an author: someone who never asks. After each erasure it is another person.
GUEST = "the guest"
# As a call's id: the model repeats the last id that it saw, which threadmend may have made up.
LAST_SEEN_ID = "the last id seen"
# Few ids, so that they repeat. Claude refuses the third one's characters, OpenAI the fourth's size.
TOOL_IDS = ["call_0", "call_1", "functions.look:0", "toolu_" + "0" * 60, LAST_SEEN_ID]


@dataclass(frozen=True)
class Result:
    chars: int = 0
    pictures: int = 0
    document_chars: int | None = None
    is_error: bool = False


@dataclass(frozen=True)
class Call:
    id: str = "call_0"
    chars: int = 0
    result: Result | None = None


@dataclass(frozen=True)
class Round:
    """One response of the model with calls. `aside` is the text beside them, if it has any."""

    calls: tuple[Call, ...]
    aside: str | None = None  # "unposted", "posted" or "empty"


@dataclass(frozen=True)
class Habits:
    """What the bot's library leaves in the messages that the bot commits."""

    reasoning: bool = False
    cache_marks: bool = False
    sdk_fields: bool = False
    storage_ids: bool = False


@dataclass(frozen=True)
class Reply:
    """One commit. `late_result` answers the newest call that an earlier commit left open."""

    format: str
    habits: Habits
    late_result: Result | None = None
    rounds: tuple[Round, ...] = ()
    post_phases: tuple[str | None, ...] = ()
    ends_in_thought: bool = False
    share: bool = False


@dataclass(frozen=True)
class Say:
    author: str = INES
    chars: int = 0
    file: str | None = None  # "picture", "torn picture" or "text"
    seconds_later: int = 1


@dataclass(frozen=True)
class Summarize:
    """What the bot does after a commit. A small `max_chars` makes a chain of summaries."""

    max_chars: int = 100_000
    chars: int = 0
    is_late: bool = False


@dataclass(frozen=True)
class Ask:
    """A turn. It has no asker without a `trigger`, and is not committed without a `reply`.

    With `other_format`, the bot first looks at the conversation in that format and with reasoning.
    """

    trigger: Say | None
    reply: Reply | None
    other_format: str | None = None
    summarize: Summarize | None = None


@dataclass(frozen=True)
class OtherBotSays:
    pass


@dataclass(frozen=True)
class Edit:
    messages_back: int


@dataclass(frozen=True)
class Delete:
    messages_back: int


@dataclass(frozen=True)
class EraseGuest:
    pass


@dataclass(frozen=True)
class Reset:
    pass


@dataclass(frozen=True)
class Script:
    format: str
    max_chars: int
    max_images: int
    ai_sdk_version: int
    events: tuple[Say | Ask | OtherBotSays | Edit | Delete | EraseGuest | Reset, ...]


def weighted(*choices):
    """Draws from one of (weight, strategy). Hypothesis's `one_of` weighs all alike."""
    strategies = [strategy for weight, strategy in choices for _ in range(weight)]
    return st.integers(0, len(strategies) - 1).flatmap(strategies.__getitem__)


def tuples(elements, least, most):
    return st.lists(elements, min_size=least, max_size=most).map(tuple)


rarely = st.sampled_from([False, False, False, True])
any_sizes = st.sampled_from([0, 0, 0, 0, 40, 40, 40, 300, 300, 900, 900, 7000])


def says(sizes):
    return st.builds(
        Say,
        author=st.sampled_from([INES, INES, INES, KOFI, KOFI, MEI]),
        chars=sizes,
        file=st.sampled_from([*[None] * 9, "picture", "picture", "torn picture", "text"]),
        seconds_later=st.sampled_from([1, 200, 4000]),
    )


def results(sizes):
    return st.builds(
        Result,
        chars=sizes,
        pictures=st.sampled_from([0, 0, 0, 1, 3]),
        document_chars=weighted((4, st.none()), (1, sizes)),
        is_error=rarely,
    )


def replies(form, sizes, late_results):
    """The bot commits in `form`, which it reads, more often than in the others."""
    some_results = weighted((1, st.none()), (3, results(sizes)))
    calls = st.builds(Call, st.sampled_from(TOOL_IDS), sizes, some_results)
    asides = st.sampled_from([None, "unposted", "posted", "empty"])
    phases = [(None,), ("final_answer",), ("commentary", "final_answer"), ("commentary", None), ()]
    return st.builds(
        Reply,
        format=st.sampled_from([form] * 4 + FORMATS),
        habits=st.builds(Habits, st.booleans(), st.booleans(), st.booleans(), st.booleans()),
        late_result=late_results,
        rounds=tuples(st.builds(Round, tuples(calls, 1, 2), asides), 0, 2),
        post_phases=st.sampled_from(phases),
        ends_in_thought=rarely,
        share=rarely,
    )


def eventful_scripts(form, budgets):
    """Scripts in which anything may happen."""
    late_results = weighted((2, st.none()), (1, results(any_sizes)))
    asks = st.builds(
        Ask,
        trigger=weighted((9, says(any_sizes)), (1, st.none())),
        reply=weighted((1, st.none()), (9, replies(form, any_sizes, late_results))),
        other_format=st.sampled_from(FORMATS),
    )
    events = weighted(
        (3, says(any_sizes)),
        (1, st.builds(OtherBotSays)),
        (1, st.builds(Edit, st.integers(0, 8))),
        (2, st.builds(Delete, st.integers(0, 8))),
        (10, asks),
    )
    return _scripts(form, budgets, [1, 0, 4, 20], events, 8)


def calm_scripts(form):
    """Long scripts with no edit, deletion or late result, in which only a cut changes a prefix."""
    sizes = st.sampled_from([0, 300, 900])
    asks = st.builds(Ask, says(sizes), replies(form, sizes, late_results=st.none()))
    events = weighted((2, says(sizes)), (1, st.builds(OtherBotSays)), (10, asks))
    return _scripts(form, [16_000, 12_000], [0, 20], events, 22)


def summarized_scripts(form):
    """Scripts on a tight budget, whose bot sums up what is cut.

    Each has every kind of change to an old message, in any order, with turns in between.
    """
    sizes = st.sampled_from([900, 300])
    plans = st.builds(
        Summarize, st.sampled_from([1500, 100_000]), st.sampled_from([0, 0, 3000]), rarely
    )
    asks = st.builds(Ask, says(sizes), replies(form, sizes, st.none()), summarize=plans)
    guests = st.builds(Say, st.just(GUEST), sizes)
    talk = st.tuples(weighted((2, says(sizes)), (1, guests)), asks, asks)
    # Counted back past the start, which wraps around: -1 is the root.
    among_the_oldest = st.sampled_from([-2, -3, -4, -5, -1])
    kinds = [st.builds(Edit, among_the_oldest), st.builds(Delete, among_the_oldest)]
    changes = st.tuples(*kinds, st.just(EraseGuest()), st.just(Reset())).flatmap(st.permutations)

    @st.composite
    def scripts(draw):
        events = [draw(guests), draw(guests), *draw(talk)]
        for change in draw(changes):
            events += [*draw(talk), change]
        max_chars, version = draw(st.sampled_from([2000, 4000])), draw(st.sampled_from([7, 6]))
        return Script(form, max_chars, 4, version, (*events, *draw(talk)))

    return scripts()


def _scripts(form, max_chars, max_images, events, length):
    # Hypothesis favours short lists. So the length is drawn first, and can still shrink to 1.
    lengths = st.sampled_from([1, length // 2, *range(length, length + 6)])
    return st.builds(
        Script,
        format=st.just(form),
        max_chars=st.sampled_from(max_chars),
        max_images=st.sampled_from(max_images),
        ai_sdk_version=st.sampled_from([7, 6]),
        events=lengths.flatmap(lambda least: tuples(events, least, least + 4)),
    )
