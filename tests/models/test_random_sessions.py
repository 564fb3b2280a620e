"""Whatever happens in a thread, every conversation keeps every promise.

The scripts are the same in each run. For other ones, and more of them:

    SEED=7 SCRIPTS=500 tests/models/check -k random
"""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from libraries import FORMATS
from player import play
from prefixes import first_change, stable_pairs
from promises import PROMISES, thoughts_due
from provider_rules import pictures
from scripts import ROOMY, calm_scripts, eventful_scripts, summarized_scripts

SEED = os.environ.get("SEED", "1")
SCRIPTS = int(os.environ.get("SCRIPTS", "10"))
# Shrinking plays a failing script hundreds of times, so it is done only on request.
PHASES = [Phase.generate, Phase.shrink] if os.environ.get("SHRINK") else [Phase.generate]


def library_objections(view, libraries):
    # OpenAI's types do not know DeepSeek's reasoning.
    if view.keeps_reasoning and view.format == "openai":
        return []
    # The versions of the AI SDK disagree on files in results, and a bot has only one of them.
    other_version = {6: "ai 7:", 7: "ai 6:"}[view.script.ai_sdk_version]
    found = libraries.objections(view.format, view.conversation)
    return [objection for objection in found if not objection.startswith(other_version)]


def broken_promises(played, libraries):
    for number, view in enumerate(played.views):
        where = f"view {number} ({view.format}{', keepReasoning' * view.keeps_reasoning})"
        for promise in PROMISES:
            yield from (f"{where}: {promise.__name__}: {fault}" for fault in promise(view))
        for objection in library_objections(view, libraries):
            yield f"{where}: the_library_takes_it: {objection}"
    for earlier, later in stable_pairs(played.turns):
        if (index := first_change(earlier, later)) is not None:
            where = f"from {earlier.trigger_label} to {later.trigger_label}"
            yield f"{where}: the_prefix_is_stable: message {index} changed"
    if shown := played.on_record & set(played.views[-1].facts.withdrawn):
        yield f"the history or a past turn shows {sorted(shown)}"


def summary_situations(played):
    met, shown = Counter(), set()
    for view in played.views:
        if summaries := view.labels & set(view.facts.summaries):
            shown |= summaries
            met["a summary after a reset"] += bool(view.facts.resets)
    facts = played.views[-1].facts
    for summary in shown & set(facts.withdrawn):
        met[f"withdrawn by {facts.withdrawn[summary]}"] += 1
        met["a chain withdrawn"] += bool(facts.summaries[summary] & set(facts.withdrawn))
    met["a stale summary refused"] += facts.conflicts
    met["a summary on record"] += bool(played.on_record & set(facts.summaries))
    return met


def situations(played):
    """Counts the situations without which a promise would hold only because nothing tried it."""
    met = summary_situations(played)
    for view in played.views:
        with_calls = [steps for steps in view.facts.steps if steps.has_calls]
        others = [steps for steps in with_calls if steps.asker not in (None, view.asker)]
        shown_pictures = len(pictures(view.conversation))
        met["a cut"] += bool(view.begun.get("dropped"))
        met["withheld steps"] += any(not steps.is_shared for steps in others)
        met["shared steps"] += any(steps.is_shared for steps in others)
        met["a deleted trigger"] += any(steps.is_trigger_deleted for steps in with_calls)
        met["too many pictures"] += (
            0 < shown_pictures == view.script.max_images < view.facts.pictures
        )
        if view.keeps_reasoning and view.script.max_chars == ROOMY:
            met["reasoning to give back"] += bool(thoughts_due(view))
    for earlier, _ in stable_pairs(played.turns):
        met["a prefix to repeat"] += len(earlier.conversation) > 1
        met["a prefix to repeat after a cut"] += bool(earlier.begun.get("dropped"))
    return met


@pytest.fixture
def play_all(daemon, slack, libraries, request):
    """Plays and checks scripts, and gives the situations that came up."""

    def play_all(scripts, count=SCRIPTS):
        met = Counter()

        @seed(f"{SEED} {request.node.name}")
        @given(scripts)
        @settings(
            max_examples=count,
            derandomize=True,
            phases=PHASES,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        def check(script):
            played = play(script, daemon, slack)
            broken = list(broken_promises(played, libraries))
            assert not broken, "\n".join(broken[:10])
            met.update(situations(played))

        check()
        print(met)
        return set(+met)

    return play_all


@pytest.mark.parametrize("form", FORMATS)
def test_sessions_with_room_for_everything(play_all, form):
    met = play_all(eventful_scripts(form, budgets=[ROOMY]))
    assert met >= {"withheld steps", "shared steps", "a deleted trigger", "reasoning to give back"}


@pytest.mark.parametrize("form", FORMATS)
def test_sessions_on_a_tight_budget(play_all, form):
    met = play_all(eventful_scripts(form, budgets=[6000, 2500, 1000]))
    assert met >= {"a cut", "withheld steps"}


@pytest.mark.parametrize("form", FORMATS)
def test_long_calm_sessions_keep_each_askers_prefix(play_all, form):
    assert "a prefix to repeat after a cut" in play_all(calm_scripts(form))


@pytest.mark.parametrize("form", FORMATS)
def test_no_summary_outlives_a_message_that_it_covers(play_all, form):
    met = play_all(summarized_scripts(form), count=SCRIPTS // 2)
    assert met >= {"withdrawn by edit", "withdrawn by deletion", "withdrawn by erasure"}
    assert met >= {"a chain withdrawn", "a summary after a reset", "a summary on record"}
