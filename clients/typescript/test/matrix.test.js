/** Matrix events that are no plain message. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { AI_SDK, scene } from "./scene.js";

const IN_ROOM = { thread: "matrix:!ops:example.org" };
const MESSAGE = {
  type: "m.room.message",
  room_id: "!ops:example.org",
  event_id: "$b",
  sender: "@ines:example.org",
  content: { msgtype: "m.text", body: "hello" },
};
const EDIT = { ...MESSAGE, content: { body: "* hi", "m.relates_to": { rel_type: "m.replace", event_id: "$a" } } };
const REDACTION = { ...MESSAGE, type: "m.room.redaction", content: { redacts: "$a" } };
const REDACTED = { ...MESSAGE, content: {} };
const OTHERS = ["m.reaction", "m.room.member", "m.room.encrypted"].map((type) => ({ ...MESSAGE, type }));

test("an edit, a redaction and a redacted message are skipped without a call", async (t) => {
  const { tm, relay } = await scene(t);
  for (const event of [EDIT, REDACTION, REDACTED]) await tm.turn("matrix", event, {}, assert.fail);
  assert.deepEqual(relay.calls, []);
});

test("an event of another type is refused", async (t) => {
  const { tm } = await scene(t);
  for (const event of OTHERS) await assert.rejects(tm.turn("matrix", event, {}, assert.fail), /m\.room\.message/);
});

test("a body that is no text does not break the turn", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  const event = { ...MESSAGE, content: { body: 7 } };
  const [message] = await tm.turn("matrix", event, AI_SDK, (turn) => turn.conversation);
  assert.match(message.content, /"><\/message>$/);
});

test("only messages, edits and redactions are passed on", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  const typing = { type: "m.typing", room_id: "!ops:example.org", content: {} };
  for (const event of [MESSAGE, EDIT, REDACTION, typing, ...OTHERS, undefined]) await tm.push("matrix", event);
  const pushed = relay.sent("events.push").map((params) => params.event);
  assert.deepEqual(pushed, [MESSAGE, EDIT, REDACTION]);
});

test("a post is read from the server's answer or an id, and one that failed is refused", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("*", "cut");
  await tm.recordPost("matrix", { event_id: "$c" }, "Done.", IN_ROOM);
  await tm.recordPost("matrix", "$d", "Done.", IN_ROOM);
  const ids = relay.sent("turn.commit").map((params) => params.turns[0].messageId);
  assert.deepEqual(new Set(ids), new Set(["$c", "$d"]));
  await assert.rejects(tm.recordPost("matrix", { errcode: "M_FORBIDDEN" }, "Done.", IN_ROOM), /no matrix message id/);
});
