import assert from "node:assert/strict";
import { test } from "node:test";
import { host, META } from "./host.js";

const SHARED = "agent:main:main";
const INES = { platform: "slack", user: "U01", channel: "D01" };
const OMAR = { platform: "slack", user: "U02", channel: "D02" };
const NOOR = { platform: "discord", user: "300", channel: "900" };

function namesOf({ platform, channel }, root = "") {
  const thread = `${platform}:${channel}${root}`;
  return { thread, sessionKey: `openclaw:${SHARED}:${thread}` };
}

/** A gateway whose DMs share a session, and a daemon whose block is the name of the thread that was asked for. */
async function sharedSession(t) {
  const claw = await host(t);
  claw.answers["turn.begin"] = ({ thread, sessionKey }) => ({ thread, sessionKey, batchId: "b", text: thread });
  const run = ({ platform, user, channel }) => ({
    sessionKey: SHARED,
    runId: `run-${user}`,
    trigger: "user",
    channel: platform,
    senderId: user,
    chatId: channel,
  });
  return {
    ...claw,
    receive: ({ platform, user }, messageId, fields) =>
      claw.hooks.message_received(
        { messageId, sessionKey: SHARED, ...fields },
        { channelId: platform, accountId: "default", conversationId: `user:${user}` },
      ),
    block: async (person, fields) =>
      (await claw.hooks.before_prompt_build({}, { ...run(person), ...fields }))?.prependContext,
    finish: (person) => claw.hooks.agent_end({ success: true }, run(person)),
  };
}

for (const [person, trigger] of [
  [INES, "101.0"],
  [NOOR, "1001"],
]) {
  test(`a DM on ${person.platform} takes its channel from the run, and has a session of its own`, async (t) => {
    const claw = await sharedSession(t);
    claw.receive(person, trigger);
    await claw.block(person);
    await claw.finish(person);
    assert.deepEqual(claw.calls, [
      ["turn.begin", { ...namesOf(person), trigger, exclude: [], resend: true, deadlineMs: 3000 }],
      ["turn.commit", { ...namesOf(person), batchId: "b", seen: [], meta: META }],
    ]);
  });

  for (const [kind, fields] of [
    ["a heartbeat", { trigger: "heartbeat" }],
    ["a run with no sender", { senderId: undefined }],
    ["a run for someone else", { senderId: "400" }],
    ["a run for the same id on another platform", { channel: "telegram" }],
    ["a run on another account", { accountId: "acme" }],
    ["a run that answers the same person in a channel", { chatId: person === INES ? "C01" : "901" }],
    ["a run that names no channel", { chatId: undefined }],
  ]) {
    test(`${kind} gets nothing of a DM on ${person.platform}`, async (t) => {
      const claw = await sharedSession(t);
      claw.receive(person, trigger);
      assert.equal(await claw.block(person), namesOf(person).thread);
      assert.equal(await claw.block(person, fields), undefined);
    });
  }
}

test("each run gets its own sender's DM, whoever wrote last", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "101.0");
  claw.receive(NOOR, "1001");
  claw.receive(OMAR, "102.0");
  for (const person of [INES, NOOR, OMAR]) assert.equal(await claw.block(person), namesOf(person).thread);
  await claw.finish(NOOR);
  const named = claw.calls.map(([, { trigger, thread }]) => trigger ?? thread);
  assert.deepEqual(named, ["101.0", "1001", "102.0", "discord:900"]);
});

test("a run that names the person and not the channel gets the block only once the channel is known", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "101.0");
  await claw.block(INES);
  claw.receive(OMAR, "102.0");
  assert.equal(await claw.block(OMAR, { chatId: OMAR.user }), undefined);
  assert.equal(await claw.block(INES, { chatId: INES.user }), "slack:D01");
});

test("a Slack channel is not taken for a new DM's", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "101.0");
  assert.equal(await claw.block(INES, { chatId: "C01" }), undefined);
  assert.equal(await claw.block(INES), "slack:D01");
});

test("a thread in a Slack DM is a conversation apart", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "102.0", { replyToId: "101.0" });
  assert.equal(await claw.block(INES), "slack:D01:101.0");
  claw.receive(INES, "103.0", { replyToId: "103.0" });
  assert.equal(await claw.block(INES), "slack:D01");
  assert.equal(claw.calls[0][1].sessionKey, namesOf(INES, ":101.0").sessionKey);
});

test("a reset of the shared session resets each DM after its own newest message", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "101.0");
  claw.receive(OMAR, "102.0");
  for (const person of [INES, OMAR]) await claw.block(person);
  await claw.end("new", SHARED);
  const resets = claw.calls.slice(2).sort(([, a], [, b]) => a.after - b.after);
  assert.deepEqual(resets, [
    ["sessions.reset", { ...namesOf(INES), after: "101.0" }],
    ["sessions.reset", { ...namesOf(OMAR), after: "102.0" }],
  ]);
});

test("the reset of a DM whose channel is unknown is made before its next turn, once", async (t) => {
  const claw = await sharedSession(t);
  claw.receive(INES, "101.0");
  await claw.end("new", SHARED);
  claw.receive(INES, "102.0");
  await claw.end("daily", SHARED);
  assert.deepEqual(claw.calls, []);
  await claw.block(INES);
  await claw.block(INES);
  assert.deepEqual(claw.methods(), ["sessions.reset", "turn.begin", "turn.begin"]);
  assert.deepEqual(claw.calls[0][1], { ...namesOf(INES), after: "101.0" });
});
