/** What `turn.result` tells a bot about a cut, and about the trigger's files. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { AI_SDK, play, QUESTION } from "./scene.js";

const ATTEMPTS = 15;
const FIRST = { ...QUESTION, ts: "1770000020.000100" };
const WITH_LOG = { ...QUESTION, ts: "1770000030.000100", text: "What does this say?" };

test("the result counts what a cut left out", async (t) => {
  const { client } = await play(t, "slack-long-thread.json");
  const whole = await client.turn("slack", FIRST, { ...AI_SDK, upToNow: false }, (turn) => turn.result);

  const cut = await client.turn("slack", WITH_LOG, { ...AI_SDK, maxChars: 1000 }, (turn) => turn.result);

  const missing = ATTEMPTS - [...JSON.stringify(cut.conversation).matchAll(/Attempt/g)].length;
  assert.ok(missing > 0);
  assert.deepEqual([whole.dropped, whole.omitted, cut.dropped, cut.omitted], [0, 0, missing, 0]);
});

test("the result has the trigger's files", async (t) => {
  const { client } = await play(t, "slack-long-thread.json");

  const [file, ...others] = await client.turn("slack", WITH_LOG, {}, (turn) => turn.result.triggerFiles);

  assert.deepEqual([file.type, file.name, others], ["attachment", "backup.log", []]);
  assert.match(file.path, /^files\//);
});
