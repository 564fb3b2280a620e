// One thread's story on a real gateway. Each test goes on from the one before.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { startModel, textOf } from "./fake-model.js";
import { BOT, BOT_TOKEN, INES, OMAR, startSlack } from "./fake-slack.js";
import { freePort, until } from "./loopback.js";
import { follow, prepareHome } from "./manual.js";
import { HOME, start } from "./programs.js";
import { configureDaemon, configureGateway, configurePlugin } from "./settings.js";

const ROOT = "Reminder: the signing key expires on Friday";
const MISSED = "I rotated it, the new fingerprint ends in 4f2a";
const OWN_REPLY = "Checking the key server now";

let slack, model, daemon, gateway, daemonPort, root, first, second;

const startDaemon = () =>
  start(["threadmend", "run"], `http://127.0.0.1:${daemonPort}`, { SLACK_BOT_TOKEN: BOT_TOKEN });
const daemonToken = () => readFileSync(join(HOME, ".local/share/threadmend/token"), "utf8").trim();
const count = (text, part) => text.split(part).length - 1;
const pluginLog = () => gateway.output().match(/threadmend: the .*/g) ?? [];

async function callDaemon(method, params) {
  const response = await fetch(`${daemon.url}/v1/${method}`, {
    method: "POST",
    headers: { authorization: `Bearer ${daemonToken()}`, "content-type": "application/json" },
    body: JSON.stringify(params),
  });
  assert.equal(response.status, 200, method);
  return response.json();
}

/** Mentions the bot in the thread, and waits for a post of its own that matches `reply`. */
async function say(text, reply) {
  const message = slack.post(INES, `<@${BOT.user}> ${text}`, root);
  await until("the gateway to take an event", () => slack.deliver(message, gateway.url));
  await until(`a reply to "${text}"`, () =>
    slack.repliesTo(root.ts).some((post) => post.ts > message.ts && post.bot_id && reply.test(post.text)),
  );
  return message;
}

/** Has one turn, and gives the model's last request with our blocks in it. */
async function ask(question) {
  const { ts } = await say(question, /model-answer/);
  const request = model.requests.at(-1);
  const prompt = request.messages.map(textOf).join("\n");
  assert.ok(prompt.includes(question), "the model is asked the question");
  const blocks = prompt.match(/<thread-context .*?<\/thread-context>/gs) ?? [];
  return { ts, request, prompt, blocks, context: blocks.join("\n") };
}

/** The commit may come after the reply, and must not be cut off by a test that stops the daemon. */
async function committed({ ts }) {
  const [{ thread, sessionKey }] = (await callDaemon("threads.list", {})).threads;
  const begin = () => callDaemon("turn.begin", { thread, sessionKey, trigger: ts });
  await until("the turn's commit", async () => (await begin()).triggerSeen);
}

before(async () => {
  [slack, model] = [await startSlack(), await startModel()];
  daemonPort = await freePort();
  prepareHome();
  configureDaemon({ port: daemonPort, slack });
  daemon = await startDaemon();

  const port = await freePort();
  configureGateway({ port, model });
  for (const heading of ["Plugin", "Skill", "MCP server"]) await follow(heading);
  // Longer than the default, so that a busy machine does not look like a slow daemon.
  configurePlugin({ url: daemon.url, timeoutMs: 10_000 });
  gateway = await start(["openclaw", "gateway", "run"], `http://127.0.0.1:${port}`, {
    SLACK_API_URL: `${slack.url}/api/`,
  });

  root = slack.post(BOT, ROOT);
  slack.post(BOT, OWN_REPLY, root);
  first = await ask("Which key is this about?");
});

after(async () => {
  await Promise.all([gateway?.stop(), daemon?.stop()]);
  await Promise.all([slack?.close(), model?.close()]);
  writeFileSync(join(HOME, "model-requests.json"), JSON.stringify(model?.requests ?? [], null, 2));
});

