import assert from "node:assert/strict";
import { test } from "node:test";
import { MAX_ARRIVALS, MAX_CONVERSATIONS } from "../src/conversations.js";
import { host, KEY, META, refusal, SESSION } from "./host.js";

test("a turn gets the block, and commits its batch with no turns", async (t) => {
  const claw = await host(t, { maxChars: 2000 });
  claw.receive("101.0");
  assert.deepEqual(await claw.prompt(), { prependContext: "the block" });
  await claw.finish();
  assert.deepEqual(claw.calls, [
    ["turn.begin", { ...SESSION, trigger: "101.0", exclude: [], resend: true, deadlineMs: 3000, maxChars: 2000 }],
    ["turn.commit", { ...SESSION, batchId: "batch-101.0", seen: [], meta: META }],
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

/** Has a turn whose prompt holds these messages' words, and gives what it left out and what it committed as seen. */
async function turnWith(claw, prompt) {
  await claw.hooks.before_prompt_build(prompt, { sessionKey: KEY, runId: "run" });
  await claw.finish();
  const [[, { exclude }], [, { seen }]] = claw.calls.slice(-2);
  assert.deepEqual(exclude, seen);
  return seen;
}

test("an earlier message counts as seen once it is in OpenClaw's own prompt, and not before", async (t) => {
  const claw = await host(t);
  for (const id of ["101.0", "102.0", "103.0", "104.0", "105.0"]) claw.receive(id);
  const messages = [
    { role: "user", content: "words of 101.0" },
    { role: "assistant", content: "words of 104.0" },
    { role: "user", content: [{ type: "image" }, { type: "text", text: "Ines: words of 102.0" }] },
  ];
  assert.deepEqual(await turnWith(claw, { prompt: "words of 103.0", messages }), ["101.0", "102.0", "103.0"]);
  assert.deepEqual(await turnWith(claw, { prompt: "words of 104.0", messages }), ["104.0"]);
});

test("the messages of a commit that failed go with the next one", async (t) => {
  const claw = await host(t);
  claw.answers["turn.commit"] = refusal(500, "internal");
  claw.receive("101.0");
  await turnWith(claw, { prompt: "words of 101.0" });
  claw.receive("102.0");
  assert.deepEqual(await turnWith(claw, { messages: [{ role: "user", content: "words of 101.0" }] }), ["101.0"]);
});

test("only so many messages wait for a commit", async (t) => {
  const claw = await host(t);
  const ids = Array.from({ length: 2 * MAX_ARRIVALS }, (_, n) => `${101 + n}.0`);
  for (const id of ids) claw.receive(id);
  const prompt = ids.map((id) => `words of ${id}`).join();
  assert.deepEqual(await turnWith(claw, { prompt }), ids.slice(-MAX_ARRIVALS, -1));
});

test("a slash command's id is no trigger", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  claw.receive("1334.7384.8088930838d8");
  await claw.prompt();
  assert.equal(claw.calls[0][1].trigger, "101.0");
});

test("the longest quiet session is forgotten first", async (t) => {
  const claw = await host(t);
  for (let n = 0; n < MAX_CONVERSATIONS; n++) claw.receive("101.0", `${n}${KEY}`);
  claw.receive("102.0", `0${KEY}`);
  claw.receive("103.0");
  assert.equal(await claw.prompt("run", `1${KEY}`), undefined);
  assert.deepEqual(await claw.prompt("run", `0${KEY}`), { prependContext: "the block" });
});

test("a second copy of the plugin in the process knows the same sessions", async (t) => {
  const claw = await host(t);
  const copy = await import("../src/conversations.js?copy");
  copy.remember({ key: KEY, platform: "slack", account: "default", channel: "C01" }, { id: "101.0", opening: "" });
  assert.deepEqual(await claw.prompt(), { prependContext: "the block" });
});
