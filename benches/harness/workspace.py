"""The fake Slack's contents. Messages are encoded once and kept in order, so a page is a slice."""

import itertools
import time
import uuid

from harness.prose import Prose

BOT_USER, BOT_ID = "U0BENCHBOT", "B0BENCHBOT"
PEOPLE = {f"U0BENCH0{n}": name for n, name in enumerate(["Ada", "Bo", "Cy", "Dee", "Eli"])}
CHANNEL = "C0BENCH00"
BOT_TEXT = "Done."


class Thread:
    def __init__(self, channel: str, root: str, root_fields: str) -> None:
        self.channel, self.root, self._root_fields = channel, root, root_fields
        self.name = f"slack:{channel}:{root}"
        self.reply_ids: list[str] = []
        self.replies: list[bytes] = []

    def __len__(self) -> int:
        return 1 + len(self.replies)

    @property
    def newest(self) -> str:
        return self.reply_ids[-1] if self.reply_ids else self.root

    def append(self, ts: str, fields: str) -> None:
        self.replies.append(f'{{{fields},"thread_ts":"{self.root}"}}'.encode())
        self.reply_ids.append(ts)

    def encoded_root(self) -> bytes:
        tally = ""
        if self.replies:
            tally = (
                f',"thread_ts":"{self.root}","reply_count":{len(self.replies)},'
                f'"latest_reply":"{self.reply_ids[-1]}"'
            )
        return f"{{{self._root_fields}{tally}}}".encode()


class PlainChannel:
    """A channel in which nobody starts a thread."""

    def __init__(self, channel: str) -> None:
        self.name = f"slack:{channel}"
        self.ids: list[str] = []
        self.messages: list[bytes] = []

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def newest(self) -> str:
        return self.ids[-1]

    def append(self, ts: str, fields: str) -> None:
        self.messages.append(f"{{{fields}}}".encode())
        self.ids.append(ts)


Conversation = Thread | PlainChannel


class Workspace:
    """Channels of threads, and plain ones. Every `ts` has one width, so they sort as text."""

    # Recent by default, because the daemon does not follow old threads.
    def __init__(self, seconds_ago: int = 86_400) -> None:
        self.roots: dict[str, list[str]] = {CHANNEL: []}
        self.threads: dict[str, Thread] = {}
        self.plain_channels: dict[str, PlainChannel] = {}
        self._prose = Prose(words=100_000)
        self._authors = itertools.cycle(PEOPLE)
        self.go_to(seconds_ago)

    def go_to(self, seconds_ago: int) -> None:
        """Dates the next messages from then on."""
        self._clock = itertools.count(round((time.time() - seconds_ago) * 1_000_000), 20_000)

    def add_thread(self, messages: int, channel: str = CHANNEL, text: str = "") -> Thread:
        thread = Thread(channel, *self._message(text))
        self.roots.setdefault(channel, []).append(thread.root)
        self.threads[thread.root] = thread
        for _ in range(messages - 1):
            self.reply(thread)
        return thread

    def add_plain_channel(self, messages: int, letter: str = "C") -> PlainChannel:
        """With the letter D it is a DM."""
        channel_id = f"{letter}0PLAIN{len(self.plain_channels):02}"
        channel = self.plain_channels[channel_id] = PlainChannel(channel_id)
        for _ in range(messages):
            self.reply(channel)
        return channel

    def reply(self, conversation: Conversation, text: str = "") -> str:
        """A person's message, by default of seeded words."""
        ts, fields = self._message(text)
        conversation.append(ts, fields)
        return ts

    def bot_reply(self, conversation: Conversation) -> str:
        ts = self._next_ts()
        fields = f'"type":"message","ts":"{ts}","user":"{BOT_USER}","bot_id":"{BOT_ID}"'
        conversation.append(ts, f'{fields},"text":"{BOT_TEXT}"')
        return ts

    def _next_ts(self) -> str:
        seconds, micros = divmod(next(self._clock), 1_000_000)
        return f"{seconds}.{micros:06}"

    def _message(self, text: str = "") -> tuple[str, str]:
        """As Slack's own client posts it, with the text repeated in a `rich_text` block."""
        ts, text = self._next_ts(), text or self._prose.passage(5, 45)
        section = f'{{"type":"rich_text_section","elements":[{{"type":"text","text":"{text}"}}]}}'
        return ts, (
            f'"type":"message","ts":"{ts}","user":"{next(self._authors)}","team":"T0BENCH",'
            f'"client_msg_id":"{uuid.UUID(int=int(ts.replace(".", "")))}","text":"{text}",'
            f'"blocks":[{{"type":"rich_text","block_id":"b1","elements":[{section}]}}]'
        )
