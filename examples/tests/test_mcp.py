"""`threadmend mcp`, through the official MCP client."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters

from harness.daemon import Daemon
from harness.fake_slack import FakeSlack
from harness.loopback import PATIENCE_SECONDS


def record(store, key, thread, answer):
    turns = [{"role": "assistant", "content": answer}]
    store.call("turn.commit", thread=thread, sessionKey=key, turns=turns)


@pytest.fixture
def store(tmp_path):
    """Two agents in one data folder. The session of `main` has been reset once."""
    with FakeSlack() as slack:
        main, billing = Daemon(tmp_path, slack), Daemon(tmp_path, slack, agent="billing")
        record(main, "deploys", "slack:C1OPS:1712345678.000100", "We chose the amber cluster")
        main.call("sessions.reset", sessionKey="deploys")
        record(main, "deploys", "slack:C1OPS:1712345678.000100", "The rollout is done")
        record(billing, "invoices", "slack:C1OPS:1712345999.000100", "The amber invoice is paid")
        yield main


def connect(store, *flags, reach=("--all",)):
    arguments = ["mcp", *reach, *flags]
    server = StdioServerParameters(command=store.binary, args=arguments, env=store.env)
    return Client(server, read_timeout_seconds=PATIENCE_SECONDS)


def text_of(result):
    return "".join(block.text for block in result.content)


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, text_of(result)
    return text_of(result)


def test_the_tools_reach_every_agent_and_what_a_reset_archived(store):
    async def scenario():
        async with connect(store) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {"sessions_history", "sessions_list", "sessions_search"} <= tools.keys()
            assert "query" in tools["sessions_search"].input_schema["required"]

            listed = await use(client, "sessions_list")
            assert "deploys" in listed
            assert "invoices" in listed

            active = await use(client, "sessions_history", sessionKey="deploys")
            assert "The rollout is done" in active
            assert "amber cluster" not in active
            family = await use(client, "sessions_history", sessionKey="deploys", includeFamily=True)
            assert family.index("amber cluster") < family.index("The rollout is done")

            found = await use(client, "sessions_search", query="AMBER")
            assert "amber cluster" in found
            assert "amber invoice" in found

    asyncio.run(scenario())


def test_the_agent_flag_confines_every_tool(store):
    attempts = [
        ("sessions_list", {}),
        ("sessions_list", {"agentId": "main"}),
        ("sessions_history", {"sessionKey": "deploys"}),
        ("sessions_history", {"sessionKey": "deploys", "agentId": "main"}),
        ("sessions_search", {"query": "rollout"}),
        ("sessions_search", {"query": "rollout", "agent": "main"}),
    ]

    async def answers(*flags):
        async with connect(store, *flags) as client:
            return [text_of(await client.call_tool(*attempt)) for attempt in attempts]

    def reveals_main(attempt, answer):
        return ("deploys" if attempt[0] == "sessions_list" else "rollout is done") in answer

    # Without the flag each attempt succeeds, so the flag is what stops it.
    for attempt, answer in zip(attempts, asyncio.run(answers()), strict=True):
        assert reveals_main(attempt, answer), (attempt, answer)
    for attempt, answer in zip(attempts, asyncio.run(answers("--agent", "billing")), strict=True):
        assert not reveals_main(attempt, answer), (attempt, answer)


def test_a_confined_agent_still_reads_its_own_sessions(store):
    async def scenario():
        async with connect(store, "--agent", "billing") as client:
            assert "invoices" in await use(client, "sessions_list")
            assert "is paid" in await use(client, "sessions_history", sessionKey="invoices")
            assert "amber invoice" in await use(client, "sessions_search", query="amber")

    asyncio.run(scenario())


def test_the_tools_read_only_as_far_as_a_flag_allows(store):
    record(store, "dm", "slack:D1KOFI", "Your amber badge is ready")

    async def found(*reach):
        async with connect(store, reach=reach) as client:
            return await use(client, "sessions_search", query="amber")

    everything, in_channel, nothing = (
        asyncio.run(found(*reach))
        for reach in (["--all"], ["--thread", "slack:C1OPS:1712345678.000100"], [])
    )
    assert ("amber cluster" in everything, "amber badge" in everything) == (True, True)
    assert ("amber cluster" in in_channel, "amber badge" in in_channel) == (True, False)
    assert ("amber cluster" in nothing, "amber badge" in nothing) == (False, False)
    assert "--thread" in nothing
