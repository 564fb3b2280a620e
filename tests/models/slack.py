"""One Slack thread on `threadmend replay --serve`, which a test can change and make unreadable."""

import base64
import json
import os
import subprocess
from http.client import HTTPConnection

BOT, OTHER_BOT = "U0MENDER", "U0BUILDS"
BOT_IDS = {BOT: "B0MENDER", OTHER_BOT: "B0BUILDS"}
INES, KOFI, MEI = "U0INES", "U0KOFI", "U0MEI"
CHANNEL = "C0OPS"
EMPTY_CHANNEL = {
    "threadmendRecording": 1,
    "thread": f"slack:{CHANNEL}",
    "self": [BOT, BOT_IDS[BOT]],
    "messages": [],
}


class Slack:
    def __init__(self, folder):
        recording = folder / "channel.json"
        recording.write_text(json.dumps(EMPTY_CHANNEL))
        command = [os.environ["THREADMEND_BIN"], "replay", recording, "--serve", "--json"]
        self._process = subprocess.Popen([*command, "--config", os.devnull], stdout=subprocess.PIPE)
        self.url = json.loads(self._process.stdout.readline())["url"]
        self._root = None
        self._authors = {}
        self._clock = 1770000000

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.communicate()

    def start_another_thread(self):
        self._root = None

    def post(self, user, text, files=(), seconds_later=1):
        """`files` are (name, media type, bytes). Returns the message's event."""
        self._clock += seconds_later
        ts = f"{self._clock}.000100"
        fields = {"ts": ts} | ({"bot_id": BOT_IDS[user]} if user in BOT_IDS else {})
        files = [
            {"name": name, "mediaType": media_type, "data": base64.b64encode(content).decode()}
            for name, media_type, content in files
        ]
        event = self._act(user, "post", text=text, files=files, fields=fields)
        self._root = self._root or ts
        self._authors[ts] = user
        return event

    def edit(self, ts, text):
        self._act(self._authors[ts], "edit", messageId=ts, text=text)

    def delete(self, ts):
        self._act(self._authors[ts], "delete", messageId=ts)

    def refuse_reads(self):
        refusal = {"ok": False, "error": "not_in_channel"}
        for method in ("conversations.replies", "conversations.history"):
            self._send("faults", {"on": method, "status": 200, "body": refusal})

    def _act(self, user, action, **details):
        thread = f"slack:{CHANNEL}:{self._root}" if self._root else f"slack:{CHANNEL}"
        done = self._send("person", {"thread": thread, "user": user, "action": action, **details})
        return done["event"]["event"]

    def _send(self, route, body):
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=90)
        try:
            connection.request("POST", f"/replay/{route}", json.dumps(body).encode())
            result = json.load(connection.getresponse())
        finally:
            connection.close()
        assert "error" not in result, result
        return result
