/** A client with several addresses. Two relays in front of one daemon stand for two daemons. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { Threadmend, Unavailable } from "threadmend";
import { startRelay } from "./relay.js";
import { AI_SDK, QUESTION, recorded, scene, THREAD } from "./scene.js";

const RESET = { sessionKey: THREAD, thread: THREAD };
const methods = (relay) => relay.calls.map((call) => call.method);

async function twoDaemons(t) {
  const first = await scene(t);
  const other = await startRelay(first.replay.env.THREADMEND_URL);
  t.after(other.close);
  return { ...first, other, both: new Threadmend({ ...first.settings, url: [first.relay.url, other.url] }) };
}

test("any call moves on from a daemon that refuses", async (t) => {
  const { relay, other, settings } = await twoDaemons(t);
  relay.close();
  const tm = new Threadmend({ ...settings, url: `${relay.url}, ${other.url}/` });
  assert.ok((await tm.call("sessions.reset", RESET)).sessionId);
});

test("a turn goes on at the next daemon, and stays there", async (t) => {
  for (const fault of ["cut", "lose the answer", "bad gateway", "hang"]) {
    const { both, relay, other, replica, say } = await twoDaemons(t);
    await both.turn("slack", QUESTION, AI_SDK, async (turn) => {
      relay.faults.set("*", fault);
      await turn.posted(await say(turn, "97 percent."));
      assert.equal((await recorded(replica)).filter((text) => text === "97 percent.").length, 1, fault);
    });
    assert.deepEqual(methods(relay), ["turn.begin", "turn.record"], fault);
    assert.deepEqual(methods(other), ["turn.record", "turn.commit", "turn.claim"], fault);
  }
});

test("a call that must not run twice is not repeated after a cut", async (t) => {
  const { both, relay, other } = await twoDaemons(t);
  relay.faults.set("*", "lose the answer");
  await assert.rejects(both.call("sessions.reset", RESET), Unavailable);
  assert.deepEqual(other.calls, []);
  assert.equal((await both.call("sessions.list", {})).total, 1);
});

test("a call fails once it has tried each daemon", async (t) => {
  const { both, relay, other } = await twoDaemons(t);
  for (const each of [relay, other]) each.faults.set("*", "cut");
  await assert.rejects(both.call("sessions.list", {}), (error) => error.message.includes(other.url));
  assert.deepEqual([relay.calls.length, other.calls.length], [1, 1]);
});
