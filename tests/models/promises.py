"""What threadmend promises of a conversation. Each function yields the breaches of one promise."""

import json
import re

from provider_rules import CALLS, RESULTS, objections, parts, pictures
from reading import labels_in, text_chars
from scripts import ROOMY
from writers import STORED


def the_api_takes_it(view):
    conversation = view.conversation
    if view.keeps_reasoning and view.format == "ai-sdk":
        conversation = [_without_ids_beside_reasoning(message) for message in conversation]
    yield from objections(view.format, conversation)


def _without_ids_beside_reasoning(message):
    """OpenAI's reasoning needs these ids. A bot that asks for it accepts that they expire."""
    if not any(part.kind == "reasoning" for part in parts([message])):
        return message
    return json.loads(json.dumps(message).replace('"itemId"', '"neededItemId"'))


def the_bots_marks_and_the_providers_ids_are_left_out(view):
    unwanted = ["cache_control", "cacheControl"]
    if not view.keeps_reasoning:
        unwanted += [STORED, "thought-"]
    printed = json.dumps(view.conversation)
    yield from (f"{word!r} is in the conversation" for word in unwanted if word in printed)


def steps_are_only_the_askers(view):
    for steps in view.facts.steps:
        if not steps.are_for(view.asker) and (leaked := steps.labels() & view.labels):
            yield f"{view.asker} sees {sorted(leaked)} of a turn for {steps.asker}"


def withheld_steps_leave_their_tools_name(view):
    if view.script.max_chars != ROOMY:
        return
    for steps in view.facts.steps:
        if steps.has_calls and not steps.are_for(view.asker):
            naming = [part for part in parts(view.conversation) if steps.tool in str(part.fields)]
            if [part.role for part in naming] != ["user"]:
                yield f"{steps.tool} is not named once, on the user's side"


def nothing_deleted_or_from_other_bots_shows(view):
    if shown := view.facts.hidden & view.labels:
        yield f"{sorted(shown)} should be hidden"


def nothing_is_missing_without_a_cut(view):
    if view.script.max_chars != ROOMY:
        return
    allowed = (steps.texts for steps in view.facts.steps if steps.are_for(view.asker))
    if missing := view.facts.posted.union(*allowed) - view.labels:
        yield f"{sorted(missing)} are missing"


def a_summary_is_one_element(view):
    printed = json.dumps(view.conversation)
    summaries = len(view.labels & set(view.facts.summaries))
    if summaries > 1 or printed.count("</summary>") != summaries:
        yield f"{summaries} summaries have {printed.count('</summary>')} ends"


def the_trigger_is_last(view):
    if view.trigger_label and view.trigger_label not in labels_in(view.conversation[-1]):
        yield f"the last message lacks {view.trigger_label}"


def each_result_answers_its_own_call(view):
    found = parts(view.conversation)
    inputs = {part.tool_id: labels_in(part.fields) for part in found if part.kind in CALLS}
    for part in found:
        # A cut may have taken the label out of a call's arguments.
        if part.kind in RESULTS and inputs.get(part.tool_id):
            for result in labels_in(part.fields) & set(view.facts.inputs):
                if view.facts.inputs[result] not in inputs[part.tool_id]:
                    yield f"{result} answers the call with {inputs[part.tool_id]}"


def a_missing_result_is_said_to_be_unknown(view):
    found, answered = parts(view.conversation), set(view.facts.inputs.values())
    calls = (part for part in found if part.kind in CALLS)
    open_ids = {call.tool_id for call in calls if labels_in(call.fields) - answered}
    for part in found:
        is_for_open_call = part.kind in RESULTS and part.tool_id in open_ids
        # On a tight budget, the fixed result may be cut and marked like any other part.
        if is_for_open_call and not re.search(r"not known|\[cut", str(part.fields)):
            yield f"a call that has no result is given {part.fields}"


def it_is_within_the_limits(view):
    if (chars := text_chars(view.conversation)) > view.script.max_chars:
        yield f"{chars} characters"
    if (count := len(pictures(view.conversation))) > view.script.max_images:
        yield f"{count} pictures"


def each_text_keeps_its_phase(view):
    if view.format != "openai-responses":
        return
    for item in view.conversation:
        for label in labels_in(item) & set(view.facts.phases):
            if item.get("phase") != view.facts.phases[label]:
                yield f"{label} has the phase {item.get('phase')}"


def reasoning_comes_back_on_request(view):
    if not view.keeps_reasoning or view.script.max_chars != ROOMY:
        return
    holders = [*view.conversation, *(part.fields for part in parts(view.conversation))]
    for label, committed in thoughts_due(view).items():
        if not any(_holds(holder, committed) for holder in holders):
            yield f"{label} did not come back as committed"


def _holds(holder, reasoning):
    # Chat Completions has one such field a message, so merged neighbours share it.
    if "reasoning_content" in reasoning:
        return reasoning["reasoning_content"] in holder.get("reasoning_content", "")
    return holder == reasoning


def thoughts_due(view):
    """The reasoning that `keepReasoning` must give back. Lone reasoning may be left out."""
    return {
        label: committed
        for steps in view.facts.steps
        if steps.format == view.format and steps.are_for(view.asker)
        for label, committed in steps.thoughts.items()
        if label not in steps.lone_thoughts
    }


PROMISES = [
    the_api_takes_it,
    the_bots_marks_and_the_providers_ids_are_left_out,
    steps_are_only_the_askers,
    withheld_steps_leave_their_tools_name,
    nothing_deleted_or_from_other_bots_shows,
    nothing_is_missing_without_a_cut,
    a_summary_is_one_element,
    the_trigger_is_last,
    each_result_answers_its_own_call,
    a_missing_result_is_said_to_be_unknown,
    it_is_within_the_limits,
    each_text_keeps_its_phase,
    reasoning_comes_back_on_request,
]
