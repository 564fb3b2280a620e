import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { AI_SDK, data, isGranted, play, QUESTION, ROOT, recorded, scene, THREAD } from "./scene.js";

const CASES = JSON.parse(readFileSync(data("events.json"), "utf8"));

async function assertIsPlaced(tm, { name, platform, event, thread, trigger, where, channel }, { offline }) {
  const turn = await tm.turn(platform, event, AI_SDK, (turn) => {
    turn.abandon();
    return turn;
  });
  assert.deepEqual([turn.thread, turn.trigger, turn.where, turn.offline], [thread, trigger, where, offline], name);
  assert.equal(turn.channel, channel, name);
  assert.match(JSON.stringify(turn.conversation.at(-1)), /hello/);
}

test("an event is placed without the daemon", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  for (const each of CASES) await assertIsPlaced(tm, each, { offline: true });
});

for (const platform of ["slack", "discord"]) {
  test(`the daemon places a ${platform} event in the same thread`, async (t) => {
    t.mock.method(console, "warn", () => {});
    const { client } = await play(t, `${platform}-thread.json`);
    const cases = CASES.filter((each) => each.platform === platform);
    for (const each of cases) await assertIsPlaced(client, each, { offline: false });
  });
}

test("a given thread or account decides the place", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  const turn = (options) => tm.turn("slack", QUESTION, options, (turn) => turn);
  assert.deepEqual((await turn({ thread: "slack:C0OPS" })).where, { channel: "C0OPS" });
  assert.equal((await turn({ account: "acme" })).thread, `slack@acme:C0OPS:${ROOT}`);
});

test("the daemon says where a link leads", async (t) => {
  const { tm } = await scene(t);
  const thread = "https://acme.slack.com/archives/C0OPS";
  assert.deepEqual(await tm.turn("slack", QUESTION, { thread }, (turn) => turn.where), { channel: "C0OPS" });
});

test("a deletion is skipped, and an edit is answered only if the daemon says that it is open", async (t) => {
  const { tm, relay } = await scene(t);
  assert.equal(await isGranted(tm, { ...QUESTION, subtype: "message_deleted" }), false);
  assert.deepEqual(relay.calls, []);

  const edit = {
    type: "message",
    subtype: "message_changed",
    channel: "C0OPS",
    ts: "1770000099.000100",
    message: QUESTION,
  };
  assert.ok(await isGranted(tm, edit));
  relay.faults.set("*", "cut");
  assert.equal(await isGranted(tm, edit), false);
});

test("an event that is no message is refused", async (t) => {
  const { tm } = await scene(t);
  await assert.rejects(tm.turn("slack", { type: "reaction_added" }, {}, assert.fail), /`body`/);
  await assert.rejects(tm.turn("slack", undefined, {}, assert.fail), /`body`/);
  await assert.rejects(tm.turn("discord", { t: "TYPING_START", d: {} }, {}, assert.fail), /a Message/);
  await assert.rejects(tm.turn("matrix", { event_id: "$a", content: {} }, {}, assert.fail), /room_id/);
  await assert.rejects(tm.turn("teams", {}, {}, assert.fail), /slack, discord/);
});

test("a scheduled post starts its thread's session or joins it", async (t) => {
  const { tm, slack } = await scene(t);
  const alert = await slack("chat.postMessage", { channel: "C0OPS", text: "Shall I fail over?" });
  await tm.recordPost("slack", alert);
  const reply = await slack("chat.postMessage", { channel: "C0OPS", thread_ts: ROOT, text: "*Still* failing." });
  await tm.recordPost("slack", reply, "**Still** failing.");
  assert.deepEqual(await recorded(tm, `slack:C0OPS:${alert.ts}`), ["Shall I fail over?"]);
  assert.deepEqual(await recorded(tm), ["**Still** failing."]);
});

test("a post that is only an id needs its thread", async (t) => {
  const { tm } = await scene(t);
  await assert.rejects(tm.recordPost("slack", "1770000030.000100", "Done."), /thread option/);
  await tm.recordPost("slack", "1770000030.000100", "Done.", { thread: THREAD, sessionKey: "jobs" });
  assert.deepEqual(await recorded(tm, "jobs"), ["Done."]);
});

test("a push says whether the thread is followed", async (t) => {
  const { tm, relay } = await scene(t);
  await tm.call("threads.sync", { thread: THREAD });
  assert.ok(await tm.push("slack", { type: "event_callback", token: "secret", event: QUESTION }));
  assert.equal(await tm.push("slack", { ...QUESTION, channel: "C0ELSE" }), false);
  assert.equal(await tm.push("slack", { command: "/deploy" }), false);
  assert.equal(await tm.push("discord", { t: "PRESENCE_UPDATE", d: {} }), false);
  assert.equal(relay.sent("events.push").length, 2);
  assert.doesNotMatch(JSON.stringify(relay.calls), /secret/);
});

test("inThread opens a thread under a message that is in none", async (t) => {
  const { tm, relay } = await scene(t);
  const whereOf = (platform, event) => tm.turn(platform, event, { inThread: true }, (turn) => turn.where);
  const dm = { type: "message", channel: "D0INES", ts: "1770000100.000100", user: "U0INES", text: "hello" };
  const inARoom = { type: "m.room.message", room_id: "!ops:example.org", event_id: "$b", content: { body: "hello" } };
  assert.deepEqual(await whereOf("slack", dm), { channel: "D0INES", thread_ts: dm.ts });
  assert.deepEqual(await whereOf("slack", QUESTION), { channel: "C0OPS", thread_ts: ROOT });
  await assert.rejects(whereOf("discord", { id: "2", channel_id: "1", author: { id: "3" } }), /Slack and Matrix/);
  relay.faults.set("*", "cut");
  assert.deepEqual(await whereOf("matrix", inARoom), { "m.relates_to": { rel_type: "m.thread", event_id: "$b" } });
});
