"""The fake Slack's contents. Messages are encoded once and kept in order, so a page is a slice."""

import itertools
import time
import uuid

from harness.prose import Prose

BOT_USER, BOT_ID = "U0BENCHBOT", "B0BENCHBOT"
PEOPLE = {f"U0BENCH0{n}": name for n, name in enumerate(["Ada", "Bo", "Cy", "Dee", "Eli"])}
CHANNEL = "C0BENCH00"


class Thread:
    def __init__(self, root: str, root_fields: str) -> None:
        self.channel, self.root, self._root_fields = CHANNEL, root, root_fields
        self.name = f"slack:{CHANNEL}:{root}"
        self.reply_ids: list[str] = []
        self.replies: list[bytes] = []

    def __len__(self) -> int:
        return 1 + len(self.replies)

    def encoded_root(self) -> bytes:
        tally = ""
        if self.replies:
            tally = (
                f',"thread_ts":"{self.root}","reply_count":{len(self.replies)},'
                f'"latest_reply":"{self.reply_ids[-1]}"'
            )
        return f"{{{self._root_fields}{tally}}}".encode()


class Workspace:
    """One channel. Every `ts` has the same width, so they sort as text."""

    def __init__(self) -> None:
        self.roots: list[str] = []
        self.threads: dict[str, Thread] = {}
        self._prose = Prose(words=100_000)
        self._authors = itertools.cycle(PEOPLE)
        # Recent, because the daemon does not follow old threads.
        self._clock = itertools.count((int(time.time()) - 86_400) * 1_000_000, 20_000)

    def add_thread(self, messages: int) -> Thread:
        thread = Thread(*self._message())
        self.roots.append(thread.root)
        self.threads[thread.root] = thread
        for _ in range(messages - 1):
            self.reply(thread)
        return thread

    def reply(self, thread: Thread) -> str:
        return self._append(thread, *self._message())

    def bot_reply(self, thread: Thread) -> str:
        ts = self._next_ts()
        fields = f'"type":"message","ts":"{ts}","user":"{BOT_USER}","bot_id":"{BOT_ID}"'
        return self._append(thread, ts, f'{fields},"text":"Done."')

    def _append(self, thread: Thread, ts: str, fields: str) -> str:
        thread.replies.append(f'{{{fields},"thread_ts":"{thread.root}"}}'.encode())
        thread.reply_ids.append(ts)
        return ts

    def _next_ts(self) -> str:
        seconds, micros = divmod(next(self._clock), 1_000_000)
        return f"{seconds}.{micros:06}"

    def _message(self) -> tuple[str, str]:
        """As Slack's own client posts it, with the text repeated in a `rich_text` block."""
        ts, text = self._next_ts(), self._prose.passage(5, 45)
        section = f'{{"type":"rich_text_section","elements":[{{"type":"text","text":"{text}"}}]}}'
        return ts, (
            f'"type":"message","ts":"{ts}","user":"{next(self._authors)}","team":"T0BENCH",'
            f'"client_msg_id":"{uuid.UUID(int=int(ts.replace(".", "")))}","text":"{text}",'
            f'"blocks":[{{"type":"rich_text","block_id":"b1","elements":[{section}]}}]'
        )