test("the post that the bot began the thread with is in the block", () => {
  assert.equal(first.blocks.length, 1);
  assert.match(first.context, /^<thread-context status="complete"/);
  assert.match(first.context, new RegExp(`kind="self"[^>]*>\n${ROOT}\n`));
});

test("a message never delivered to the gateway is in the block once, on that turn and the next", async () => {
  slack.post(OMAR, MISSED, root);
  second = await ask("Is anything left to do?");
  for (const turn of [second, await ask("Are you sure?")]) {
    assert.equal(turn.blocks.length, 1);
    assert.equal(count(turn.context, MISSED), 1);
    assert.equal(count(turn.context, ROOT), 1);
  }
});

test("the block holds none of the bot's replies, and no question that OpenClaw has", async () => {
  const { context } = await ask("Who rotated it?");
  assert.equal(count(context, "<message "), 2, context);
  for (const block of [first.context, second.context, context]) {
    assert.doesNotMatch(block, new RegExp(`${OWN_REPLY}|model-answer|Which key`));
  }
});

test("the model's answers are not stored a second time", async () => {
  const { threads } = await callDaemon("threads.list", {});
  assert.equal(threads.length, 1);
  const history = JSON.stringify(await callDaemon("chat.history", { sessionKey: threads[0].sessionKey }));
  assert.equal(count(history, MISSED), 1);
  assert.doesNotMatch(history, /model-answer/);
});

test("the skill is offered to the model, which is told its agent id where the skill says", () => {
  assert.match(first.prompt, /<available_skills>.*<name>threadmend<\/name>.*<\/available_skills>/s);
  assert.match(first.prompt, /Runtime:.*\bagent=main\b/);
});

test("after /new, the block holds only what was missed since", async () => {
  await say("/new", /./);
  slack.post(OMAR, "The old key is revoked too", root);
  const { context } = await ask("Where do we stand?");
  assert.equal(count(context, "The old key is revoked too"), 1);
  assert.equal(count(context, "<message "), 1, context);
});

test("the MCP server finds an answer in OpenClaw's transcript from before /new", async () => {
  const names = first.request.tools.map((tool) => tool.function.name);
  const search = names.find((name) => /threadmend.*sessions_search/.test(name));
  assert.ok(search, names.join());
  model.callNext(search, { query: "model-answer-2" });
  const { request } = await ask("What did you tell me earlier?");
  const result = request.messages.findLast(({ role }) => role === "tool");
  assert.match(textOf(result), /model-answer-2\./);
});

test("with the daemon frozen, the turn gets its answer and logs one line", async () => {
  await committed(await ask("Is the daemon well?"));
  assert.deepEqual(pluginLog(), []);
  daemon.signal("SIGSTOP");
  const { blocks } = await ask("Are you still there?").finally(() => daemon.signal("SIGCONT"));
  assert.deepEqual(blocks, []);
  assert.equal(pluginLog().length, 1);
  assert.match(pluginLog()[0], /without context.*did not answer in time/);
});

test("with the daemon stopped, the turn gets its answer and logs one line", async () => {
  await daemon.stop();
  const logged = pluginLog().length;
  const { blocks } = await ask("And now?");
  assert.deepEqual(blocks, []);
  assert.equal(pluginLog().length, logged + 1);
  assert.match(pluginLog().at(-1), /without context.*cannot be reached/);
});

test("once the daemon is back, so is the block", async () => {
  slack.post(OMAR, "The release is signed", root);
  daemon = await startDaemon();
  const { context } = await ask("Can we ship?");
  assert.equal(count(context, "The release is signed"), 1);
  assert.equal(count(context, "The old key is revoked too"), 1);
});

test("the daemon's token is in none of the gateway's logs", () => {
  const logs = gateway.output() + readFileSync(join(HOME, "gateway.jsonl"), "utf8");
  assert.ok(logs.includes("without context"));
  assert.ok(!logs.includes(daemonToken()));
});
