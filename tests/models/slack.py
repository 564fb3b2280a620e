"""One Slack thread on loopback, which a test can add to and make unreadable."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOT, INES, KOFI = "U0MENDER", "U0INES", "U0KOFI"
CHANNEL = "C0OPS"


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.messages = []
        self.files = {}
        self.is_readable = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def post(self, user, text, files=()):
        """`files` are (name, media type, bytes). Returns the message's event."""
        ts = f"{1770000000 + len(self.messages)}.000100"
        root = self.messages[0]["ts"] if self.messages else ts
        message = {"type": "message", "ts": ts, "thread_ts": root, "user": user, "text": text}
        message["files"] = [self._upload(*file) for file in files]
        self.messages.append(message)
        return message | {"channel": CHANNEL}

    def answer(self, method):
        if method == "auth.test":
            return {"ok": True, "user_id": BOT, "bot_id": "B0MENDER", "team_id": "T0ACME"}
        if method == "conversations.replies" and self.is_readable:
            return {"ok": True, "messages": self.messages, "has_more": False}
        return {"ok": False, "error": "user_not_found" if "users" in method else "not_in_channel"}

    def _upload(self, name, media_type, content):
        self.files[f"/files/{name}"] = (media_type, content)
        file = {"id": f"F0{len(self.files)}", "name": name, "mimetype": media_type}
        return file | {"size": len(content), "url_private": f"{self.url}/files/{name}"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(*self.server.files[self.path])

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self.path.removeprefix("/api/"))
        self._send("application/json", json.dumps(answer).encode())

    def _send(self, media_type, body):
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
