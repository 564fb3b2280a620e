"""As much of Slack's Web API and Socket Mode as Bolt and threadmend use."""

import uuid
from decimal import Decimal

from aiohttp import web

from fake_chat import BOT, FakeChat

USERS = {BOT: "U1MENDER", "Ines": "U1INES", "Kofi": "U1KOFI"}
BOT_ID = "B1MENDER"
TEAM = "T1EXAMPLE"
SCOPES = (
    "channels:history,groups:history,im:history,mpim:history,"
    "channels:read,groups:read,im:read,mpim:read,users:read,files:read"
)


class SlackError(Exception):
    pass


class FakeSlack(FakeChat):
    platform = "slack"
    channel = "C1OPS"
    bot_mention = f"<@{USERS[BOT]}>"
    env = {"SLACK_BOT_TOKEN": "xoxb-example", "SLACK_APP_TOKEN": "xapp-example"}  # noqa: RUF012

    def id_at(self, ms):
        return f"{ms // 1000}.{ms % 1000:03}000"

    def thread_name(self, ts):
        return f"slack:{self.channel}:{ts}"

    async def add_to_channel(self, post):
        await self.announce(self.add_thread(post.id, post), post)

    async def announce(self, thread, post):
        if self.bot_mention not in post.text:
            return
        event = self._message(thread, post) | {"type": "app_mention", "channel": self.channel}
        payload = {"type": "event_callback", "team_id": TEAM, "event": event}
        await self.send({"type": "events_api", "envelope_id": uuid.uuid4().hex, "payload": payload})

    def routes(self):
        return [web.post("/api/{method}", self._api), web.get("/link", self._link)]

    async def _link(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.socket = socket
        async for _acknowledgement in socket:
            pass
        return socket

    async def _api(self, request):
        is_json = request.content_type == "application/json"
        params = {**request.query, **(await request.json() if is_json else await request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            if (token or params.get("token")) not in self.env.values():
                raise SlackError("invalid_auth")
            body = {"ok": True, **await self._answer(request.match_info["method"], params)}
        except SlackError as error:
            body = {"ok": False, "error": str(error)}
        return web.json_response(body, headers={"X-OAuth-Scopes": SCOPES})

    async def _answer(self, method, params):
        match method:
            case "auth.test":
                me = {"user": BOT, "user_id": USERS[BOT], "bot_id": BOT_ID}
                return me | {"team": "Example", "team_id": TEAM, "url": self.url}
            case "apps.connections.open":
                return {"url": f"ws://{self.address}/link"}
            case "chat.postMessage":
                return await self._post(params)
            case "conversations.replies":
                thread = self._find(params["ts"])
                oldest = Decimal(params.get("oldest") or 0)
                posts = [thread.root, *(p for p in thread.replies if Decimal(p.id) > oldest)]
                return self._listing([self._message(thread, post) for post in posts])
            case "conversations.history":
                threads = reversed(list(self.threads.values()))
                return self._listing([self._message(thread, thread.root) for thread in threads])
            case "conversations.info":
                return {"channel": {"id": self.channel, "name": "ops", "is_member": self.readable}}
            case "users.info":
                name = next(name for name, user in USERS.items() if user == params["user"])
                profile = {"display_name": name, "real_name": name}
                return {"user": {"id": USERS[name], "name": name.lower(), "profile": profile}}
            case "bots.info":
                return {"bot": {"id": BOT_ID, "name": BOT, "user_id": USERS[BOT]}}
        raise SlackError("unknown_method")

    async def _post(self, params):
        post = self.new_post(BOT, params["text"])
        if params.get("thread_ts"):
            self._find(params["thread_ts"]).replies.append(post)
        else:
            self.add_thread(post.id, post)
        await self.receipts.passed()
        return {"channel": self.channel, "ts": post.id}

    def _find(self, ts):
        if ts not in self.threads:
            raise SlackError("thread_not_found")
        return self.threads[ts]

    def _listing(self, messages):
        if not self.readable:
            raise SlackError("not_in_channel")
        return {"messages": messages, "has_more": False}

    def _message(self, thread, post):
        message = {"type": "message", "ts": post.id, "user": USERS[post.author], "text": post.text}
        if post.author == BOT:
            message["bot_id"] = BOT_ID
        if thread.replies:
            message["thread_ts"] = thread.id
            if post is thread.root:
                message["reply_count"] = len(thread.replies)
                message["latest_reply"] = thread.replies[-1].id
        return message
