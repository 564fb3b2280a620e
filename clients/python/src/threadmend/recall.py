"""The recall tool's definition, calls and results in each of the four formats."""

import json
from typing import Any

from .messages import as_json

NAME = "recall"
DESCRIPTION = (
    "Searches the earlier messages of this conversation and its channel, also those that are no "
    "longer shown. Use it when someone refers to something that you cannot see."
)
QUERY = "A question or keywords, in the words that the message would have used."
NOTHING_FOUND = "No earlier message matches."
NO_QUERY = 'Nothing was searched. Call this tool with a text in "query".'
FAILED = "The search failed, so it is not known whether an earlier message matches."


def definition(format: str) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {"query": {"type": "string", "description": QUERY}},
        "required": ["query"],
        "additionalProperties": False,
    }
    named = {"name": NAME, "description": DESCRIPTION}
    match format:
        case "anthropic":
            return named | {"input_schema": schema}
        case "openai":
            return {"type": "function", "function": named | {"parameters": schema}}
        case "openai-responses":
            return {"type": "function", **named, "parameters": schema, "strict": True}
        case _:
            return named | {"inputSchema": schema}


def read_call(format: str, call: Any) -> tuple[str, str | None]:
    """The call's id, and its query unless the model has left that out."""
    match format, as_json(call):
        case (
            ("anthropic", {"id": str(call_id), "input": arguments})
            | ("openai", {"id": str(call_id), "function": {"arguments": arguments}})
            | ("openai-responses", {"call_id": str(call_id), "arguments": arguments})
            | ("ai-sdk", {"toolCallId": str(call_id), "input": arguments})
        ):
            return call_id, _query_in(arguments)
        case _:
            raise TypeError(f"this is no tool call of {format}; pass one call, not its message")


def result(format: str, call_id: str, text: str) -> dict[str, Any]:
    match format:
        case "anthropic":
            return {"type": "tool_result", "tool_use_id": call_id, "content": text}
        case "openai":
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case "openai-responses":
            return {"type": "function_call_output", "call_id": call_id, "output": text}
        case _:
            part = {"type": "tool-result", "toolCallId": call_id, "toolName": NAME}
            return {"role": "tool", "content": [part | {"output": {"type": "text", "value": text}}]}


def _query_in(arguments: Any) -> str | None:
    """OpenAI's arguments are the JSON text that the model wrote, which may be broken."""
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return None
    query = parsed.get("query") if isinstance(parsed, dict) else None
    return query if isinstance(query, str) and query.strip() else None
