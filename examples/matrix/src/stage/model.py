"""A stand-in for OpenAI's API. It keeps each prompt, and says how much of it there was.

Like the real one, it refuses a conversation that breaks the provider's rules.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .prompt import Line, read_lines
from .provider_rules import objections


@dataclass(frozen=True)
class Exchange:
    at: float
    lines: list[Line]
    # No two answers are the same, so a post shows which prompt led to it. None for a tool call.
    answer: str | None


class Model:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        # The reason for each request that was refused.
        self.refusals: list[str] = []
        self.thinking_seconds = 0.0
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler_for(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def prompt_for(self, answer: str) -> list[Line]:
        return next(each.lines for each in self.exchanges if each.answer == answer)

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        """Calls the bot's clock for a question about the time, and otherwise answers."""
        lines = read_lines(request["messages"])
        wants_clock = lines[-1].kind == "user" and "time" in lines[-1].text
        with self._lock:
            number = 1 + sum(each.answer is not None for each in self.exchanges)
            answer = None if wants_clock else answer_to(lines, number)
            self.exchanges.append(Exchange(time.time(), lines, answer))
            call_id = f"call_{len(self.exchanges)}"
        if answer is None:
            function = {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}
            call = {"id": call_id, "type": "function", "function": function}
            return {"role": "assistant", "tool_calls": [call]}
        time.sleep(self.thinking_seconds)
        return {"role": "assistant", "content": answer}


def answer_to(lines: list[Line], number: int) -> str:
    count = sum(line.kind in ("user", "assistant") for line in lines)
    return f"Answer {number}. Messages that I can see: {count}."


def handler_for(model: Model) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = int(self.headers["Content-Length"])
            # The bot may be killed while it asks, or while it waits.
            with suppress(ConnectionError):
                if len(request := self.rfile.read(length)) == length:
                    self.answer(json.loads(request))

        def answer(self, request: dict[str, Any]) -> None:
            if reason := "; ".join(objections("openai", request["messages"])):
                model.refusals.append(reason)
                self.send_json(400, {"error": {"type": "invalid_request_error", "message": reason}})
            else:
                self.send_json(200, {"choices": [{"index": 0, "message": model.reply(request)}]})

        def send_json(self, status: int, body: dict[str, Any]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler
