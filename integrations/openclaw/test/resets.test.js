import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { host, refusal, SESSION } from "./host.js";

const reset = (params) => [["sessions.reset", { ...SESSION, ...params }]];

for (const [outcome, reasons, calls] of [
  ["leaves out what came before", ["new", "reset", "deleted"], reset({ after: "101.0" })],
  ["adopts the thread again", ["idle", "daily"], reset({})],
  ["is no reset", ["compaction", "shutdown", "restart", "unknown"], []],
]) {
  for (const reason of reasons) {
    test(`an end for the reason "${reason}" ${outcome}`, async (t) => {
      const claw = await host(t);
      claw.receive("101.0");
      await claw.end(reason);
      assert.deepEqual(claw.calls, calls);
    });
  }
}

test("when a channel's session expires, what was answered stays out", async (t) => {
  const claw = await host(t);
  const key = "agent:main:slack:channel:c01";
  const receive = (messageId) =>
    claw.hooks.message_received({ messageId, sessionKey: key }, { channelId: "slack", conversationId: "channel:C01" });
  receive("101.0");
  await claw.end("daily", key);
  assert.deepEqual(claw.calls, [], "with no answer known, the session goes on");
  await claw.prompt("run", key);
  await claw.hooks.agent_end({ success: true }, { sessionKey: key, runId: "run" });
  receive("102.0");
  await claw.end("daily", key);
  const params = { thread: "slack:C01", sessionKey: `openclaw:${key}`, after: "101.0" };
  assert.deepEqual(claw.calls.at(-1), ["sessions.reset", params]);
});

test("the next turn waits for a reset", async (t) => {
  const claw = await host(t);
  let during;
  claw.answers["sessions.reset"] = async () => {
    await sleep(100);
    during = claw.methods();
    return {};
  };
  claw.receive("101.0");
  await Promise.all([claw.end("idle"), claw.prompt()]);
  assert.deepEqual(during, ["sessions.reset"]);
  assert.deepEqual(claw.methods(), ["sessions.reset", "turn.begin"]);
});

test("a batch from before a reset is not committed", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  await claw.prompt();
  await claw.end("reset");
  await claw.finish();
  assert.deepEqual(claw.methods(), ["turn.begin", "sessions.reset"]);
});

test("after a restart a thread's key is enough, and one that the daemon lacks is no trouble", async (t) => {
  const claw = await host(t);
  claw.answers["sessions.reset"] = refusal(404, "not_found");
  await claw.end("reset");
  await claw.end("reset", "agent:main:main");
  assert.deepEqual(claw.calls, [["sessions.reset", { sessionKey: SESSION.sessionKey }]]);
  assert.deepEqual(claw.log, []);
});
