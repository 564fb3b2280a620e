"""As much of Discord's REST API and gateway as discord.py, discord.js and threadmend use."""

import itertools
import json
from datetime import UTC, datetime

from aiohttp import web

from .fake_chat import BOT, FakeChat

USERS = {BOT: "900000000000007001", "Ines": "900000000000007002", "Kofi": "900000000000007003"}
GUILD = "900000000000005001"
CHANNEL_TYPES = {"channel": 0, "dm": 1, "thread": 11}
DISPATCH, HEARTBEAT, IDENTIFY, HELLO, HEARTBEAT_ACK = 0, 1, 2, 10, 11
EPOCH_MS = 1_420_070_400_000
MESSAGE_CONTENT_FLAG = 1 << 19
EVERYONE = {"id": GUILD, "name": "@everyone", "permissions": "68608"}


def user(name):
    account = {"id": USERS[name], "username": name.lower(), "global_name": name}
    return account | {"discriminator": "0", "avatar": None, "bot": name == BOT}


def time_of(snowflake):
    return datetime.fromtimestamp(((int(snowflake) >> 22) + EPOCH_MS) / 1000, UTC).isoformat()


def respond(body, status=200):
    # discord.py takes a body for JSON only if the content type has no charset.
    return web.Response(
        body=json.dumps(body).encode(), status=status, content_type="application/json"
    )


def guild_of(place):
    return {} if place.kind == "dm" else {"guild_id": GUILD}


