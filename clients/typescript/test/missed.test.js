/** Turns for the mentions that nobody answered. Kofi has asked twice, and Ines once between. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { Unavailable } from "threadmend";
import { AI_SDK, FOLLOW_UP, KOFI_AGAIN, nextConversation, QUESTION, ROOT, recorded, scene, THREAD } from "./scene.js";

/** The recording is older than the default of a day. */
const EVER = { maxAgeMs: 1_500_000_000_000 };
const [KOFI, INES] = [QUESTION.ts, FOLLOW_UP.ts];

async function listed(client, options = EVER) {
  const all = [];
  for await (const missed of client.missedTurns(options)) all.push(missed);
  return all;
}

async function sceneWithMentions(t) {
  const parts = await scene(t, "slack-mentions.json");
  const { replica, say, slack } = parts;
  await replica.call("threads.sync", { thread: THREAD });

  /** Answers all that is missed, and gives the turns' triggers. */
  async function catchUp(client, options) {
    const triggers = [];
    for await (const missed of client.missedTurns({ ...EVER, ...options })) {
      await missed.turn(async (turn) => {
        await turn.posted(await say(turn, `About ${turn.trigger}.`));
        triggers.push(turn.trigger);
      });
    }
    return triggers;
  }

  async function claimAndDie(claimMs) {
    const params = { thread: THREAD, trigger: KOFI, upToNow: true, ownPosts: true, claimMs };
    assert.equal((await replica.call("turn.begin", params)).claim, "granted");
  }

  const postUnrecorded = () => slack("chat.postMessage", { channel: "C0OPS", thread_ts: ROOT, text: "At 97 percent." });
  return { ...parts, catchUp, claimAndDie, postUnrecorded };
}

test("each asker gets one turn, oldest first", async (t) => {
  const { tm, say } = await sceneWithMentions(t);
  const heard = [];
  for await (const missed of tm.missedTurns({ ...AI_SDK, ...EVER })) {
    await missed.turn(async (turn) => {
      assert.deepEqual([turn.where, turn.channel], [{ channel: "C0OPS", thread_ts: ROOT }, "C0OPS"]);
      assert.match(JSON.stringify(turn.conversation), /Since when/);
      heard.push(`${missed.mention.author.name} ${turn.trigger}`);
      await turn.posted(await say(turn, `Answer ${heard.length}.`));
    });
  }
  assert.deepEqual(heard, [`Kofi ${KOFI}`, `Ines ${INES}`]);
  assert.deepEqual(await recorded(tm), ["Answer 1.", "Answer 2."]);
  assert.deepEqual(await listed(tm), []);
});

test("without upToNow the asker's last mention is the trigger", async (t) => {
  const { tm, catchUp } = await sceneWithMentions(t);
  assert.deepEqual(await catchUp(tm, { upToNow: false }), [KOFI_AGAIN.ts, INES]);
  assert.deepEqual(await listed(tm), []);
});

test("two replicas answer each mention once", async (t) => {
  t.mock.method(console, "warn", () => {});
  const { tm, replica, replay, catchUp } = await sceneWithMentions(t);
  const triggers = await Promise.all([catchUp(tm), catchUp(replica)]);
  assert.deepEqual(triggers.flat().sort(), [KOFI, INES]);
  assert.equal((await replay.posts()).length, 2);
});

test("a dead replica's claim is waited out", async (t) => {
  const { tm, catchUp, claimAndDie } = await sceneWithMentions(t);
  await claimAndDie(1500);
  assert.deepEqual(await catchUp(tm), [KOFI, INES]);
});

test("a claim that outlasts the wait is logged and skipped", async (t) => {
  const { tm, logged, catchUp, claimAndDie } = await sceneWithMentions(t);
  await claimAndDie(60_000);
  assert.deepEqual(await catchUp(tm, { waitMs: 0, deadlineMs: 100 }), []);
  assert.equal(logged.filter((line) => line.includes("is left unanswered")).length, 2);
});

test("an answer that was not recorded is not given again", async (t) => {
  const { tm, logged, postUnrecorded } = await sceneWithMentions(t);
  await postUnrecorded();
  assert.deepEqual([await listed(tm), await listed(tm)], [[], []]);
  assert.equal(logged.filter((line) => line.startsWith(`${INES} in ${THREAD} is passed over`)).length, 1);
});

test("nor is one that was posted after the listing", async (t) => {
  const { tm, postUnrecorded } = await sceneWithMentions(t);
  const [missed] = await listed(tm);
  await postUnrecorded();
  await missed.turn(assert.fail);
  assert.ok(await nextConversation(tm));
});

test("it goes on until the pass has finished, and logs the gaps", async (t) => {
  const { tm, relay, logged } = await sceneWithMentions(t);
  const uncheckedReasons = [{ thread: "t", reason: { code: "forbidden", message: "invite the bot" } }];
  const last = { finished: true, notCovered: ["Old threads."], uncheckedReasons };
  relay.nextChanges.set("threads.missed", [{ missed: [], finished: false }, { finished: false }, last]);

  const triggers = (await listed(tm)).map((missed) => missed.mention.messageId);
  assert.deepEqual(triggers, [KOFI, INES]);
  assert.match(logged.join("\n"), /^.*Old threads\.\n.*t \(invite the bot\)$/);
});

test("it waits through a restart, and never answers offline", async (t) => {
  const { tm, relay } = await sceneWithMentions(t);
  relay.nextFaults.push("cut", "cut");
  const [missed] = await listed(tm);
  relay.faults.set("*", "cut");
  await assert.rejects(missed.turn(assert.fail), Unavailable);
  await assert.rejects(listed(tm), Unavailable);
});

test("options narrow it, and wrong ones are refused", async (t) => {
  const { tm, catchUp } = await sceneWithMentions(t);
  assert.deepEqual([await listed(tm, {}), await listed(tm, { ...EVER, platform: "discord" })], [[], []]);
  await assert.rejects(listed(tm, { sessionKey: "k" }), /sessionKey/);
  assert.deepEqual(await catchUp(tm, { platform: "slack", account: "default" }), [KOFI, INES]);
});
