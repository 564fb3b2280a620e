import assert from "node:assert/strict";
import { test } from "node:test";
import { MAX_SESSIONS } from "../src/sessions.js";
import { host, KEY, SESSION } from "./host.js";

test("a turn gets the block, and commits its batch with no turns", async (t) => {
  const claw = await host(t, { maxChars: 2000 });
  claw.receive("101.0");
  assert.deepEqual(await claw.prompt(), { prependContext: "the block" });
  await claw.finish();
  assert.deepEqual(claw.calls, [
    ["turn.begin", { ...SESSION, trigger: "101.0", resend: true, deadlineMs: 3000, maxChars: 2000 }],
    ["turn.commit", { ...SESSION, batchId: "batch-101.0" }],
  ]);
  assert.deepEqual(claw.log, []);
});

test("an empty block adds nothing to the prompt, and is still committed", async (t) => {
  const claw = await host(t);
  claw.answers["turn.begin"] = () => ({ ...SESSION, batchId: "b", status: "complete", text: "" });
  claw.receive("101.0");
  assert.equal(await claw.prompt(), undefined);
  await claw.finish();
  assert.deepEqual(claw.methods(), ["turn.begin", "turn.commit"]);
});

test("a session with no thread costs no call", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  assert.equal(await claw.prompt("run", "agent:main:main"), undefined);
  assert.deepEqual(claw.calls, []);
});

test("only the successful end of the run that got the batch commits it, once", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  await claw.prompt("mine");
  await claw.finish("mine", false);
  await claw.finish("another");
  assert.deepEqual(claw.methods(), ["turn.begin"]);
  await claw.finish("mine");
  await claw.finish("mine");
  assert.deepEqual(claw.methods(), ["turn.begin", "turn.commit"]);
});

test("a message that arrives during a turn is the next turn's trigger", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  await claw.prompt("first");
  claw.receive("102.0");
  await Promise.all([claw.finish("first"), claw.prompt("second")]);
  assert.deepEqual(
    claw.calls.map(([, params]) => params.trigger ?? params.batchId),
    ["101.0", "batch-101.0", "102.0"],
  );
});

test("the longest quiet session is forgotten first", async (t) => {
  const claw = await host(t);
  for (let n = 0; n < MAX_SESSIONS; n++) claw.receive("101.0", `${n}${KEY}`);
  claw.receive("102.0", `0${KEY}`);
  claw.receive("103.0");
  assert.equal(await claw.prompt("run", `1${KEY}`), undefined);
  assert.deepEqual(await claw.prompt("run", `0${KEY}`), { prependContext: "the block" });
});

test("a second copy of the plugin in the process knows the same sessions", async (t) => {
  const claw = await host(t);
  const copy = await import("../src/sessions.js?copy");
  copy.remember(KEY, SESSION.thread, "101.0");
  assert.deepEqual(await claw.prompt(), { prependContext: "the block" });
});
