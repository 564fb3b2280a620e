/** Events that go to the daemon in the background. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { App } from "@slack/bolt";
import { eventually, isGranted, QUESTION, scene } from "./scene.js";

const remark = (number) => ({ ...QUESTION, ts: `1770000005.${100_000 + number}`, user: "U0INES", text: `${number}` });
const pushed = (relay) => relay.sent("events.push").map((params) => Number(params.event.event.text));

test("events keep their order, and a turn does not overtake them", async (t) => {
  const { tm, relay } = await scene(t);
  relay.faults.set("events.push", 50);
  for (const number of [0, 1, 2]) tm.passOn("slack", remark(number));
  assert.ok(await isGranted(tm, QUESTION));
  const methods = relay.calls.slice(0, 4).map((call) => call.method);
  assert.deepEqual(methods, ["events.push", "events.push", "events.push", "turn.begin"]);
  assert.deepEqual(pushed(relay), [0, 1, 2]);
});

test("pushes that hang delay no acknowledgement, and a turn only briefly", async (t) => {
  const { tm, relay, replay } = await scene(t);
  relay.faults.set("events.push", "hang");
  const app = new App({ token: "xoxb-test", signingSecret: "test", clientOptions: { slackApiUrl: replay.slackUrl } });
  app.use(tm.boltMiddleware);
  const listener = t.mock.fn(async () => {});
  app.event("message", listener);
  const numbers = [...Array(20).keys()];
  const started = performance.now();
  for (const number of numbers) {
    await app.processEvent({ body: { type: "event_callback", event: remark(number) }, ack: async () => {} });
  }
  assert.equal(listener.mock.callCount(), 20);
  assert.equal(await tm.turn("slack", QUESTION, {}, (turn) => turn.offline), false);
  // Each push hangs for a second.
  assert.ok(performance.now() - started < 10_000);
  relay.faults.clear();
  await eventually(() => pushed(relay).length === 20);
  assert.deepEqual(pushed(relay), numbers);
});

test("events wait through a restart", async (t) => {
  const { tm, relay } = await scene(t);
  relay.nextFaults.push("cut", "bad gateway");
  tm.passOn("slack", remark(1));
  tm.passOn("slack", remark(2));
  await tm.close();
  assert.deepEqual(pushed(relay), [1, 1, 1, 2]);
});

test("a flood drops the oldest events, and logs once", async (t) => {
  const { tm, relay, logged } = await scene(t);
  // The first is on its way at once, and the queue holds the last 10,000.
  for (let number = 0; number < 10_100; number++) tm.passOn("slack", remark(number));
  await eventually(() => pushed(relay).length >= 2);
  await tm.close();
  assert.deepEqual(pushed(relay).slice(0, 2), [0, 100]);
  assert.equal(logged.length, 1);
});

test("passing on never throws", async (t) => {
  const { tm, relay, logged } = await scene(t);
  tm.passOn("teams", {});
  tm.passOn("slack", { ...remark(0), text: 1n });
  tm.passOn("slack", remark(1), { account: "nobody" });
  tm.passOn("slack", remark(2));
  await tm.close();
  assert.deepEqual(pushed(relay), [1, 2]);
  assert.match(logged[0], /"teams" is no platform/);
});
