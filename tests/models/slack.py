"""One Slack thread on loopback, which a test can change and make unreadable."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

BOT, OTHER_BOT = "U0MENDER", "U0BUILDS"
INES, KOFI, MEI = "U0INES", "U0KOFI", "U0MEI"
CHANNEL = "C0OPS"


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.messages = []
        self.files = {}
        self.is_readable = True
        self._clock = 1770000000
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def start_another_thread(self):
        self.messages = []

    def post(self, user, text, files=(), seconds_later=1):
        """`files` are (name, media type, bytes). Returns the message's event."""
        ts = self._tick(seconds_later)
        root = self.messages[0]["ts"] if self.messages else ts
        message = {"type": "message", "ts": ts, "thread_ts": root, "user": user, "text": text}
        message["files"] = [self._upload(*file) for file in files]
        if user == OTHER_BOT:
            message["bot_id"] = "B0BUILDS"
        self.messages.append(message)
        return message | {"channel": CHANNEL}

    def edit(self, ts, text):
        self._find(ts).update(text=text, edited={"ts": self._tick(1)})

    def delete(self, ts):
        """A reply vanishes, and a root leaves a tombstone."""
        message = self._find(ts)
        if ts == message["thread_ts"]:
            text = "This message was deleted."
            message.update(subtype="tombstone", user="USLACKBOT", text=text, files=[])
        else:
            self.messages.remove(message)

    def answer(self, method, form):
        if method == "auth.test":
            return {"ok": True, "user_id": BOT, "bot_id": "B0MENDER", "team_id": "T0ACME"}
        if method == "conversations.replies" and self.is_readable:
            found = [
                each for each in self.messages if form["ts"] in (each["ts"], each["thread_ts"])
            ]
            if not found:
                return {"ok": False, "error": "thread_not_found"}
            return {"ok": True, "messages": found, "has_more": False}
        return {"ok": False, "error": "user_not_found" if "users" in method else "not_in_channel"}

    def _tick(self, seconds):
        self._clock += seconds
        return f"{self._clock}.000100"

    def _find(self, ts):
        return next(message for message in self.messages if message["ts"] == ts)

    def _upload(self, name, media_type, content):
        self.files[f"/files/{name}"] = (media_type, content)
        file = {"id": f"F0{len(self.files)}", "name": name, "mimetype": media_type}
        return file | {"size": len(content), "url_private": f"{self.url}/files/{name}"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(*self.server.files[self.path])

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        answer = self.server.answer(self.path.removeprefix("/api/"), dict(parse_qsl(body)))
        self._send("application/json", json.dumps(answer).encode())

    def _send(self, media_type, body):
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
