"""Serves a workspace on loopback, as the methods of Slack's Web API that the daemon needs."""

import json
import socketserver
import threading
import time
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl

from harness.workspace import BOT_ID, BOT_USER, PEOPLE, Workspace

TOKEN = "xoxb-bench"
Form = dict[str, str]


class FakeSlack(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.workspace = workspace
        self.seconds_to_answer = 0.0
        # Of `conversations.replies`. The benchmarks that set it end within a minute.
        self.reads_left: int | None = None
        self._requests: Counter[str] = Counter()
        self._counting = threading.Lock()

    def take_requests(self) -> Counter[str]:
        """The requests for each method since this was last asked."""
        with self._counting:
            taken, self._requests = self._requests, Counter()
        return taken

    def refuses(self, method: str) -> bool:
        """Whether the request is past the quota."""
        with self._counting:
            if self.reads_left is None or method != "conversations.replies":
                return False
            self.reads_left -= 1
            return self.reads_left < 0

    def answer(self, method: str, form: Form) -> bytes:
        with self._counting:
            self._requests[method] += 1
        if self.seconds_to_answer:
            time.sleep(self.seconds_to_answer)
        roots = self.workspace.roots
        match method:
            case "auth.test":
                return _json(ok=True, user="bot", team="Bench", user_id=BOT_USER, bot_id=BOT_ID)
            case "users.info" if name := PEOPLE.get(form["user"]):
                user = {"id": form["user"], "name": name, "profile": {"display_name": name}}
                return _json(ok=True, user=user)
            case "users.info":
                return _json(ok=False, error="user_not_found")
            case "conversations.history" if form["channel"] in self.workspace.plain_channels:
                channel = self.workspace.plain_channels[form["channel"]]
                return _history(channel.ids, channel.messages.__getitem__, form)
            case "conversations.replies" | "conversations.history" if form["channel"] not in roots:
                return _json(ok=False, error="channel_not_found")
            case "conversations.replies":
                return self._replies(form)
            case "conversations.history":
                ids, threads = roots[form["channel"]], self.workspace.threads
                return _history(ids, lambda place: threads[ids[place]].encoded_root(), form)
            case "users.conversations":
                return self._conversations(form)
        return _json(ok=False, error="unknown_method")

    def _replies(self, form: Form) -> bytes:
        """Oldest first. The first page begins with the root, whatever the window."""
        thread = self.workspace.threads.get(form["ts"])
        if thread is None:
            return _json(ok=False, error="thread_not_found")
        start, end = _window(thread.reply_ids, form)
        root = [] if "cursor" in form else [thread.encoded_root()]
        start = int(form.get("cursor", start))
        stop = min(end, start + min(int(form.get("limit", 1000)), 1000) - len(root))
        return _page(root + thread.replies[start:stop], stop if stop < end else None)

    def _conversations(self, form: Form) -> bytes:
        types = form.get("types", "public_channel").split(",")
        listed = [
            {"id": channel, "is_im": channel.startswith("D")}
            for channel in (*self.workspace.roots, *self.workspace.plain_channels)
            if ("im" if channel.startswith("D") else "public_channel") in types
        ]
        start = int(form.get("cursor") or 0)
        stop = start + min(int(form.get("limit", 100)), 999)
        more = {"next_cursor": str(stop) if stop < len(listed) else ""}
        return _json(ok=True, channels=listed[start:stop], response_metadata=more)


@contextmanager
def serve(workspace: Workspace) -> Iterator[FakeSlack]:
    with FakeSlack(workspace) as slack:
        threading.Thread(target=slack.serve_forever, daemon=True).start()
        try:
            yield slack
        finally:
            slack.shutdown()


def _history(ids: list[str], message_at: Callable[[int], bytes], form: Form) -> bytes:
    """Newest first."""
    start, end = _window(ids, form)
    end = int(form.get("cursor", end))
    stop = max(start, end - min(int(form.get("limit", 100)), 999))
    messages = [message_at(place) for place in reversed(range(stop, end))]
    return _page(messages, stop if stop > start else None)


def _window(ids: list[str], form: Form) -> tuple[int, int]:
    inclusive = form.get("inclusive") in ("true", "1")
    lower, upper = (bisect_left, bisect_right) if inclusive else (bisect_right, bisect_left)
    end = upper(ids, form["latest"]) if "latest" in form else len(ids)
    return lower(ids, form.get("oldest", "")), end


def _json(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def _page(messages: list[bytes], cursor: int | None) -> bytes:
    more = b"false" if cursor is None else b'true,"response_metadata":{"next_cursor":"%d"}' % cursor
    return b'{"ok":true,"messages":[%b],"has_more":%b}' % (b",".join(messages), more)


class _Connection(socketserver.StreamRequestHandler):
    """HTTP/1.1 with keep-alive. `http.server` would spend more on a request than the daemon."""

    disable_nagle_algorithm = True
    server: FakeSlack

    def handle(self) -> None:
        with suppress(ConnectionError):
            while request := self.rfile.readline():
                self._exchange(request.split()[1].decode())

    def _exchange(self, target: str) -> None:
        length = 0
        while header := self.rfile.readline().strip():
            name, _, value = header.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
        path, _, query = target.partition("?")
        form = dict(parse_qsl(query) + parse_qsl(self.rfile.read(length).decode()))
        method = path.removeprefix("/api/")
        if self.server.refuses(method):
            status = b"429 Too Many Requests\r\nRetry-After: 60"
            body = _json(ok=False, error="ratelimited")
        else:
            status, body = b"200 OK", self.server.answer(method, form)
        self.wfile.write(
            b"HTTP/1.1 %b\r\nContent-Type: application/json; charset=utf-8\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (status, len(body), body)
        )
