"""What has happened in a played script, by label, and what each turn was given."""

from dataclasses import dataclass, field
from functools import cached_property

import reading
from scripts import Script


@dataclass
class Steps:
    """The steps of one commit. `thoughts` holds each piece of reasoning as it was committed."""

    format: str
    tool: str
    asker: str | None
    is_shared: bool
    is_trigger_deleted: bool = False
    has_calls: bool = False
    texts: set[str] = field(default_factory=set)
    attachments: set[str] = field(default_factory=set)
    thoughts: dict[str, dict] = field(default_factory=dict)
    # Reasoning that no answer follows, because none came or because it was deleted.
    lone_thoughts: set[str] = field(default_factory=set)

    def are_for(self, asker):
        is_allowed = self.is_shared or self.asker in (None, asker)
        return is_allowed and not self.is_trigger_deleted

    def labels(self):
        return self.texts | self.attachments | set(self.thoughts)


@dataclass
class Facts:
    # What people and our bot have posted, as it stands now.
    posted: set[str] = field(default_factory=set)
    # What was deleted, erased or edited away, the summaries of that, and what other bots said.
    hidden: set[str] = field(default_factory=set)
    steps: list[Steps] = field(default_factory=list)
    # From a result to the arguments of its call.
    inputs: dict[str, str] = field(default_factory=dict)
    # From the bot's text to the phase that it was committed with.
    phases: dict[str, str | None] = field(default_factory=dict)
    # From a summary to the messages and earlier summaries that it stands for.
    summaries: dict[str, set[str]] = field(default_factory=dict)
    # From a summary that must no longer show to why: "edit", "deletion" or "erasure".
    withdrawn: dict[str, str] = field(default_factory=dict)
    pictures: int = 0
    # How many edits, deletions, erasures, resets, summaries and late results there were.
    revisions: int = 0
    resets: int = 0
    # How many summaries were refused because a message had changed.
    conflicts: int = 0
    # No fewer than the characters that everything so far takes in a conversation.
    most_chars: float = 0


@dataclass
class View:
    """One result of `turn.begin`, with the facts at that moment."""

    script: Script
    facts: Facts
    format: str
    keeps_reasoning: bool
    asker: str | None
    trigger_label: str | None
    trigger_chars: float
    begun: dict

    @property
    def conversation(self):
        return self.begun["conversation"]

    @cached_property
    def labels(self):
        return reading.labels(self.conversation)
