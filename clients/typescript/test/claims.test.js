import assert from "node:assert/strict";
import { test } from "node:test";
import { Threadmend } from "threadmend";
import { AI_SDK, botWords, eventually, FOLLOW_UP, isAnswered, isGranted, QUESTION, recorded, scene } from "./scene.js";

/** Claims the question as a replica would, once the first claim has run out. */
function takeOver(replica) {
  const params = { platform: "slack", event: QUESTION, claimMs: 60_000 };
  return eventually(async () => (await replica.call("turn.begin", params)).claim === "granted");
}

test("of many replicas with one event, one answers", async (t) => {
  const { tm, say, replay, relay } = await scene(t);
  const listener = () => tm.turn("slack", QUESTION, {}, async (turn) => turn.posted(await say(turn, "Nearly full.")));
  await Promise.all(Array.from({ length: 8 }, listener));
  assert.equal(await listener(), undefined);
  assert.deepEqual(await replay.posts(), ["Nearly full."]);
  assert.equal(relay.sent("turn.commit").length, 1);
});

test("a turn waits for the one before, and sees its answer", async (t) => {
  const { tm, say, relay, replica } = await scene(t);
  let waiting;
  await replica.turn("slack", QUESTION, {}, async (turn) => {
    waiting = tm.turn("slack", FOLLOW_UP, { ...AI_SDK, deadlineMs: 200 }, (next) => next.conversation);
    await eventually(() => relay.sent("turn.begin").length >= 2);
    turn.posted(await say(turn, "Nearly full."));
  });
  assert.deepEqual(botWords(await waiting), ["Nearly full."]);
  assert.equal(new Set(relay.sent("turn.begin").map((params) => params.callId)).size, 1);
});

test("a begin whose answer was lost is repeated, and keeps its claim", async (t) => {
  const { tm, relay } = await scene(t);
  relay.nextFaults.push("lose the answer");
  const outcome = await tm.turn("slack", QUESTION, AI_SDK, async (turn) => [turn.offline, await turn.renew()]);
  assert.deepEqual(outcome, [false, true]);
  assert.ok(await isGranted(tm, FOLLOW_UP));
  const [lost, repeated, other] = relay.sent("turn.begin").map((params) => params.callId);
  assert.deepEqual([repeated === lost, other === lost], [true, false]);
});

test("a begin may take its deadline twice", async (t) => {
  const { relay, settings } = await scene(t);
  relay.faults.set("turn.begin", 1200);
  const tm = new Threadmend({ ...settings, timeoutMs: 100 });
  assert.ok(
    (await tm.call("turn.begin", { platform: "slack", event: QUESTION, claimMs: 1000, deadlineMs: 1000 })).claim,
  );
});

test("a wait has an end", async (t) => {
  const { tm, replica } = await scene(t);
  const wait = () => tm.turn("slack", FOLLOW_UP, { waitMs: 100, deadlineMs: 50 }, assert.fail);
  await assert.rejects(replica.turn("slack", QUESTION, {}, wait), { code: "busy", message: /waitMs/ });
});

test("a claim is renewed for as long as the turn takes", async (t) => {
  const { tm, relay, replica } = await scene(t);
  const outcome = await tm.turn("slack", QUESTION, { claimMs: 900 }, async (turn) => {
    await eventually(() => relay.sent("turn.claim").length >= 4);
    return { replica: await isGranted(replica, QUESTION), ours: await turn.renew() };
  });
  assert.deepEqual(outcome, { replica: false, ours: true });
});

test("a lost claim is seen, and its silence settles nothing", async (t) => {
  const { tm, relay, replica } = await scene(t);
  relay.faults.set("turn.claim", "cut");
  const signal = await tm.turn("slack", QUESTION, { claimMs: 150 }, async (turn) => {
    await takeOver(replica);
    relay.faults.clear();
    await eventually(() => turn.lost);
    assert.equal(await turn.renew(), false);
    return turn.signal;
  });
  assert.match(signal.reason.message, /taken over/);
  assert.deepEqual([await isAnswered(tm, QUESTION), await isGranted(tm, QUESTION)], [false, false]);
});

test("what was posted without the claim is still recorded", async (t) => {
  const { tm, say, relay, replica } = await scene(t);
  relay.faults.set("turn.claim", "cut");
  await tm.turn("slack", QUESTION, { claimMs: 150 }, async (turn) => {
    await takeOver(replica);
    relay.faults.clear();
    await eventually(() => turn.lost);
    turn.posted(await say(turn, "Nearly full."));
  });
  assert.deepEqual(await recorded(tm), ["Nearly full."]);
});
