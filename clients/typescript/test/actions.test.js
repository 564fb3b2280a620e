/** Clicks, commands and reactions. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { AI_SDK, CALL, click, data, play, QUESTION, RESULT, scene } from "./scene.js";

const CASES = JSON.parse(readFileSync(data("actions.json"), "utf8"));

async function assertIsPlaced(tm, { name, platform, event, thread, where, text }) {
  const turn = await tm.turn(platform, event, { ...AI_SDK, inThread: true }, (turn) => turn);
  assert.deepEqual([turn.thread, turn.where], [thread, where], name);
  assert.ok(JSON.stringify(turn.conversation.at(-1)).includes(text), name);
  return turn;
}

for (const platform of ["slack", "discord"]) {
  test(`an action is answered once, and in its place (${platform})`, async (t) => {
    const { client } = await play(t, `${platform}-thread.json`);
    for (const each of CASES.filter((each) => each.platform === platform)) {
      assert.match((await assertIsPlaced(client, each)).trigger, /^action-/);
      await client.turn(platform, each.event, {}, assert.fail);
    }
  });
}

test("an action is placed without the daemon, and its token stays here", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  for (const each of CASES) assert.ok((await assertIsPlaced(tm, each)).offline);
  assert.doesNotMatch(JSON.stringify(relay.calls), /interaction-secret/);
});

test("an action with no place is refused", async (t) => {
  const { tm } = await scene(t);
  const inAModal = { ...click(), channel: undefined };
  await assert.rejects(tm.turn("slack", inAModal, {}, assert.fail), /in no conversation/);
});

test("a click finds the call that waits for approval", async (t) => {
  const { tm, say } = await scene(t);
  const { ts } = await tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    await turn.add(CALL);
    return turn.posted(await say(turn, "May I look?"));
  });
  const pending = await tm.turn("slack", click(ts), AI_SDK, async (turn) => {
    await turn.add(RESULT);
    return turn.pending;
  });
  assert.deepEqual(pending, [{ id: "call_1", name: "disk", input: { host: "db-2" } }]);
  assert.deepEqual(await tm.turn("slack", click(ts, { user: "U0KOFI" }), {}, (turn) => turn.pending), []);
});
