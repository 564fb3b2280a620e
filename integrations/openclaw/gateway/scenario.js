// The story of a thread, a channel and two DMs on a real gateway. Each test goes on from the one before.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { startModel, textOf } from "./fake-model.js";
import { freePort, until } from "./loopback.js";
import { follow, prepareHome } from "./manual.js";
import { PICTURE } from "./picture.js";
import { HOME, run, start } from "./programs.js";
import { configureDaemon, configureGateway, configurePlugin, connectSlack } from "./settings.js";
import { BOT, BOT_TOKEN, CHANNEL, deliver, dmOf, INES, OMAR, startSlack } from "./slack.js";

const DATA = join(HOME, ".local/share/threadmend");

const ROOT = "Reminder: the signing key expires on Friday";
const MISSED = "I rotated it, the new fingerprint ends in 4f2a";
const OWN_REPLY = "Checking the key server now";
const INES_SECRET = "My locker code is 7731";
const OMAR_SECRET = "I hand in my notice in May";

// Where people talk, and who asks the questions there.
const channel = { channel: CHANNEL, asker: INES };
const inesDm = { channel: dmOf(INES), asker: INES };
const omarDm = { channel: dmOf(OMAR), asker: OMAR };

let slack, model, daemon, gateway, daemonPort, gatewayPort, thread, followed, first, second;

const startDaemon = () =>
  start(["threadmend", "run"], `http://127.0.0.1:${daemonPort}`, { SLACK_BOT_TOKEN: BOT_TOKEN });
const startGateway = () =>
  start(["openclaw", "gateway", "run"], `http://127.0.0.1:${gatewayPort}`, { SLACK_API_URL: `${slack.url}/api/` });
const daemonToken = () => readFileSync(join(DATA, "token"), "utf8").trim();
const count = (text, part) => text.split(part).length - 1;
const searchTool = () =>
  first.request.tools.map((tool) => tool.function.name).find((name) => /threadmend.*sessions_search/.test(name));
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

async function search(...words) {
  return JSON.parse(await run(["threadmend", "search", ...words, "--json"])).matches;
}

/** Writes to the bot, which outside a DM takes a mention, and tells the gateway. */
async function send(text, place) {
  const isDm = place.channel === dmOf(place.asker);
  const message = await slack.post(place.asker, isDm ? text : `<@${BOT.user}> ${text}`, place);
  await until("the gateway to take an event", () => deliver(message, gateway.url));
  return message;
}

function replyTo(message, reply = /model-answer/) {
  const isReply = ({ thread, messageId, text }) =>
    thread === message.thread && messageId > message.ts && reply.test(text);
  return until(`a reply to "${message.text}"`, async () => (await slack.gatewayPosts()).some(isReply));
}

/** A request to the model as one text, and our blocks in it. */
function read(request) {
  const prompt = request.messages.map(textOf).join("\n");
  const blocks = prompt.match(/<thread-context .*?<\/thread-context>/gs) ?? [];
  return { request, prompt, blocks, context: blocks.join("\n") };
}

/** Has one turn, and gives the model's last request. */
async function ask(question, place = thread) {
  const message = await send(question, place);
  await replyTo(message);
  const turn = { ts: message.ts, ...read(model.requests.at(-1)) };
  assert.ok(turn.prompt.includes(question), "the model is asked the question");
  return turn;
}

/** The commit may come after the reply. Gives the daemon's record of it. */
function committed({ ts }) {
  return until("the turn's commit", async () => {
    for (const { sessionKey } of (await callDaemon("threads.list", {})).threads) {
      const { turns } = await callDaemon("turns.list", { sessionKey });
      const turn = turns.find(({ trigger }) => trigger === ts);
      if (turn) return turn;
    }
    return undefined;
  });
}