class FakeDiscord(FakeChat):
    platform = "discord"
    bot_mention = f"<@{USERS[BOT]}>"
    env = {"DISCORD_BOT_TOKEN": "discord-example"}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self._sequence = itertools.count(1)
        # Where each interaction took place, by its token.
        self._interactions = {}

    def id_at(self, ms):
        return str((ms - EPOCH_MS) << 22)

    def place_id(self, _kind, number):
        return str(900000000000006000 + number)

    def name_of(self, place):
        return f"discord:{place.id}"

    def place_for_answer(self, place, _question):
        return place

    def new_channel(self):
        return self._announce("CHANNEL_CREATE", super().new_channel())

    def thread_under(self, channel, root):
        return self._announce("THREAD_CREATE", super().thread_under(channel, root))

    def post_event(self, place, post):
        return self._frame("MESSAGE_CREATE", self._gateway_message(place, post))

    def edit_event(self, place, post):
        return self._frame("MESSAGE_UPDATE", self._gateway_message(place, post))

    def delete_event(self, place, post):
        deleted = {"id": post.id, "channel_id": place.id} | guild_of(place)
        return self._frame("MESSAGE_DELETE", deleted)

    def command(self, place, person, name, **options):
        interaction_id = self.next_id()
        token = f"token-{interaction_id}"
        self._interactions[token] = place
        values = [{"type": 3, "name": key, "value": value} for key, value in options.items()]
        interaction = guild_of(place) | {
            "id": interaction_id,
            "type": 2,
            "version": 1,
            "application_id": USERS[BOT],
            "token": token,
            "attachment_size_limit": 0,
            "channel": self._channel(place),
            "member": {"user": user(person), "roles": [], "flags": 0},
            "data": {"id": "1", "type": 1, "name": name, "options": values},
        }
        self.run(self.send(self._frame("INTERACTION_CREATE", interaction)))

    def routes(self):
        api = web.route("*", "/api/v10/{path:.*}", self._api)
        defer = web.post("/api/v10/interactions/{id}/{token}/callback", self._defer)
        follow_up = web.post("/api/v10/webhooks/{application}/{token}", self._follow_up)
        return [*super().routes(), defer, follow_up, api, web.get("/gateway", self._gateway)]

    async def _defer(self, request):
        return respond({"interaction": {"id": request.match_info["id"], "type": 2}})

    async def _follow_up(self, request):
        place = self._interactions[request.match_info["token"]]
        post = await self.accept_answer(place, (await request.json())["content"])
        return respond(self._message(place, post))

    def _announce(self, event, place):
        self.run(self.send(self._frame(event, self._channel(place))))
        return place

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
                ready = {"session_id": "1", "resume_gateway_url": f"ws://{self.address}/gateway"}
                ready |= {"user": user(BOT), "application": {"id": USERS[BOT], "flags": 0}}
                ready |= {"guilds": [{"id": GUILD, "unavailable": True}]}
                await socket.send_json(self._frame("READY", ready))
                await socket.send_json(self._frame("GUILD_CREATE", self._guild()))
                self.sockets.append(socket)
        return socket

    async def _api(self, request):
        if request.headers.get("Authorization") != f"Bot {self.env['DISCORD_BOT_TOKEN']}":
            return respond({"code": 0, "message": "401: Unauthorized"}, 401)
        try:
            return respond(await self._answer(request))
        except KeyError:
            return respond({"code": 10003, "message": "Unknown Channel"}, 404)

    async def _answer(self, request):
        path = request.match_info["path"].split("/")
        match request.method, path:
            case "GET", ["users", "@me"]:
                return user(BOT)
            case "GET", ["oauth2", "applications", "@me"]:
                app = {"id": USERS[BOT], "name": BOT, "flags": MESSAGE_CONTENT_FLAG}
                app |= {"description": "", "icon": None, "owner": user("Ines"), "verify_key": ""}
                return app | {"bot_public": False, "bot_require_code_grant": False}
            case "GET", ["gateway", "bot"]:
                limit = {"total": 1000, "remaining": 1000, "reset_after": 1, "max_concurrency": 1}
                gateway = {"url": f"ws://{self.address}/gateway", "shards": 1}
                return gateway | {"session_start_limit": limit}
            case "PUT", ["applications", _, "commands"]:
                return []
            case "POST", ["channels", channel_id, "messages"]:
                place = self.places[channel_id]
                post = await self.accept_answer(place, (await request.json())["content"])
                return self._message(place, post)
        self.reads.append("/".join(part for part in path if not part.isdigit()))
        if self.reads_fail:
            raise web.HTTPServiceUnavailable
        return self._read(path, request.query)

    def _read(self, path, query):
        match path:
            case ["users", "@me", "guilds"]:
                return [] if query.get("after") == GUILD else [{"id": GUILD, "name": "Example"}]
            case ["guilds", _, "channels"]:
                return self._channels("channel")
            case ["guilds", _, "roles"]:
                return [EVERYONE]
            case ["guilds", _, "threads", "active"]:
                return {"threads": self._channels("thread"), "members": []}
            case ["channels", _, "threads", "archived", "public"]:
                return {"threads": [], "members": [], "has_more": False}
            case ["channels", channel_id]:
                return self._channel(self.places[channel_id])
            case ["channels", channel_id, "messages"]:
                return self._page(self.places[channel_id], query)
            case ["channels", channel_id, "messages", message_id]:
                place = self.places[channel_id]
                return self._message(place, {post.id: post for post in place.posts}[message_id])
        raise KeyError(path)

    def _page(self, place, query):
        after, before = int(query.get("after", 0)), int(query.get("before", 1 << 64))
        limit = int(query.get("limit", 50))
        posts = [post for post in place.posts if after < int(post.id) < before]
        page = posts[:limit] if "after" in query else posts[-limit:]
        return [self._message(place, post) for post in reversed(page)]

    def _guild(self):
        guild = {"id": GUILD, "name": "Example", "member_count": len(USERS), "roles": [EVERYONE]}
        guild |= {"unavailable": False}
        return guild | {"channels": self._channels("channel"), "threads": self._channels("thread")}

    def _channels(self, kind):
        return [self._channel(place) for place in list(self.places.values()) if place.kind == kind]

    def _channel(self, place):
        channel = {"id": place.id, "type": CHANNEL_TYPES[place.kind]} | guild_of(place)
        channel["last_message_id"] = place.posts[-1].id if place.posts else None
        if place.kind == "channel":
            return channel | {"name": "ops", "position": 0}
        if place.kind == "dm":
            return channel | {"recipients": [user("Ines")]}
        return channel | {
            "parent_id": place.parent.id,
            "owner_id": USERS[place.root.author],
            "name": "A thread",
            "message_count": len(place.posts),
            "member_count": len(USERS),
            "thread_metadata": {
                "archived": False,
                "auto_archive_duration": 1440,
                "archive_timestamp": time_of(place.id),
            },
        }

    def _gateway_message(self, place, post):
        context = {"channel_type": CHANNEL_TYPES[place.kind]} | guild_of(place)
        return self._message(place, post) | context

    def _message(self, place, post):
        return {
            "id": post.id,
            "type": 0,
            "channel_id": place.id,
            "author": user(post.author),
            "content": post.text,
            "timestamp": time_of(post.id),
            "edited_timestamp": time_of(post.id) if post.edited else None,
            "mentions": [user(BOT)] if self.bot_mention in post.text else [],
            "mention_roles": [],
            "attachments": [self._attachment(post)] if post.picture else [],
            "embeds": [],
        }

    def _attachment(self, post):
        file = {"id": post.id, "filename": "screenshot.png", "content_type": "image/png"}
        url = self.picture_url(post)
        return file | {"size": len(post.picture), "url": url, "proxy_url": url}
