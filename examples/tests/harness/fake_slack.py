"""As much of Slack's Web API and Socket Mode as Bolt and threadmend use."""

import json
import time
import uuid
from decimal import Decimal

from aiohttp import web

from .fake_chat import BOT, FakeChat

USERS = {BOT: "U1MENDER", "Ines": "U1INES", "Kofi": "U1KOFI"}
BOT_ID = "B1MENDER"
TEAM = "T1EXAMPLE"
TYPES = {"channel": "public_channel", "dm": "im"}
SCOPES = (
    "channels:history,groups:history,im:history,mpim:history,"
    "channels:read,groups:read,im:read,mpim:read,users:read,files:read"
)


class SlackError(Exception):
    pass


def channel_of(place):
    return place.parent or place


def list_in(params, name):
    """Bolt for JavaScript sends a form, with each list as JSON."""
    value = params.get(name) or []
    return json.loads(value) if isinstance(value, str) else value


def streamed_text(params):
    return "".join(chunk["text"] for chunk in list_in(params, "chunks"))


class FakeSlack(FakeChat):
    platform = "slack"
    bot_mention = f"<@{USERS[BOT]}>"
    env = {"SLACK_BOT_TOKEN": "xoxb-example", "SLACK_APP_TOKEN": "xapp-example"}  # noqa: RUF012

    def id_at(self, ms):
        return f"{ms // 1000}.{ms % 1000:03}000"

    def place_id(self, kind, number):
        return f"{'D' if kind == 'dm' else 'C'}1TALK{number:03}"

    def name_of(self, place):
        return f"slack:{place.parent.id}:{place.id}" if place.parent else f"slack:{place.id}"

    def place_for_answer(self, place, question):
        return self.thread_under(place, question) if place.kind == "channel" else place

    # The app subscribes to app_mention and message.im, and only on request to message.channels.

    def post_event(self, place, post):
        message = self._message(place, post)
        if place.kind != "dm" and self.bot_mention in post.text:
            return self._envelope(message | {"type": "app_mention"}, place)
        return self._message_event(place, message)

    def edit_event(self, place, post):
        change = {"subtype": "message_changed", "message": self._message(place, post)}
        return self._message_event(place, change | {"ts": self.id_at(self._last_ms + 1)})

    def delete_event(self, place, post):
        change = {"subtype": "message_deleted", "deleted_ts": post.id}
        change["previous_message"] = self._message(place, post)
        return self._message_event(place, change | {"ts": self.id_at(self._last_ms + 1)})

    def click(self, place, post, person, action_id):
        [button] = [button for button in post.buttons if button["action_id"] == action_id]
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": USERS[person], "name": person},
            "channel": {"id": channel_of(place).id},
            "container": {"type": "message", "message_ts": post.id},
            "message": self._message(place, post),
            "actions": [button | {"action_ts": f"{time.time():.6f}"}],
        }
        frame = {"type": "interactive", "envelope_id": uuid.uuid4().hex, "payload": payload}
        self.run(self.send(frame))

    def routes(self):
        api = web.route("*", "/api/{method}", self._api)
        return [*super().routes(), api, web.get("/link", self._link)]

    async def download(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.env['SLACK_BOT_TOKEN']}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return await super().download(request)

    def _message_event(self, place, event):
        if place.kind != "dm" and not self.hears_channels:
            return None
        channel_type = "im" if place.kind == "dm" else "channel"
        return self._envelope(event | {"type": "message", "channel_type": channel_type}, place)

    def _envelope(self, event, place):
        event = event | {"channel": channel_of(place).id, "event_ts": event["ts"]}
        payload = {"type": "event_callback", "team_id": self.team_for(place), "event": event}
        return {"type": "events_api", "envelope_id": uuid.uuid4().hex, "payload": payload}

    async def _link(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for _acknowledgement in socket:
            pass
        return socket

    async def _api(self, request):
        is_json = request.content_type == "application/json"
        params = {**request.query, **(await request.json() if is_json else await request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        token = token or params.get("token")
        try:
            if not self.accepts(token):
                raise SlackError("invalid_auth")
            body = {"ok": True, **await self.answer(request.match_info["method"], params, token)}
        except SlackError as error:
            body = {"ok": False, "error": str(error)}
        return web.json_response(body, headers={"X-OAuth-Scopes": SCOPES})

    def accepts(self, token):
        return token in self.env.values()

    def team_for(self, _place):
        return TEAM

    async def answer(self, method, params, _token):
        match method:
            case "auth.test":
                me = {"user": BOT, "user_id": USERS[BOT], "bot_id": BOT_ID}
                return me | {"team": "Example", "team_id": TEAM, "url": self.url}
            case "apps.connections.open":
                return {"url": f"ws://{self.address}/link"}
            case "chat.postMessage":
                place = self._find(params["channel"], params.get("thread_ts"))
                rows = [block for block in list_in(params, "blocks") if block["type"] == "actions"]
                buttons = [button for row in rows for button in row["elements"]]
                post = await self.accept_answer(place, params["text"], buttons)
                message = self._message(place, post)
                return {"channel": params["channel"], "ts": post.id, "message": message}
            case "chat.startStream":
                place = self._find(params["channel"], params["thread_ts"])
                post = self.store(place, BOT, streamed_text(params))
                return {"channel": params["channel"], "ts": post.id}
            case "chat.appendStream" | "chat.stopStream":
                return self._stream_on(params, is_last=method == "chat.stopStream")
        self.reads.append(method)
        if method == "reactions.add":
            return self._react(params)
        if self.reads_fail:
            raise web.HTTPServiceUnavailable
        return self._read(method, params)

    def _post_at(self, ts):
        posts = ((place, post) for place in list(self.places.values()) for post in place.posts)
        return next(found for found in posts if found[1].id == ts)

    def _react(self, params):
        _, post = self._post_at(params["timestamp"])
        if params["name"] in post.bots_reactions:
            raise SlackError("already_reacted")
        post.bots_reactions.add(params["name"])
        return {}

    def _stream_on(self, params, is_last):
        place, post = self._post_at(params["ts"])
        post.text += streamed_text(params)
        if is_last:
            self.answers.append((place, post))
        return {"channel": params["channel"], "ts": post.id}

    def _read(self, method, params):
        match method:
            case "conversations.replies":
                thread = self._find(params["channel"], params["ts"])
                page = self._page(thread, thread.posts, params, default_limit=1000)
                page["messages"].insert(0, self._message(thread.parent, thread.root))
                return page
            case "conversations.history":
                channel = self._find(params["channel"])
                return self._page(channel, channel.posts[::-1], params, default_limit=100)
            case "conversations.info":
                return {"channel": self._channel(self._find(params["channel"]))}
            case "users.conversations":
                types = params.get("types", "public_channel").split(",")
                places = [p for p in list(self.places.values()) if TYPES.get(p.kind) in types]
                return {"channels": [self._channel(place) for place in places]}
            case "users.info":
                name = next(name for name, user in USERS.items() if user == params["user"])
                profile = {"display_name": name, "real_name": name}
                return {"user": {"id": USERS[name], "name": name.lower(), "profile": profile}}
            case "bots.info":
                return {"bot": {"id": BOT_ID, "name": BOT, "user_id": USERS[BOT]}}
        raise SlackError("unknown_method")

    def _channel(self, place):
        kind = {"is_im": True, "user": USERS["Ines"]} if place.kind == "dm" else {"name": "ops"}
        return {"id": place.id, "is_member": True} | kind

    def _find(self, channel_id, ts=None):
        if channel_id not in self.places:
            raise SlackError("channel_not_found")
        channel = self.places[channel_id]
        if not ts:
            return channel
        for post in channel.posts:
            if post.id == ts:
                return self.thread_under(channel, post)
        raise SlackError("thread_not_found")

    def _page(self, place, posts, params, default_limit):
        oldest, latest = Decimal(params.get("oldest") or 0), Decimal(params.get("latest") or "inf")
        bounds = (oldest, latest) if params.get("inclusive") in ("1", "true") else ()
        posts = [p for p in posts if oldest < Decimal(p.id) < latest or Decimal(p.id) in bounds]
        start = int(params.get("cursor") or 0)
        end = start + int(params.get("limit") or default_limit)
        return {
            "messages": [self._message(place, post) for post in posts[start:end]],
            "has_more": end < len(posts),
            "response_metadata": {"next_cursor": str(end) if end < len(posts) else ""},
        }

    def _message(self, place, post):
        message = {"type": "message", "ts": post.id, "user": USERS[post.author], "text": post.text}
        if post.author == BOT:
            message["bot_id"] = BOT_ID
        if post.edited:
            message["edited"] = {"user": USERS[post.author], "ts": post.id}
        if post.picture:
            file = {"id": f"F{post.id.replace('.', '')}", "name": "screenshot.png"}
            file |= {"mimetype": "image/png", "size": len(post.picture), "mode": "hosted"}
            message["files"] = [file | {"url_private": self.picture_url(post)}]
            message["subtype"] = "file_share"
        if place.kind == "thread":
            message["thread_ts"] = place.id
        elif (thread := self.places.get(post.id)) and thread.posts:
            message["thread_ts"] = post.id
            message["reply_count"] = len(thread.posts)
            message["latest_reply"] = thread.posts[-1].id
        return message
