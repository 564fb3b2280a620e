"""Stands between a client and the real daemon, so that a test can break the way."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Relay(ThreadingHTTPServer):
    """`faults` maps a method, or "*", to "cut", "lose the answer", "bad gateway" or "hang".

    `next_faults` befall only the next calls, one each. `delay` holds each answer back, in seconds.
    `next_changes` maps a method to the fields that replace those of its next results.
    """

    # With the default of 5, a burst of turns would find the relay away.
    request_queue_size = 128

    def __init__(self, daemon_url):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.daemon = httpx.Client(base_url=daemon_url, trust_env=False, timeout=30)
        self.faults = {}
        self.next_faults = []
        self.next_changes = {}
        self.delay = 0
        self.calls = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def sent(self, method):
        return [params for name, params in self.calls if name == method]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
        self.daemon.close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, method = self.server, self.path.removeprefix("/v1/")
        params = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fault = relay.faults.get(method) or relay.faults.get("*")
        if relay.next_faults:
            fault = relay.next_faults.pop(0)
        relay.calls.append((method, params))
        if fault == "hang":
            relay.closing.wait()
        elif fault == "bad gateway":
            self.send_error(502)
        elif fault != "cut":
            headers = {"Authorization": self.headers["Authorization"]}
            answer = relay.daemon.post(self.path, json=params, headers=headers)
            relay.closing.wait(relay.delay)
            if fault != "lose the answer":
                self.send_response(answer.status_code)
                self.end_headers()
                changes = relay.next_changes.get(method)
                result = answer.json() | (changes.pop(0) if changes else {})
                self.wfile.write(json.dumps(result).encode())

    def log_message(self, *arguments):
        pass
