"""Asks each model library what it has against a conversation."""

import json
import subprocess
from pathlib import Path

from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

MESSAGE_TYPES = {
    "anthropic": MessageParam,
    "openai": ChatCompletionMessageParam,
    "openai-responses": ResponseInputItemParam,
}
FORMATS = [*MESSAGE_TYPES, "ai-sdk"]


def eager(schema):
    """The libraries declare lists as Iterable, whose items pydantic checks only when read."""
    if isinstance(schema, list | tuple):
        return type(schema)(eager(each) for each in schema)
    if not isinstance(schema, dict):
        return schema
    copy = {key: eager(value) for key, value in schema.items()}
    return copy | {"type": "list"} if copy.get("type") == "generator" else copy


class Libraries:
    def __init__(self):
        self._validators = {
            form: SchemaValidator(eager(TypeAdapter(list[message]).core_schema))
            for form, message in MESSAGE_TYPES.items()
        }
        command = ["node", Path(__file__).with_name("ai-sdk.js")]
        self._node = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def objections(self, form, conversation):
        if form == "ai-sdk":
            print(json.dumps(conversation), file=self._node.stdin, flush=True)
            return json.loads(self._node.stdout.readline())
        try:
            # The APIs refuse unknown fields, which pydantic would drop.
            self._validators[form].validate_python(conversation, strict=True, extra="forbid")
        except ValidationError as error:
            return [str(error)]
        return []

    def close(self):
        self._node.communicate()
