"""Plays a script against the daemon, as the people in a Slack thread and as their bot."""

import copy
import itertools
from dataclasses import dataclass, field

from composer import Composer
from facts import Facts, Steps, View
from provider_rules import CALLS, parts
from reading import labelled_picture, labels_in
from scripts import GUEST, Ask, Delete, Edit, EraseGuest, OtherBotSays, Reset, Say
from slack import BOT, CHANNEL, INES, KOFI, OTHER_BOT
from summarizer import Summarizer

# Not only ASCII, and not free of markup: a limit in bytes or before escaping would miscount it.
FILLER = 'the "süß" disk <b> is 97% full & 🔥 grows\n'
# More than the element around a message takes, or any fixed line.
FRAME_CHARS = 200
# More than the factor by which the filler grows as markup, as JSON or as base64.
ESCAPING = 1.6
# An erasure outlasts its script, so no two scripts share a guest.
GUESTS = (f"U0GUEST{number}" for number in itertools.count())


@dataclass
class Post:
    """A message in the thread. `steps` are those of the turn that it woke, or that posted it."""

    ts: str
    author: str
    text: str
    files: set[str]
    steps: Steps | None = None
    thought: str | None = None


@dataclass
class Played:
    """`turns` are the views that the bot committed, and `views` are all of them.

    `on_record` are the labels that the history and the past turns show at the end.
    """

    turns: list[View]
    views: list[View]
    on_record: set[str] = field(default_factory=set)


def play(script, daemon, slack):
    player = Player(script, daemon, slack)
    for event in script.events:
        player.act(event)
    # A last look by two people shows what the last events did.
    player.act(Ask(Say(INES), None, other_format=script.format))
    player.act(Ask(Say(KOFI), None))
    if player.facts.summaries:
        player.played.on_record = player.labels_on_record()
    return player.played


