"""Turns a script's reply into the turns of a commit."""

import base64

from reading import labels_in
from scripts import LAST_SEEN_ID
from slack import BOT
from writers import Response, ToolCall, ToolResult, writer_for


class Composer:
    """Makes the turns of one commit, posts what the bot posts, and notes the facts."""

    def __init__(self, player, reply, steps, last_seen_id):
        self.player, self.facts = player, player.facts
        self.reply, self.steps, self.last_seen_id = reply, steps, last_seen_id
        self.writer = writer_for(reply, player.script.ai_sdk_version)

    def turns(self):
        reply, turns = self.reply, []
        if reply.late_result and self.player.open_calls:
            call, steps_of_call = self.player.open_calls.pop()
            turns += self.writer.results([self.result(call, reply.late_result, steps_of_call)])
            self.facts.revisions += 1
        for each in reply.rounds:
            turns += self.round(each)
        # With neither a trigger nor a post, a commit would have no place in the thread.
        for phase in reply.post_phases or (() if self.steps.asker else (None,)):
            turns += self.response(self.player.text("post"), phase, is_posted=True)
        if reply.ends_in_thought and reply.habits.reasoning:
            # The model ran out of tokens while it was thinking.
            turns += self.response(None)
        return turns

    def round(self, round):
        # One response never uses an id twice.
        by_id = {self.last_seen_id if c.id == LAST_SEEN_ID else c.id: c for c in round.calls}
        calls, results = [], []
        for call_id, planned in by_id.items():
            call = ToolCall(
                call_id, self.steps.tool, {"query": self.player.text("input", planned.chars)}
            )
            calls.append(call)
            self.steps.texts |= labels_in(call.input)
            if planned.result:
                results.append(self.result(call, planned.result, self.steps))
            else:
                self.player.open_calls.append((call, self.steps))
        self.steps.has_calls = True
        text = {None: None, "empty": ""}.get(round.aside, self.player.text("aside"))
        if round.aside == "unposted":
            self.steps.texts |= labels_in(text)
        turns = self.response(text, "commentary", round.aside == "posted", calls)
        return turns + (self.writer.results(results) if results else [])

    def response(self, text, phase=None, is_posted=False, calls=()):
        thought = self.player.text("thought") if self.reply.habits.reasoning else None
        post = self.player.post(BOT, text) if is_posted else None
        if post:
            post.steps, post.thought = self.steps, thought
        number = next(self.player.numbers)
        response = Response(number, thought, text, phase, post and post.ts, tuple(calls))
        if thought:
            self.steps.thoughts[thought] = self.writer.reasoning(response)
        if text is None and not calls:
            self.steps.lone_thoughts.add(thought)
        if text:
            self.facts.phases[text] = phase if self.reply.format == "openai-responses" else None
        return self.writer.response(response)

    def result(self, call, planned, steps):
        text = self.player.text("result", planned.chars)
        pictures = dict(self.player.picture() for _ in range(planned.pictures))
        document = None
        if planned.document_chars is not None:
            document = self.player.text("document", planned.document_chars)
        steps.texts |= labels_in(text)
        steps.attachments |= set(pictures) | labels_in(document)
        self.facts.inputs[text.split()[0]] = call.input["query"].split()[0]
        encoded = tuple(base64.b64encode(content).decode() for content in pictures.values())
        return ToolResult(call, text, encoded, document, planned.is_error)
