/** Summaries of what the budget cuts, written by the function that the client was given. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { SUMMARY_INSTRUCTION, Threadmend } from "threadmend";
import { eventually, isAnswered, QUESTION, scene, THREAD } from "./scene.js";

const SMALL = { format: "openai", maxChars: 1000, upToNow: false };
const FIRST = { ...QUESTION, ts: "1770000020.000100" };
const SECOND = { ...QUESTION, ts: "1770000030.000100", text: "What does this say?" };

const takeTurn = (tm, event = FIRST, options = {}) =>
  tm.turn("slack", event, { ...SMALL, ...options }, (turn) => JSON.stringify(turn.conversation));

async function longScene(t) {
  const parts = await scene(t, "slack-long-thread.json");
  const clientWith = (summarize, options) =>
    new Threadmend({ ...parts.settings, timeoutMs: 10_000, summarize, ...options });

  /** Takes a turn on a client of its own, and waits for its summaries. */
  async function sumUpWith(summarize, { event, maxChars = 1000, ...options } = {}) {
    const tm = clientWith(summarize, options);
    await takeTurn(tm, event, { maxChars });
    await tm.close();
  }

  const isDue = async () => Boolean((await parts.replica.call("summary.begin", { sessionKey: THREAD })).summaryId);
  return { ...parts, clientWith, sumUpWith, isDue };
}

test("the model sums up until none is due, and the next turn has it", async (t) => {
  const { replica, sumUpWith, isDue } = await longScene(t);
  const prompts = [];
  await sumUpWith(async (prompt) => `Summary ${prompts.push(prompt)}.`);

  assert.ok(prompts.every((prompt) => prompt.startsWith(SUMMARY_INSTRUCTION)));
  assert.match(prompts[0], /Attempt 1 stopped/);
  assert.match(prompts[1], /Summary 1\./);
  assert.equal(await isDue(), false);
  assert.ok((await takeTurn(replica, SECOND)).includes(`Summary ${prompts.length}.`));
});

test("nothing is summed up without a cut or a function", async (t) => {
  const { tm, relay, sumUpWith } = await longScene(t);
  await sumUpWith(assert.fail, { maxChars: 100_000 });
  await takeTurn(tm, SECOND);
  assert.deepEqual(relay.sent("summary.begin"), []);
});

test("no turn waits for a summary, and one replica writes it", async (t) => {
  const { relay, clientWith, sumUpWith } = await longScene(t);
  let finish;
  const summary = new Promise((resolve) => {
    finish = resolve;
  });
  const [slowModel, replicasModel] = [t.mock.fn(() => summary), t.mock.fn()];
  const tm = clientWith(slowModel);
  await takeTurn(tm);
  await eventually(() => slowModel.mock.callCount() > 0);
  await sumUpWith(replicasModel, { event: SECOND });

  assert.deepEqual([relay.sent("summary.begin").length, replicasModel.mock.callCount()], [2, 0]);
  finish("Backups fail.");
  await tm.close();
});

for (const [failure, model] of Object.entries({ throws: () => assert.fail("overloaded"), "says nothing": () => " " })) {
  test(`a model that ${failure} is logged, and costs no turn`, async (t) => {
    const { replica, logged, sumUpWith, isDue } = await longScene(t);
    await sumUpWith(model);
    assert.ok(logged.some((line) => line.startsWith(`no summary was written for ${THREAD}`)));
    assert.deepEqual([await isAnswered(replica, FIRST), await isDue()], [true, true]);
  });
}

test("it begins again when the source has changed", async (t) => {
  const { replica, sumUpWith, isDue } = await longScene(t);
  const prompts = [];
  await sumUpWith(async (prompt) => {
    if (prompts.push(prompt) === 1) await replica.call("users.erase", { platform: "slack", userId: "U0MEI" });
    return "Backups fail.";
  });
  assert.match(prompts[0], /Attempt 1 stopped/);
  assert.match(prompts[1], /Attempt 2 stopped/);
  assert.doesNotMatch(prompts[1], /Attempt 1 stopped|Backups fail/);
  assert.equal(await isDue(), false);
});

test("the instruction can be replaced, and a long summary is cut", async (t) => {
  const { relay, logged, sumUpWith } = await longScene(t);
  await sumUpWith((prompt) => prompt.slice(0, 9) + "😀".repeat(9000), { summaryInstruction: "Be brief." });
  assert.equal(relay.sent("summary.commit")[0].text, `Be brief.${"😀".repeat(7991)}`);
  assert.deepEqual(logged, []);
});

test("a commit that waited for the daemon starts a summary too", async (t) => {
  const { relay, clientWith } = await longScene(t);
  const tm = clientWith(() => "Backups fail.");
  relay.faults.set("turn.commit", "cut");
  await takeTurn(tm);
  relay.faults.clear();
  await tm.close();
  assert.notDeepEqual(relay.sent("summary.commit"), []);
});
