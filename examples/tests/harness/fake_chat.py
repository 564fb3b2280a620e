"""What the two fake platforms share: places to talk in, and sockets that carry events to bots."""

import itertools
import time
from dataclasses import dataclass, field
from typing import Literal

from aiohttp import web

from .loopback import Hold, Server

BOT = "Mender"


@dataclass
class Post:
    id: str
    author: str
    text: str
    picture: bytes | None = None
    edited: bool = False
    buttons: list[dict] = field(default_factory=list)
    bots_reactions: set[str] = field(default_factory=set)


@dataclass
class Place:
    """A thread has the channel that it grew in, and its root's id. `posts` lacks the root."""

    kind: Literal["channel", "dm", "thread"]
    id: str
    parent: "Place | None" = None
    root: Post | None = None
    posts: list[Post] = field(default_factory=list)


class FakeChat(Server):
    def __init__(self):
        self.places = {}
        # One for each running bot, in the order of their starts.
        self.sockets = []
        # Every request by a bot or by threadmend, except for posts and signing in.
        self.reads = []
        # While it is set, those that read get a 503.
        self.reads_fail = False
        # Whether a Slack app subscribes to its channels' messages. A Discord bot always hears them.
        self.hears_channels = False
        # What the bots posted, with the place of each post.
        self.answers = []
        # While it holds, a bot's post is stored but the bot is not told so.
        self.receipt = Hold()
        self._pictures = {}
        self._numbers = itertools.count(1)
        self._last_ms = 0

    def new_channel(self):
        return self._add(Place("channel", self.place_id("channel", next(self._numbers))))

    def new_dm(self):
        return self._add(Place("dm", self.place_id("dm", next(self._numbers))))

    def new_thread(self, author, text):
        channel = self.new_channel()
        return self.thread_under(channel, self.say(channel, author, text))

    def thread_under(self, channel, root):
        return self.places.get(root.id) or self._add(Place("thread", root.id, channel, root))

    def next_id(self):
        """Later than every id before it, also within one millisecond."""
        self._last_ms = max(self._last_ms + 1, time.time_ns() // 1_000_000)
        return self.id_at(self._last_ms)

    def store(self, place, author, text, picture=None):
        """Adds a post without an event."""
        post = Post(self.next_id(), author, text, picture)
        place.posts.append(post)
        if picture:
            self._pictures[post.id] = picture
        return post

    def say(self, place, author, text, picture=None):
        post = self.store(place, author, text, picture)
        self.deliver(place, post)
        return post

    def deliver(self, place, post, sockets=None):
        """The event goes to every running bot, unless `sockets` names some."""
        self.run(self.send(self.post_event(place, post), sockets))

    def edit(self, place, post, text):
        post.text, post.edited = text, True
        self.run(self.send(self.edit_event(place, post)))

    def delete(self, place, post):
        place.posts.remove(post)
        self.run(self.send(self.delete_event(place, post)))

    async def send(self, frame, sockets=None):
        if frame is not None:
            for socket in sockets or list(self.sockets):
                await socket.send_json(frame)

    async def accept_answer(self, place, text, buttons=()):
        post = self.store(place, BOT, text)
        post.buttons = list(buttons)
        self.answers.append((place, post))
        await self.send(self.post_event(place, post))
        await self.receipt.passed()
        return post

    def picture_url(self, post):
        return f"{self.url}/files/{post.id}/screenshot.png"

    def routes(self):
        return [web.get("/files/{post}/{name}", self.download)]

    async def download(self, request):
        self.reads.append("file")
        body = self._pictures[request.match_info["post"]]
        return web.Response(body=body, content_type="image/png")

    def _add(self, place):
        self.places[place.id] = place
        return place
