"""What the two fake platforms share: threads, and a socket that carries events to the bot."""

import time
from dataclasses import dataclass, field

from loopback import Gate, Server

BOT = "Mender"


@dataclass
class Post:
    id: str
    author: str
    text: str


@dataclass
class Thread:
    id: str
    name: str
    root: Post | None
    replies: list[Post] = field(default_factory=list)

    def by_bot(self):
        return [post for post in self.replies if post.author == BOT]


class FakeChat(Server):
    def __init__(self):
        self.threads = {}
        self.socket = None
        self.readable = True
        # Shut, a post is stored but the bot is not told so.
        self.receipts = Gate()
        self._last_ms = 0

    def new_post(self, author, text):
        self._last_ms = max(self._last_ms + 1, time.time_ns() // 1_000_000)
        return Post(self.id_at(self._last_ms), author, text)

    def add_thread(self, thread_id, root):
        self.threads[thread_id] = Thread(thread_id, self.thread_name(thread_id), root)
        return self.threads[thread_id]

    def say(self, thread, author, text):
        post = self.new_post(author, text)
        thread.replies.append(post)
        self.deliver(thread, post)
        return post

    def mention(self, thread, author, text):
        return self.say(thread, author, f"{self.bot_mention} {text}")

    def mention_in_channel(self, author, text):
        post = self.new_post(author, f"{self.bot_mention} {text}")
        self.run(self.add_to_channel(post))
        return post

    def deliver(self, thread, post):
        """The event is lost if the bot is not connected."""
        self.run(self.announce(thread, post))

    async def send(self, frame):
        if self.socket is not None:
            await self.socket.send_json(frame)
