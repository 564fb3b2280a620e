"""As much of Discord's REST API and gateway as discord.py and threadmend use."""

import itertools
import json

from aiohttp import web
from discord.utils import DISCORD_EPOCH, snowflake_time

from fake_chat import BOT, FakeChat

USERS = {BOT: "7001", "Ines": "7002", "Kofi": "7003"}
GUILD = "5001"
TEXT_CHANNEL, DM_CHANNEL, PUBLIC_THREAD = 0, 1, 11
DISPATCH, HEARTBEAT, IDENTIFY, HELLO, HEARTBEAT_ACK = 0, 1, 2, 10, 11
MESSAGE_CONTENT_FLAG = 1 << 19
EVERYONE = {"id": GUILD, "name": "@everyone", "permissions": "66560"}


def user(name):
    account = {"id": USERS[name], "username": name.lower(), "global_name": name}
    return account | {"discriminator": "0", "avatar": None, "bot": name == BOT}


def respond(body, status=200):
    # discord.py takes a body for JSON only if the content type has no charset.
    return web.Response(
        body=json.dumps(body).encode(), status=status, content_type="application/json"
    )


class FakeDiscord(FakeChat):
    platform = "discord"
    channel = "6001"
    bot_mention = f"<@{USERS[BOT]}>"
    env = {"DISCORD_BOT_TOKEN": "discord-example"}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self._channel_posts = {}
        self._sequence = itertools.count(1)

    def id_at(self, ms):
        return str((ms - DISCORD_EPOCH) << 22)

    def thread_name(self, thread_id):
        return f"discord:{thread_id}"

    def open_dm(self):
        return self.add_thread(self.new_post("Ines", "").id, root=None)

    async def add_to_channel(self, post):
        self._channel_posts[post.id] = post
        await self._dispatch("MESSAGE_CREATE", self._message(self.channel, post))

    async def announce(self, thread, post):
        await self._dispatch("MESSAGE_CREATE", self._message(thread.id, post))

    def routes(self):
        return [web.route("*", "/api/v10/{path:.*}", self._api), web.get("/gateway", self._gateway)]

    async def _dispatch(self, event, data):
        await self.send(self._frame(event, data))

    def _frame(self, event, data):
        return {"op": DISPATCH, "s": next(self._sequence), "t": event, "d": data}

    async def _gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": HELLO, "d": {"heartbeat_interval": 45_000}})
        async for frame in socket:
            op = frame.json()["op"]
            if op == HEARTBEAT:
                await socket.send_json({"op": HEARTBEAT_ACK})
            elif op == IDENTIFY:
                session = {"session_id": "1", "resume_gateway_url": f"ws://{self.address}/gateway"}
                ready = session | {"user": user(BOT), "guilds": []}
                await socket.send_json(self._frame("READY", ready))
                await socket.send_json(self._frame("GUILD_CREATE", self._guild()))
                self.socket = socket
        return socket

    async def _api(self, request):
        if request.headers.get("Authorization") != f"Bot {self.env['DISCORD_BOT_TOKEN']}":
            return respond({"code": 0, "message": "401: Unauthorized"}, 401)
        path = request.match_info["path"].split("/")
        try:
            if request.method == "POST":
                return respond(await self._write(path, await request.json()))
            return respond(self._read(path, request.query))
        except KeyError:
            return respond({"code": 10003, "message": "Unknown Channel"}, 404)

    def _read(self, path, query):
        match path:
            case ["users", "@me"]:
                return user(BOT)
            case ["oauth2", "applications", "@me"]:
                app = {"id": USERS[BOT], "name": BOT, "flags": MESSAGE_CONTENT_FLAG}
                app |= {"description": "", "icon": None, "owner": user("Ines"), "verify_key": ""}
                return app | {"bot_public": False, "bot_require_code_grant": False}
            case ["guilds", _, "roles"]:
                return [EVERYONE]
            case ["guilds", _, "threads", "active"]:
                return {"threads": self._guild()["threads"], "members": []}
            case ["channels", _, "threads", "archived", "public"]:
                return {"threads": [], "members": [], "has_more": False}
            case ["channels", channel_id]:
                return self._channel(channel_id)
            case ["channels", channel_id, "messages"]:
                after, limit = int(query.get("after", 0)), int(query.get("limit", 50))
                posts = [post for post in self._posts(channel_id) if int(post.id) > after]
                page = posts[:limit] if "after" in query else posts[-limit:]
                # Without Read Message History, Discord lists nothing and reports no error.
                return [self._message(channel_id, p) for p in reversed(page) if self.readable]
            case ["channels", channel_id, "messages", message_id]:
                posts = {post.id: post for post in self._posts(channel_id)}
                return self._message(channel_id, posts[message_id])
        raise KeyError(path)

    async def _write(self, path, body):
        match path:
            case ["channels", channel_id, "messages"]:
                post = self.new_post(BOT, body["content"])
                if channel_id == self.channel:
                    await self.add_to_channel(post)
                else:
                    self.threads[channel_id].replies.append(post)
                    await self.announce(self.threads[channel_id], post)
                await self.receipts.passed()
                return self._message(channel_id, post)
            case ["channels", _, "messages", root_id, "threads"]:
                self.add_thread(root_id, self._channel_posts[root_id])
                await self._dispatch("THREAD_CREATE", self._channel(root_id))
                return self._channel(root_id)
        raise KeyError(path)

    def _posts(self, channel_id):
        if channel_id == self.channel:
            return list(self._channel_posts.values())
        return self.threads[channel_id].replies

    def _guild(self):
        threads = [self._channel(thread.id) for thread in self.threads.values() if thread.root]
        guild = {"id": GUILD, "name": "Example", "member_count": len(USERS), "roles": [EVERYONE]}
        return guild | {"channels": [self._channel(self.channel)], "threads": threads}

    def _channel(self, channel_id):
        posts = self._posts(channel_id)
        channel = {"id": channel_id, "last_message_id": posts[-1].id if posts else None}
        if channel_id == self.channel:
            return channel | {"type": TEXT_CHANNEL, "guild_id": GUILD, "name": "ops", "position": 0}
        root = self.threads[channel_id].root
        if root is None:
            return channel | {"type": DM_CHANNEL, "recipients": [user("Ines")]}
        return channel | {
            "type": PUBLIC_THREAD,
            "guild_id": GUILD,
            "parent_id": self.channel,
            "owner_id": USERS[BOT],
            "name": "A thread",
            "message_count": len(posts),
            "member_count": len(USERS),
            "thread_metadata": {
                "archived": False,
                "auto_archive_duration": 1440,
                "archive_timestamp": snowflake_time(int(root.id)).isoformat(),
            },
        }

    def _message(self, channel_id, post):
        message = {
            "id": post.id,
            "type": 0,
            "channel_id": channel_id,
            "author": user(post.author),
            "content": post.text,
            "timestamp": snowflake_time(int(post.id)).isoformat(),
            "edited_timestamp": None,
            "mentions": [user(BOT)] if self.bot_mention in post.text else [],
            "mention_roles": [],
            "attachments": [],
            "embeds": [],
        }
        in_guild = channel_id == self.channel or self.threads[channel_id].root
        return message | {"guild_id": GUILD} if in_guild else message
