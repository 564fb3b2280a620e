/** Who is shown a turn's tool calls, results and reasoning. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { AI_SDK, botWords, CALL, FOLLOW_UP, KOFI_AGAIN, QUESTION, RESULT, scene } from "./scene.js";

const REASONING = {
  type: "reasoning",
  text: "I should look at the disk.",
  providerOptions: { anthropic: { signature: "c2ln" } },
};
// A commit without a batch stands where its post does, which is after all that was recorded.
const AFTER_THE_POST = { ...FOLLOW_UP, ts: "1770000060.000100" };

for (const ending of ["committed", "abandoned", "offline"]) {
  for (const share of [false, true]) {
    test(`another person sees the steps only if they are shared (${ending}, ${share})`, async (t) => {
      const { tm, say, relay } = await scene(t);
      if (ending === "offline") relay.faults.set("turn.begin", "cut");
      await tm.turn("slack", QUESTION, { ...AI_SDK, share }, async (turn) => {
        turn.add(CALL, RESULT);
        turn.posted(await say(turn, "Nearly full."));
        if (ending === "abandoned") turn.abandon();
      });
      relay.faults.clear();

      const conversation = await tm.turn("slack", AFTER_THE_POST, AI_SDK, (turn) => turn.conversation);

      assert.equal(JSON.stringify(conversation).includes("97 percent"), share);
      assert.match(botWords(conversation).at(-1), /Nearly full/);
    });
  }
}

test("the asker sees the steps, and the reasoning only on request", async (t) => {
  const { tm, say } = await scene(t);
  const thoughtfulCall = { ...CALL, content: [REASONING, ...CALL.content] };
  await tm.turn("slack", QUESTION, { ...AI_SDK, upToNow: false }, async (turn) => {
    turn.add(thoughtfulCall, RESULT);
    turn.posted(await say(turn, "Nearly full."));
  });
  const stepsWith = (options) =>
    tm.turn("slack", KOFI_AGAIN, { ...AI_SDK, ...options }, (turn) => {
      turn.abandon();
      return turn.conversation.slice(1, 3);
    });

  assert.deepEqual(await stepsWith({}), [CALL, RESULT]);
  assert.deepEqual(await stepsWith({ keepReasoning: true }), [thoughtfulCall, RESULT]);
});
