"""A bot that takes turns through the daemon. It checks each one, and counts its requests."""

import json
import time
from statistics import mean

from harness.daemon import Daemon
from harness.fake_slack import FakeSlack
from harness.measure import expect, line
from harness.store import Json
from harness.workspace import BOT_TEXT, Conversation

FORMAT = "anthropic"
# Of the workspace's messages, in the 50,000 characters that a cut leaves at the least.
FEWEST_AFTER_A_CUT = 100


def _step(index: int) -> Json:
    """A tool's call and then its result of 2 kB, in turn."""
    call_id = f"call_{index // 2}"
    if index % 2:
        result = {"type": "tool_result", "tool_use_id": call_id, "content": "97% full. " * 200}
        return {"role": "user", "content": [result]}
    call = {"type": "tool_use", "id": call_id, "name": "disk", "input": {"host": "db-2"}}
    return {"role": "assistant", "content": [call]}


class Bot:
    def __init__(self, daemon: Daemon, slack: FakeSlack) -> None:
        self._daemon, self._slack, self._workspace = daemon, slack, slack.workspace
        self._requests_by_turn: list[int] = []

    def join(self, conversation: Conversation) -> str:
        """Has all of it adopted and acknowledged, and gives the session's id."""
        name = conversation.name
        synced = self._daemon.call("threads.sync", thread=name, deadlineMs=600_000)
        expect("the sync", (synced["status"], synced["adopted"]), ("complete", len(conversation)))
        self._daemon.call("turn.commit", thread=name, seenThrough=conversation.newest)
        return str(synced["sessionId"])

    def turn_with_block(self, conversation: Conversation) -> float:
        """The turn of a bot with a store of its own, which asks for what it has not seen."""
        name = conversation.name
        unseen, trigger = self._workspace.reply(conversation), self._workspace.reply(conversation)
        turns = [
            {"role": "user", "content": "Is it done?", "messageId": trigger},
            {"role": "assistant", "content": BOT_TEXT},
        ]
        began = self._start()
        batch = self._daemon.call("turn.begin", thread=name, trigger=trigger)
        commit = self._daemon.call(
            "turn.commit", thread=name, batchId=batch["batchId"], turns=turns
        )
        seconds = self._stop(began)
        offered = [message["origin"]["messageId"] for message in batch["messages"]]
        expect("the batch", (batch["status"], offered), ("complete", [unseen]))
        expect("recorded turns", commit["recorded"], len(turns))
        self._workspace.bot_reply(conversation)
        return seconds

    def turn_with_format(self, conversation: Conversation) -> float:
        """The turn of a bot with no store, which asks for the whole conversation."""
        name = conversation.name
        question = f"Is step {len(conversation)} done?"
        trigger = self._workspace.reply(conversation, question)
        began = self._start()
        batch = self._daemon.call("turn.begin", thread=name, trigger=trigger, format=FORMAT)
        answer = self._workspace.bot_reply(conversation)
        turns = [{"role": "assistant", "content": BOT_TEXT, "messageId": answer}]
        commit = self._daemon.call(
            "turn.commit", thread=name, batchId=batch["batchId"], format=FORMAT, turns=turns
        )
        seconds = self._stop(began)
        expect("the status", batch["status"], "complete")
        expect("the trigger is last", question in json.dumps(batch["conversation"][-1]), True)
        given = json.dumps(batch["conversation"]).count("<message ")
        fewest = min(len(conversation) // 2, FEWEST_AFTER_A_CUT)
        expect(f"{given} messages given, and at least {fewest}", given >= fewest, True)
        expect("recorded turns", commit["recorded"], len(turns))
        return seconds

    def turn_with_steps(self, conversation: Conversation, steps: int) -> float:
        """A claimed turn, as the clients take it: each step is recorded by a call of its own."""
        question = f"Is step {len(conversation)} done?"
        trigger = self._workspace.reply(conversation, question)
        named = {"thread": conversation.name, "format": FORMAT}
        began = time.perf_counter()
        batch = self._daemon.call(
            "turn.begin", **named, trigger=trigger, claimMs=600_000, deadlineMs=120_000
        )
        named["batchId"] = batch["batchId"]
        recorded = sum(
            self._daemon.call("turn.record", **named, index=index, turns=[_step(index)])["recorded"]
            for index in range(steps)
        )
        answer = self._workspace.bot_reply(conversation)
        turns = [{"role": "assistant", "content": BOT_TEXT, "messageId": answer}]
        recorded += self._daemon.call("turn.commit", **named, turns=turns)["recorded"]
        seconds = time.perf_counter() - began
        expect("the turn", (batch["status"], batch["claim"]), ("complete", "granted"))
        expect("the trigger is last", question in json.dumps(batch["conversation"][-1]), True)
        expect("recorded turns", recorded, steps + 1)
        return seconds

    def requests_figure(self, work: str, peer: str = "") -> str:
        """Covers the turns since this was last asked."""
        counts, self._requests_by_turn = self._requests_by_turn, []
        remark = f"at most {max(counts)} (n={len(counts)})"
        return line(f"{work}, requests a turn", f"{mean(counts):.2f}", peer, remark)

    def _start(self) -> float:
        self._slack.take_requests()
        return time.perf_counter()

    def _stop(self, began: float) -> float:
        seconds = time.perf_counter() - began
        self._requests_by_turn.append(self._slack.take_requests().total())
        return seconds
