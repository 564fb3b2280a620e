/** A turn that runs for a while: steps that survive, and people who go on talking. */

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AI_SDK,
  CALL,
  click,
  isGranted,
  KOFI_AGAIN,
  QUESTION,
  RESULT,
  ROOT,
  recorded,
  scene,
  transcript,
} from "./scene.js";

const heard = (turn) => JSON.stringify(turn.conversation);

test("a burst gets one answer", async (t) => {
  const { tm, relay } = await scene(t);
  assert.match(await tm.turn("slack", QUESTION, { ...AI_SDK, settleMs: 10 }, heard), /Since when/);
  assert.equal(await isGranted(tm, KOFI_AGAIN), false);
  assert.equal(relay.sent("turn.begin")[0].settleMs, 10);
});

test("a bot may answer each message by itself", async (t) => {
  const { tm } = await scene(t);
  assert.doesNotMatch(await tm.turn("slack", QUESTION, { ...AI_SDK, upToNow: false }, heard), /Since when/);
  assert.ok(await isGranted(tm, KOFI_AGAIN));
});

test("steps are stored at once, and the next try resumes", async (t) => {
  const { tm, replica } = await scene(t);
  const first = await tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    await turn.add(CALL, RESULT);
    assert.match(await transcript(replica), /97 percent/);
    turn.abandon();
    return turn;
  });
  const second = await tm.turn("slack", QUESTION, AI_SDK, (turn) => turn);
  assert.deepEqual([first.resumed, second.resumed], [false, true]);
  assert.match(heard(second), /97 percent/);
});

for (const fault of ["cut", "lose the answer"]) {
  test(`steps wait for the daemon, and arrive once and in order (${fault})`, async (t) => {
    const { tm, say, relay } = await scene(t);
    await tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
      relay.faults.set("*", fault);
      await turn.add(CALL);
      await turn.add(RESULT);
      await turn.posted(await say(turn, "Nearly full."));
    });
    relay.faults.clear();
    assert.ok(await tm.flush());
    assert.deepEqual((await transcript(tm)).match(/97 percent|Nearly full/g), ["97 percent", "Nearly full"]);
  });
}

test("a refused step rejects, and the later ones are recorded", async (t) => {
  const { tm } = await scene(t);
  const refused = tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    await assert.rejects(turn.add(RESULT), /call_1/);
    await turn.add(CALL, RESULT);
  });
  await assert.rejects(refused, { code: "invalid_params" });
  assert.equal((await transcript(tm)).match(/97 percent/g).length, 1);
});

test("a refresh takes in the news, and the turn goes on", async (t) => {
  const { tm, say, relay, replica } = await scene(t);
  const { batchId } = await tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    await turn.add(CALL, RESULT, { role: "assistant", content: "Written too early." });
    assert.equal(await turn.refresh(), false);
    await replica.call("turn.begin", { platform: "slack", event: click(ROOT, { label: "Stop" }) });
    relay.nextFaults.push("cut", "lose the answer");
    assert.ok(await turn.refresh());
    assert.match(heard(turn), /97 percent.*Stop/);
    assert.deepEqual([await turn.refresh(), await turn.renew(), turn.triggerChange], [false, true, undefined]);
    await turn.add({ role: "assistant", content: "Stopped." });
    await turn.posted(await say(turn, "Stopped."));
    return turn.result;
  });
  assert.deepEqual(await recorded(tm), ["Stopped."]);
  assert.equal(relay.sent("turn.commit")[0].batchId, batchId);
});

test("a refresh without the daemon has no news", async (t) => {
  const { tm, relay, logged } = await scene(t);
  relay.faults.set("turn.refresh", "cut");
  assert.equal(await tm.turn("slack", QUESTION, {}, (turn) => turn.refresh()), false);
  assert.match(logged.join(), /was not refreshed/);
});
