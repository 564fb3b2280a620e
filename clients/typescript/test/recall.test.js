/** Search for the model, and its tool in each format. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Unavailable } from "threadmend";
import { AI_SDK, data, FOLLOW_UP, KOFI_AGAIN, QUESTION, ROOT, scene } from "./scene.js";

const CALLS = JSON.parse(readFileSync(data("recall-calls.json"), "utf8"));
const OPENAI = { format: "openai" };
const SCHEMA_OF = {
  anthropic: (tool) => tool.input_schema,
  openai: (tool) => tool.function.parameters,
  "openai-responses": (tool) => tool.parameters,
  "ai-sdk": (tool) => tool.inputSchema["~standard"].jsonSchema.input(),
};
const STEPS_OF = {
  anthropic: (call, result) => [
    { role: "assistant", content: [call] },
    { role: "user", content: [result] },
  ],
  openai: (call, result) => [{ role: "assistant", tool_calls: [call] }, result],
  "openai-responses": (call, result) => [call, result],
  "ai-sdk": (call, result) => [{ role: "assistant", content: [call] }, result],
};

test("recall finds an earlier message", async (t) => {
  const { tm } = await scene(t);
  const found = await tm.turn("slack", QUESTION, {}, (turn) => turn.recall("Which backups failed?", { limit: 1 }));
  const ids = found.matches.map((match) => match.messageId);
  assert.deepEqual(ids, [ROOT]);
  assert.match(found.text, /The backup of db-2 failed/);
});

for (const [format, call] of Object.entries(CALLS)) {
  test(`the tool and its result are in the turn's format (${format})`, async (t) => {
    const { tm } = await scene(t);
    await tm.turn("slack", QUESTION, { format, upToNow: false }, async (turn) => {
      assert.deepEqual(SCHEMA_OF[format](turn.recallTool).required, ["query"]);
      const found = await turn.recallResult(call);
      assert.match(JSON.stringify(found), /The backup of db-2 failed/);
      await turn.add(...STEPS_OF[format](call, found));
    });
    const conversation = await tm.turn("slack", KOFI_AGAIN, OPENAI, (turn) => turn.conversation);
    const result = conversation.find((message) => message.role === "tool");
    assert.equal(result.tool_call_id, "call_1");
    assert.deepEqual([result.content.includes("not kept"), result.content.includes("db-2")], [true, false]);
  });
}

test("the AI SDK's tool runs by itself", async (t) => {
  const { tm } = await scene(t);
  assert.match(
    await tm.turn("slack", QUESTION, AI_SDK, (turn) => turn.recallTool.execute({ query: "backup" })),
    /db-2/,
  );
});

test("the model is told of a bad call, an empty search and an outage", async (t) => {
  const { tm, relay } = await scene(t);
  await tm.turn("slack", QUESTION, OPENAI, async (turn) => {
    const told = async (text) => (await turn.recallResult({ ...CALLS.openai, function: { arguments: text } })).content;
    for (const broken of ['{"query": "ba', "[]", '{"query": 7}', '{"query": " "}']) {
      assert.match(await told(broken), /Nothing was searched/);
    }
    assert.equal(await told('{"query": "zebra"}'), "No earlier message matches.");
    relay.faults.set("turn.recall", "cut");
    assert.match(await told('{"query": "backup"}'), /The search failed/);
    await assert.rejects(turn.recall("backup"), Unavailable);
  });
});

test("the tool needs a format and a call", async (t) => {
  const { tm } = await scene(t);
  await tm.turn("slack", QUESTION, {}, (turn) => assert.throws(() => turn.recallTool, /format/));
  const message = { role: "assistant", tool_calls: [CALLS.openai] };
  await tm.turn("slack", FOLLOW_UP, OPENAI, (turn) => assert.rejects(turn.recallResult(message), TypeError));
});