class Player:
    def __init__(self, script, daemon, slack):
        self.script, self.daemon, self.slack = script, daemon, slack
        self.played = Played([], [])
        self.facts = Facts(most_chars=FRAME_CHARS)
        self.numbers = itertools.count(1)
        self.posts = []
        # The posts that a read has met. Only for those does a later read prove a deletion.
        self.read_posts = []
        self.open_calls = []
        self.guest = next(GUESTS)
        self.summarizer = Summarizer(self)
        slack.start_another_thread()
        self.thread = f"slack:{CHANNEL}:{self.say(Say()).ts}"

    def act(self, event):
        match event:
            case Say():
                self.say(event)
            case Ask():
                self.ask(event)
            case OtherBotSays():
                text = self.text("bot")
                self.slack.post(OTHER_BOT, text)
                self.facts.hidden |= labels_in(text)
            case Edit(back):
                if post := _back(back, [post for post in self.posts if post.author != BOT]):
                    self.edit(post)
            case Delete(back):
                if post := _back(back, self.read_posts):
                    self.delete(post)
            case EraseGuest():
                self.erase_guest()
            case Reset():
                self.reset()

    def text(self, kind, chars=0):
        self.facts.most_chars += FRAME_CHARS + ESCAPING * chars
        filler = "".join(itertools.islice(itertools.cycle(FILLER), chars))
        return f"{kind}-{next(self.numbers)}: {filler}".strip()

    def picture(self):
        """Gives its label and its bytes."""
        number = next(self.numbers)
        self.facts.pictures += 1
        self.facts.most_chars += FRAME_CHARS
        return f"picture-{number}:", labelled_picture(number)

    # What people do

    def say(self, say):
        text, files, file_labels = self.text("said", say.chars), [], set()
        name = f"file{len(self.posts)}"
        if say.file == "text":
            content = self.text("document", 1500)
            files, file_labels = [(name, "text/plain", content.encode())], labels_in(content)
        elif say.file:
            label, content = self.picture()
            content = content[:45] if say.file == "torn picture" else content
            files, file_labels = [(name, "image/png", content)], {label}
        author = self.guest if say.author == GUEST else say.author
        return self.post(author, text, files, file_labels, say.seconds_later)

    def post(self, author, text, files=(), file_labels=(), seconds_later=1):
        escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        ts = self.slack.post(author, escaped, files, seconds_later)["ts"]
        self.facts.posted |= labels_in(text)
        self.posts.append(Post(ts, author, text, set(file_labels)))
        return self.posts[-1]

    def edit(self, post):
        self.hide(labels_in(post.text), "edit")
        post.text = self.text("said")
        self.slack.edit(post.ts, post.text)
        self.facts.posted |= labels_in(post.text)

    def delete(self, post):
        self.slack.delete(post.ts)
        self.posts.remove(post)
        self.read_posts.remove(post)
        self.hide(labels_in(post.text) | post.files, "deletion")
        if post.author == BOT:
            post.steps.lone_thoughts |= labels_in(post.thought)
        elif post.steps:
            post.steps.is_trigger_deleted = True

    def hide(self, labels, cause):
        for summary, covered in self.facts.summaries.items():
            if covered & labels:
                self.facts.withdrawn.setdefault(summary, cause)
        self.facts.posted -= labels
        self.facts.hidden |= labels | set(self.facts.withdrawn)
        self.facts.revisions += 1

    # What the operator does

    def erase_guest(self):
        self.daemon.call("users.erase", platform="slack", userId=self.guest)
        self.hide(
            labels_in([post.text for post in self.posts if post.author == self.guest]), "erasure"
        )
        self.posts = [post for post in self.posts if post.author != self.guest]
        self.read_posts = [post for post in self.read_posts if post.author != self.guest]
        self.guest = next(GUESTS)

    def reset(self):
        self.daemon.call("sessions.reset", sessionKey=self.thread, thread=self.thread)
        self.open_calls.clear()
        self.facts.resets += 1
        self.facts.revisions += 1

    def labels_on_record(self):
        key = {"sessionKey": self.thread}
        turns = self.daemon.call("turns.list", **key)["turns"]
        shown = [self.daemon.call("turns.show", **key, turnId=turn["turnId"]) for turn in turns]
        return labels_in([shown, self.daemon.call("chat.history", **key, includeFamily=True)])

    # What the bot does

    def ask(self, ask):
        chars_before = self.facts.most_chars
        trigger = ask.trigger and self.say(ask.trigger)
        trigger_chars = self.facts.most_chars - chars_before
        if ask.other_format:
            self.begin(trigger, trigger_chars, ask.other_format, keeps_reasoning=False)
            self.begin(trigger, trigger_chars, self.script.format, keeps_reasoning=True)
        view = self.begin(trigger, trigger_chars, self.script.format, keeps_reasoning=False)
        self.read_posts = list(self.posts)
        self.summarizer.commit_late()
        if ask.reply:
            self.played.turns.append(view)
            self.commit(ask.reply, view, trigger)
        if ask.summarize:
            self.summarizer.write_all(ask.summarize)

    def begin(self, trigger, trigger_chars, form, keeps_reasoning):
        params = {"maxChars": self.script.max_chars, "maxImages": self.script.max_images}
        params |= {"trigger": trigger.ts} if trigger else {}
        params |= {"keepReasoning": True} if keeps_reasoning else {}
        params |= {"includeFamily": True} if self.facts.resets else {}
        begun = self.daemon.call(
            "turn.begin", thread=self.thread, format=form, deadlineMs=60_000, **params
        )
        assert begun["status"] == "complete", begun["reason"]
        view = View(
            self.script,
            copy.deepcopy(self.facts),
            form,
            keeps_reasoning,
            asker=trigger and trigger.author,
            trigger_label=trigger and trigger.text.split()[0],
            trigger_chars=trigger_chars,
            begun=begun,
        )
        self.played.views.append(view)
        return view

    def commit(self, reply, view, trigger):
        steps = Steps(reply.format, f"tool_{next(self.numbers)}_x", view.asker, reply.share)
        self.facts.steps.append(steps)
        if trigger:
            trigger.steps = steps
        seen_ids = [part.tool_id for part in parts(view.conversation) if part.kind in CALLS]
        turns = Composer(self, reply, steps, ["call_0", *seen_ids][-1]).turns()
        params = {"batchId": view.begun["batchId"]} | ({"share": True} if reply.share else {})
        self.daemon.call(
            "turn.commit", thread=self.thread, format=reply.format, turns=turns, **params
        )


def _back(count, posts):
    return posts[-1 - count % len(posts)] if posts else None
