"""Two parallel tool calls and their results, as each library's users record them."""

HOSTS = {"call_1": "db-2", "call_2": "db-3"}
OUTPUTS = {"call_1": "97 percent", "call_2": "41 percent"}


def arguments(call):
    return f'{{"host": "{HOSTS[call]}"}}'


ANTHROPIC = [
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Two hosts, so two calls.", "signature": "c2ln"},
            {"type": "text", "text": "Let me look."},
            *(
                {"type": "tool_use", "id": call, "name": "disk", "input": {"host": host}}
                for call, host in HOSTS.items()
            ),
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "call_1", "content": OUTPUTS["call_1"]},
            {
                "type": "tool_result",
                "tool_use_id": "call_2",
                "content": [{"type": "text", "text": OUTPUTS["call_2"]}],
                "is_error": True,
            },
        ],
    },
]

OPENAI = [
    {
        "role": "assistant",
        "content": None,
        "refusal": None,
        "tool_calls": [
            {
                "id": call,
                "type": "function",
                "function": {"name": "disk", "arguments": arguments(call)},
            }
            for call in HOSTS
        ],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": OUTPUTS["call_1"]},
    {
        "role": "tool",
        "tool_call_id": "call_2",
        "content": [{"type": "text", "text": OUTPUTS["call_2"]}],
    },
]

RESPONSES = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Let me look.", "annotations": []}],
    },
    *(
        {"type": "function_call", "call_id": call, "name": "disk", "arguments": arguments(call)}
        for call in HOSTS
    ),
    *({"type": "function_call_output", "call_id": call, "output": OUTPUTS[call]} for call in HOSTS),
]

AI_SDK = [
    {
        "role": "assistant",
        "content": [
            {"type": "reasoning", "text": "Two hosts, so two calls."},
            *(
                {
                    "type": "tool-call",
                    "toolCallId": call,
                    "toolName": "disk",
                    "input": {"host": host},
                }
                for call, host in HOSTS.items()
            ),
        ],
    },
    {
        "role": "tool",
        "content": [
            {"type": "tool-result", "toolCallId": call, "toolName": "disk", "output": output}
            for call, output in {
                "call_1": {"type": "text", "value": OUTPUTS["call_1"]},
                "call_2": {"type": "json", "value": {"used": OUTPUTS["call_2"]}},
            }.items()
        ],
    },
]

TOOL_TURNS = {
    "anthropic": ANTHROPIC,
    "openai": OPENAI,
    "openai-responses": RESPONSES,
    "ai-sdk": AI_SDK,
}
