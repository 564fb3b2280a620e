"""Finds the pairs of turns in which the later one must repeat the earlier, for the prompt cache.

A result does not say whether it made a new cut. So a cut is allowed wherever the conversation
could have outgrown its budget, by a generous estimate, and a quarter of the budget is free.
"""

from reading import text_chars

# An allowance for what a message or a tool call takes besides its text.
MESSAGE_CHARS = 40


def stable_pairs(turns):
    """Yields (earlier, later): two turns of one asker with no reason for a change between them."""
    last_turns, undisturbed = {}, {}
    for turn in turns:
        if _may_cut(last_turns.get(turn.asker), turn):
            undisturbed.clear()
        earlier = undisturbed.get(turn.asker)
        if turn.asker and earlier and not _may_change(earlier, turn):
            yield earlier, turn
        last_turns[turn.asker] = undisturbed[turn.asker] = turn


def first_change(earlier, later):
    """The index of the first message that `later` does not repeat. The last one need not be."""
    for index, message in enumerate(earlier.conversation[:-1]):
        # Unlike ==, a comparison of the printed forms also sees the order of the keys.
        if repr(later.conversation[index : index + 1]) != repr([message]):
            return index
    return None


def _may_cut(earlier, later):
    chars = later.facts.most_chars
    if earlier and not _may_bring_back(earlier, later):
        given = text_chars(earlier.conversation) + MESSAGE_CHARS * len(earlier.conversation)
        chars = min(chars, given + later.facts.most_chars - earlier.facts.most_chars)
    budget = later.script.max_chars
    has_freed_a_quarter = text_chars(later.conversation[:-1]) <= budget * 3 / 4
    return chars > budget and has_freed_a_quarter


def _may_change(earlier, later):
    has_new_pictures = later.facts.pictures != earlier.facts.pictures
    picture_may_leave = has_new_pictures and 0 < later.script.max_images < later.facts.pictures
    return picture_may_leave or _may_bring_back(earlier, later)


def _may_bring_back(earlier, later):
    """After a revision or a large trigger, `earlier` says little about the size of `later`."""
    was_revised = later.facts.revisions != earlier.facts.revisions
    return was_revised or earlier.trigger_chars > earlier.script.max_chars / 4
