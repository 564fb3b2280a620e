/** An answer stands once, however it is posted. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { botWords, CALL, nextConversation, QUESTION, RESULT, SHARED, scene, THREAD } from "./scene.js";

const ANSWER = { role: "assistant", content: [{ type: "text", text: "**Full.** Add a disk." }] };

/** Runs a turn, and gives the bot's words in the next one, which must also have the tool's result once. */
async function wordsAfter(t, listener) {
  const { tm, say, slack } = await scene(t);
  await tm.turn("slack", QUESTION, SHARED, (turn) =>
    listener({
      add: (...messages) => turn.add(...messages),
      post: async (text) => turn.posted(await say(turn, text)),
      edit: async ({ channel, ts }, text) => turn.posted(await slack("chat.update", { channel, ts, text })),
    }),
  );
  await tm.call("threads.sync", { thread: THREAD });
  const conversation = await nextConversation(tm);
  assert.equal(JSON.stringify(conversation).match(/97 percent/g).length, 1);
  return botWords(conversation).join("");
}

for (const parts of [["*Full.* Add a disk."], ["*Full.*", "Add a disk."]]) {
  test(`an answer that is reformatted or split stands as it was posted (${parts.length})`, async (t) => {
    const words = await wordsAfter(t, async ({ add, post }) => {
      await add(CALL, RESULT, ANSWER);
      for (const part of parts) await post(part);
    });
    assert.equal(words, parts.join(""));
  });
}

test("an answer that is streamed before it is added stands once", async (t) => {
  const words = await wordsAfter(t, async ({ add, post, edit }) => {
    await edit(await post("*Full.*"), "*Full.* Add a disk.");
    await add(CALL, RESULT, ANSWER);
  });
  assert.equal(words, "*Full.* Add a disk.");
});

test("a progress post that is edited into the answer keeps the call", async (t) => {
  const words = await wordsAfter(t, async ({ add, post, edit }) => {
    await add(CALL);
    const progress = await post("Looking...");
    await add(RESULT, ANSWER);
    await edit(progress, "*Full.* Add a disk.");
  });
  assert.equal(words, "*Full.* Add a disk.");
});

test("an answer that no post carries is recorded at the end", async (t) => {
  const words = await wordsAfter(t, async ({ add, post }) => {
    await post("Looking...");
    await add(CALL, RESULT, ANSWER);
  });
  assert.equal(words, "Looking...**Full.** Add a disk.");
});