before(async () => {
  [slack, model] = [await startSlack(), await startModel()];
  daemonPort = await freePort();
  prepareHome();
  configureDaemon({ port: daemonPort, slack });
  daemon = await startDaemon();

  gatewayPort = await freePort();
  configureGateway({ port: gatewayPort, model });
  connectSlack();
  for (const heading of ["Plugin", "Skill", "MCP server"]) await follow(heading);
  // Longer than the default, so that a busy machine does not look like a slow daemon.
  configurePlugin({ url: daemon.url, timeoutMs: 10_000 });
  gateway = await startGateway();

  thread = { ...channel, root: (await slack.post(BOT, ROOT, channel)).ts };
  await slack.post(BOT, OWN_REPLY, thread);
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
  await slack.post(OMAR, MISSED, thread);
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

test("search finds a question once, in OpenClaw's store, and a missed message once, in ours", async () => {
  const turn = await committed(await ask("Does the mirror have it?"));
  assert.deepEqual([turn.meta, turn.answers], [{ host: "openclaw" }, []]);
  const storesOf = async (...words) => (await search(...words)).map(({ store }) => store);
  assert.deepEqual(await storesOf("Does the mirror have it"), ["openclaw"]);
  assert.deepEqual(await storesOf("Does the mirror have it", "--store", "threadmend"), ["threadmend"]);
  assert.deepEqual(await storesOf(MISSED), ["threadmend"]);
});

test("the skill is offered to the model, which is told its agent id where the skill says", () => {
  assert.match(first.prompt, /<available_skills>.*<name>threadmend<\/name>.*<\/available_skills>/s);
  assert.match(first.prompt, /Runtime:.*\bagent=main\b/);
});

test("after /new, the block holds only what was missed since", async () => {
  await replyTo(await send("/new", thread), /./);
  await slack.post(OMAR, "The old key is revoked too", thread);
  const { context } = await ask("Where do we stand?");
  assert.equal(count(context, "The old key is revoked too"), 1);
  assert.equal(count(context, "<message "), 1, context);
});

test("the MCP server finds an answer in OpenClaw's transcript from before /new", async () => {
  assert.ok(searchTool(), "the model is offered the tool");
  model.callNext(searchTool(), { query: "model-answer-2" });
  const { request } = await ask("What did you tell me earlier?");
  const result = request.messages.findLast(({ role }) => role === "tool");
  assert.match(textOf(result), /model-answer-2\./);
});

test("a channel's block holds what was said at its top level, and nothing of its threads", async () => {
  await ask("Is anyone on call?", channel);
  await slack.post(OMAR, "The build farm is down", channel);
  const { context } = await ask("What about the above?", channel);
  assert.equal(count(context, "The build farm is down"), 1);
  assert.equal(count(context, "<message "), 1, context);
});

test("each DM's block holds what was missed there, and never reaches the other's turn", async () => {
  await slack.post(INES, INES_SECRET, inesDm);
  await slack.post(OMAR, OMAR_SECRET, omarDm);
  const ines = await ask("Did you note my code?", inesDm);
  const omar = await ask("Did you get my news?", omarDm);
  const again = await ask("Will you remember it?", inesDm);
  assert.ok(omar.prompt.includes("Did you note my code?"), "the DMs share OpenClaw's session");
  for (const [turn, own, others] of [
    [ines, INES_SECRET, OMAR_SECRET],
    [omar, OMAR_SECRET, INES_SECRET],
    [again, INES_SECRET, OMAR_SECRET],
  ]) {
    assert.deepEqual([count(turn.context, own), count(turn.context, "<message ")], [1, 1], turn.context);
    assert.ok(!JSON.stringify(turn.request).includes(others));
  }
});

test("DMs that wait for one another's turn get their own block", async () => {
  const secretByQuestion = new Map([
    ["Can you look something up?", INES_SECRET],
    ["Are you busy with someone?", OMAR_SECRET],
    ["Is it taking long?", INES_SECRET],
  ]);
  const questions = [...secretByQuestion.keys()];
  const since = model.requests.length;
  // After a tool call OpenClaw may put waiting messages into the running turn.
  model.callNext(searchTool(), { query: "no such words" });
  const release = model.holdNext();
  await send(questions[0], inesDm);
  await until("the first turn to reach the model", () => model.requests.length > since);
  const waiting = [await send(questions[1], omarDm), await send(questions[2], inesDm)];
  // A whole turn in another session gives the gateway time to queue both.
  await ask("Meanwhile, any news?");
  release();
  await until("every question to reach the model", () =>
    questions.every((question) => read(model.requests.at(-1)).prompt.includes(question)),
  );
  for (const message of waiting) await replyTo(message);

  const asked = new Set();
  for (const { prompt } of model.requests.slice(since).map(read)) {
    const [question] = questions.toSorted((a, b) => prompt.lastIndexOf(b) - prompt.lastIndexOf(a));
    if (!prompt.includes(question)) continue;
    asked.add(secretByQuestion.get(question));
    const told = [INES_SECRET, OMAR_SECRET].filter((secret) => prompt.includes(secret));
    assert.deepEqual(told, [secretByQuestion.get(question)], question);
  }
  assert.equal(asked.size, 2);
});

test("a thread in a DM has a block of its own", async () => {
  const inThread = { ...inesDm, root: (await slack.post(BOT, "Your badge runs out soon", inesDm)).ts };
  await slack.post(INES, "I renewed it on Monday", inThread);
  const { context } = await ask("Is that enough?", inThread);
  assert.match(context, /Your badge runs out soon.*I renewed it on Monday/s);
  assert.equal(count(context, "<message "), 2, context);
});

test("search finds a phrase from a channel or a DM once", async () => {
  await committed(await ask("Is that all for today?", inesDm));
  for (const phrase of ["What about the above", "Did you note my code", "Are you busy with someone", INES_SECRET]) {
    assert.equal((await search(phrase)).length, 1, phrase);
  }
});

test("after /new in one DM, no DM's block holds what came before", async () => {
  await replyTo(await send("/new", omarDm), /./);
  await slack.post(INES, "I moved to the third floor", inesDm);
  const { context, prompt } = await ask("Where do I sit?", inesDm);
  assert.ok(!prompt.includes("Did you note my code?"), "OpenClaw has reset the shared session");
  assert.equal(count(context, "I moved to the third floor"), 1);
  assert.equal(count(context, "<message "), 1, context);
  assert.deepEqual((await ask("What do you know of me?", omarDm)).blocks, []);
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
  await slack.post(OMAR, "The release is signed", thread);
  daemon = await startDaemon();
  const { context } = await ask("Can we ship?");
  assert.equal(count(context, "The release is signed"), 1);
  assert.equal(count(context, "The old key is revoked too"), 1);
});

test("what OpenClaw answered during the outage is not in the block, and is found once", async () => {
  const turn = await ask("Was anything lost?");
  await committed(turn);
  for (const question of ["Are you still there?", "And now?"]) {
    assert.equal(count(turn.context, question), 0, turn.context);
    assert.equal((await search(question)).length, 1, question);
  }
});

test("a missed picture is an element of the block, with the path of its copy", async () => {
  await slack.post(OMAR, "This is the graph", thread, [PICTURE]);
  const { context } = await ask("What does it show?");
  const [, path] = context.match(/<attachment name="graph.png" type="image\/png" path="(.*?)"\/>/) ?? [];
  assert.ok(path, context);
  assert.deepEqual(readFileSync(join(DATA, path)), PICTURE.bytes);
});

test("a thread that the daemon already follows through channels gets its whole block", async () => {
  followed = { ...channel, root: (await slack.post(OMAR, "The nightly job is late", channel)).ts };
  await slack.post(OMAR, "It waits for a runner", followed);
  await daemon.stop();
  configureDaemon({ port: daemonPort, slack, channels: [CHANNEL] });
  daemon = await startDaemon();
  await until("the daemon to find the thread by itself", async () => (await search("It waits for a runner")).length);

  const turn = await ask("Which job is late?", followed);
  await committed(turn);
  assert.match(turn.context, /The nightly job is late.*It waits for a runner/s);
  assert.equal(count(turn.context, "<message "), 2, turn.context);
});

test("with channels, only a mention that never reached the gateway is missed", async () => {
  const lost = await slack.post(OMAR, `<@${BOT.user}> Has it started?`, followed);
  for (const { thread, sessionKey } of (await callDaemon("threads.list", {})).threads) {
    if (thread.endsWith(followed.root)) await callDaemon("threads.sync", { thread, sessionKey });
  }
  const { missed } = await callDaemon("threads.missed", {});
  assert.deepEqual(
    missed.map(({ messageId }) => messageId),
    [lost.ts],
  );
});

test("the daemon's token is in none of the gateway's logs", () => {
  const logs = gateway.output() + readFileSync(join(HOME, "gateway.jsonl"), "utf8");
  assert.ok(logs.includes("without context"));
  assert.ok(!logs.includes(daemonToken()));
});

test("with the manual's setting for DMs, each has its block and shares nothing", async () => {
  await gateway.stop();
  await follow("DMs and privacy");
  gateway = await startGateway();
  const ines = await ask("Are we alone now?", inesDm);
  const omar = await ask("Who else can read this?", omarDm);
  assert.equal(count(ines.context, INES_SECRET), 1);
  assert.equal(count(omar.context, OMAR_SECRET), 1);
  assert.doesNotMatch(omar.prompt, new RegExp(`${INES_SECRET}|Are we alone now`));
});
