"""A model behind the APIs of Anthropic, OpenAI and Gemini. It keeps prompts, and numbers answers.

Like the real ones, it thinks before each reply, and refuses what breaks its provider's rules.
"""

import json
from dataclasses import dataclass, field
from itertools import takewhile

from aiohttp import web

from .loopback import Hold, Server
from .prompt import from_anthropic, from_chat_completions, from_responses
from .provider_rules import Thinking, objections
from .streaming import events_of

THOUGHT = "Let me think about that."


@dataclass
class Reply:
    """A call of `tool` if there is one, and otherwise `text`."""

    id: str
    text: str
    tool: str | None = None
    input: dict = field(default_factory=dict)


class FakeModel(Server):
    def __init__(self):
        self.prompts = []
        # The prompt that led to each answer, by the answer's text.
        self.prompt_for = {}
        # The reason for each request that was refused.
        self.refusals = []
        # Set this, and the next reply calls the bot's first tool.
        self.wants_tool = False
        # The names of the tools that the next replies call, one each.
        self.next_tools = []
        # Set this, and it is the next answer.
        self.next_text = None
        # Set this to a function of the prompt and the reply's id, and it makes all replies.
        self.script = None
        self.thinking = Hold()
        # Holds only a request that ends with a tool's result.
        self.reading_a_result = Hold()

    def routes(self):
        return [
            self._route("/v1/messages", AnthropicMessages),
            self._route("/v1/chat/completions", ChatCompletions),
            self._route("/v1/responses", Responses),
            self._route("/v1beta/openai/chat/completions", Gemini),
        ]

    def _route(self, path, api):
        async def handle(request):
            body = await request.json()
            if reason := "; ".join(api.objections(body)):
                self.refusals.append(reason)
                error = {"type": "invalid_request_error", "message": reason}
                return web.json_response({"type": "error", "error": error}, status=400)
            prompt = api.read(body)
            reply = self._reply_to(prompt)
            if prompt.parts[-1].kind == "result":
                await self.reading_a_result.passed()
            await self.thinking.passed()
            answer = {"id": reply.id, "model": body["model"]} | api.write(reply, body)
            if body.get("stream"):
                return web.Response(text=events_of(answer), content_type="text/event-stream")
            return web.json_response(answer)

        return web.post(path, handle)

    def _reply_to(self, prompt):
        self.prompts.append(prompt)
        number = len(self.prompts)
        tool = prompt.tools[0] if self.wants_tool else None
        if self.next_tools:
            tool = self.next_tools.pop(0)
        reply = Reply(f"reply_{number}", f"Answer number {number}.", tool)
        self.wants_tool = False
        if self.next_text and not tool:
            reply.text, self.next_text = self.next_text, None
        if self.script:
            reply = self.script(prompt, reply.id)
        self.prompt_for[reply.text] = prompt
        return reply


class AnthropicMessages:
    read = staticmethod(from_anthropic)

    @staticmethod
    def objections(request):
        return objections("anthropic", request["messages"], thinking=thinking_for(request))

    @staticmethod
    def write(reply, request):
        thought = thinking_for(request).sign(request["messages"], THOUGHT)
        call = {
            "type": "tool_use",
            "id": f"call_{reply.id}",
            "name": reply.tool,
            "input": reply.input,
        }
        return {
            "type": "message",
            "role": "assistant",
            "content": [thought, call if reply.tool else {"type": "text", "text": reply.text}],
            "stop_reason": "tool_use" if reply.tool else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }


def thinking_for(request):
    return Thinking(request.get("system"), request.get("tools"))


class ChatCompletions:
    """This API keeps the model's reasoning to itself."""

    read = staticmethod(from_chat_completions)

    @staticmethod
    def objections(request):
        return objections("openai", request["messages"])

    @staticmethod
    def write(reply, _request):
        message = {"role": "assistant", "content": reply.text, "refusal": None, "annotations": []}
        if reply.tool:
            function = {"name": reply.tool, "arguments": json.dumps(reply.input)}
            call = {"id": f"call_{reply.id}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        reason = "tool_calls" if reply.tool else "stop"
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return {"object": "chat.completion", "created": 1, "choices": [choice]}


class Gemini(ChatCompletions):
    """It signs each call, and wants those since the user's last message back with that."""

    @staticmethod
    def objections(request):
        this_turn = takewhile(lambda message: message["role"] != "user", request["messages"][::-1])
        calls = [call for message in this_turn for call in message.get("tool_calls", [])]
        unsigned = [call["id"] for call in calls if "extra_content" not in call]
        missing = [f"{call_id} is missing a thought_signature" for call_id in unsigned]
        return [*ChatCompletions.objections(request), *missing]

    @staticmethod
    def write(reply, request):
        completion = ChatCompletions.write(reply, request)
        for call in completion["choices"][0]["message"].get("tool_calls", []):
            call["extra_content"] = {"google": {"thought_signature": f"signed-{reply.id}"}}
        return completion


class Responses:
    read = staticmethod(from_responses)

    @staticmethod
    def objections(request):
        return objections("openai-responses", request["input"])

    @staticmethod
    def write(reply, _request):
        reasoning = {"type": "reasoning", "id": f"rs_{reply.id}", "summary": []}
        if reply.tool:
            item = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}"}
            item |= {"name": reply.tool, "arguments": json.dumps(reply.input)}
        else:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            item = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant"}
            item |= {"phase": "final_answer", "content": [text]}
        output = [reasoning, item | {"status": "completed"}]
        return {"object": "response", "created_at": 1, "status": "completed", "output": output}
