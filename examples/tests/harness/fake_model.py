"""A model behind the APIs of Anthropic and OpenAI. It keeps prompts, and numbers its answers."""

from dataclasses import dataclass

from aiohttp import web

from .loopback import Hold, Server
from .prompt import from_anthropic, from_chat_completions, from_responses


@dataclass
class Reply:
    """A call of `tool` if there is one, and otherwise `text`."""

    id: str
    text: str
    tool: str | None


class FakeModel(Server):
    def __init__(self):
        self.prompts = []
        # The prompt that led to each answer, by the answer's text.
        self.prompt_for = {}
        # Set this, and the next reply calls the bot's first tool.
        self.wants_tool = False
        # Set this, and it is the next answer.
        self.next_text = None
        self.thinking = Hold()

    def routes(self):
        return [
            self._route("/v1/messages", from_anthropic, as_anthropic),
            self._route("/v1/chat/completions", from_chat_completions, as_chat_completion),
            self._route("/v1/responses", from_responses, as_response),
        ]

    def _route(self, path, read, write):
        async def handle(request):
            body = await request.json()
            prompt = read(body)
            if fault := prompt.fault():
                error = {"type": "invalid_request_error", "message": fault}
                return web.json_response({"type": "error", "error": error}, status=400)
            reply = self._reply_to(prompt)
            await self.thinking.passed()
            return web.json_response({"id": reply.id, "model": body["model"]} | write(reply))

        return web.post(path, handle)

    def _reply_to(self, prompt):
        self.prompts.append(prompt)
        number = len(self.prompts)
        tool = prompt.tools[0] if self.wants_tool else None
        reply = Reply(f"reply_{number}", f"Answer number {number}.", tool)
        self.wants_tool = False
        if self.next_text and not tool:
            reply.text, self.next_text = self.next_text, None
        self.prompt_for[reply.text] = prompt
        return reply


def as_anthropic(reply):
    call = {"type": "tool_use", "id": f"call_{reply.id}", "name": reply.tool, "input": {}}
    return {
        "type": "message",
        "role": "assistant",
        "content": [call if reply.tool else {"type": "text", "text": reply.text}],
        "stop_reason": "tool_use" if reply.tool else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def as_chat_completion(reply):
    message = {"role": "assistant", "content": None if reply.tool else reply.text, "refusal": None}
    if reply.tool:
        function = {"name": reply.tool, "arguments": "{}"}
        call = {"id": f"call_{reply.id}", "type": "function", "function": function}
        message["tool_calls"] = [call]
    reason = "tool_calls" if reply.tool else "stop"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {"object": "chat.completion", "created": 1, "choices": [choice]}


def as_response(reply):
    if reply.tool:
        item = {"type": "function_call", "call_id": f"call_{reply.id}"}
        item |= {"name": reply.tool, "arguments": "{}"}
    else:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    item |= {"id": f"item_{reply.id}", "status": "completed"}
    return {"object": "response", "created_at": 1, "status": "completed", "output": [item]}
